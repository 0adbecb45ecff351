"""Figures of the entropy scan and of the nested search."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from hil.experiments.elm.entropy_plots import DISTANCE, KINDS
from hil.plotting import Plot, new_figure

if TYPE_CHECKING:
    import xarray

_SCANS = {"beta2": ("β2 (ps²/km)", 1e27), "depth": ("m", 1.0), "power": ("P0 (W)", 1.0)}
_SCORES = {"": "this bench", "linear_twin_": "twin with γ = 0", "no_optics_": "no optics"}
_SHOWN_SETTINGS = 24


def scan_plots(data: "xarray.Dataset") -> Iterator[Plot]:
    kind, z = KINDS["power"], data["z"].values / 1e3
    for name, (label, scale) in _SCANS.items():
        scan = data[f"{name}_scan"].sortby(name)
        values, entropy = scan[name].values * scale, scan.values * kind.scale
        if np.isnan(entropy).any():
            continue
        figure, mean = new_figure(8.0, 3.6), entropy.mean(axis=1)
        along, against = figure.subplots(1, 2)
        mesh = along.pcolormesh(z, values, entropy, shading="nearest", rasterized=True)
        along.set(xlabel=DISTANCE, ylabel=label)
        figure.colorbar(mesh, label=kind.label)
        against.plot(values, mean, ".-")
        against.plot(values[mean.argmax()], mean.max(), "C3o", label="kept")
        against.set(xlabel=label, ylabel=f"mean over z of {kind.label}")
        against.legend()
        columns = {
            label: np.repeat(values, len(z)),
            DISTANCE: np.tile(z, len(values)),
            kind.label: entropy.ravel(),
        }
        yield Plot(f"scan-{name}", f"The scan of E_pow over {label}.", figure, columns)
    if data["trial_accuracy"].notnull().all():
        figure, columns = new_figure(), {DISTANCE: z}
        axes = figure.add_subplot(xlabel=DISTANCE, ylabel="test accuracy")
        for trial, accuracy in zip(
            data["trial"].values, data["trial_accuracy"].values, strict=True
        ):
            axes.plot(z, accuracy, ".-", label=f"{trial} setting")
            columns[f"accuracy at the {trial} setting"] = accuracy
        axes.legend()
        yield Plot("confirmation", "Accuracy before and after the scan.", figure, columns)


def search_plots(data: "xarray.Dataset") -> Iterator[Plot]:
    if data["inner_accuracy"].isnull().any():
        return
    figure, columns = new_figure(), {"outer fold": data["fold"].values}
    axes = figure.add_subplot(xlabel="outer fold", ylabel="accuracy on unseen rows")
    for (prefix, title), marker in zip(_SCORES.items(), "ox+", strict=True):
        accuracy = columns[f"accuracy, {title}"] = data[f"fold_{prefix}accuracy"].values
        axes.plot(data["fold"].values, accuracy, marker, label=f"{title}: {accuracy.mean():.4f}")
    axes.locator_params(axis="x", integer=True)
    axes.legend()
    yield Plot("outer-folds", "Each fold's choice beside both controls.", figure, columns)

    inner = data["inner_accuracy"]
    inner = inner.sortby(inner.mean("fold")).isel(setting=slice(-_SHOWN_SETTINGS, None))
    names, mean, spread = (
        x.values for x in (inner["setting"], inner.mean("fold"), inner.std("fold"))
    )
    figure = new_figure(9.0, 1.2 + 0.22 * len(names))
    axes = figure.add_subplot(xlabel="accuracy within the training rows")
    axes.errorbar(mean, names, xerr=spread, fmt="o")
    axes.tick_params(axis="y", labelsize="x-small")
    caption = "The leading settings with their best readouts: mean and deviation over the folds."
    yield Plot(
        "settings", caption, figure, {"setting": names, "accuracy": mean, "deviation": spread}
    )
