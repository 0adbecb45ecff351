"""SRBA maps, and the evolution of the power that they come from."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from hil.experiments.elm.entropy_plots import DISTANCE, colour_map
from hil.plotting import Plot, new_figure

if TYPE_CHECKING:
    import xarray

POWER = "P0 (W)"
_TITLES = {"unencoded": "the unencoded comb", "sym": "the SYM comb", "asym": "the ASYM comb"}
_SHOWN_FREQUENCIES = 0.25  # of those sampled; the branches' fundamentals lie there
_SHOWN_DB = 70.0
_SHOWN_TAPS = 401  # more cannot be told apart across a figure
_CURVES = (0.05, 0.25, 0.5, 1.0)  # shares of the highest power


def plots(data: "xarray.Dataset") -> Iterator[Plot]:
    for name in data["input"].values:
        one = data.sel(input=name)
        if one["centre_power"].notnull().any():
            yield _beats(one, name)
            yield _evolution_map(one.isel(z=slice(_SHOWN_TAPS)), name)
            yield _evolution_curves(one, name)


def _beats(data: "xarray.Dataset", name: str) -> Plot:
    data = data.isel(frequency=slice(round(_SHOWN_FREQUENCIES * data.sizes["frequency"]) + 1))
    top, p0 = float(data["beat_spectrum"].max()), data["p0"].values
    plot = colour_map(
        f"srba-{name}",
        f"SRBA of {_TITLES[name]}. Linear waves are vertical lines; solitons bend with power.",
        ("spatial frequency (1/km)", data["frequency"].values * 1e3),
        (POWER, p0),
        ("beat amplitude over P0 (dB)", data["beat_spectrum"].values),
        cmap="inferno",
        vmin=top - _SHOWN_DB,
        vmax=top,
    )
    per_watt = float(data["soliton_order"][-1]) ** 2 / p0[-1]
    if per_watt > 0:
        axis = plot.figure.axes[0].secondary_yaxis(
            "right",
            functions=(
                lambda power: np.sqrt(per_watt * np.maximum(power, 0)),
                lambda order: np.square(order) / per_watt,
            ),
        )
        axis.set_ylabel("soliton order N")
    return plot


def _evolution_map(data: "xarray.Dataset", name: str) -> Plot:
    return colour_map(
        f"evolution-map-{name}",
        f"Power at t = 0 of {_TITLES[name]}, over the first {float(data['z'][-1]) / 1e3:g} km.",
        (DISTANCE, data["z"].values / 1e3),
        (POWER, data["p0"].values),
        ("|A(z, t = 0)|² / P0", (data["centre_power"] / data["p0"]).values),
    )


def _evolution_curves(data: "xarray.Dataset", name: str) -> Plot:
    chosen = sorted({max(round(share * data.sizes["p0"]) - 1, 0) for share in _CURVES})
    figure, z = new_figure(height=1.2 + 1.1 * len(chosen)), data["z"].values / 1e3
    panels, columns = figure.subplots(len(chosen), sharex=True, squeeze=False)[:, 0], {DISTANCE: z}
    for axes, index in zip(panels, chosen, strict=True):
        one = data.isel(p0=index)
        title = f"P0 = {float(one['p0']):.3g} W, N = {float(one['soliton_order']):.2f}"
        axes.plot(z, one["centre_power"].values, linewidth=0.6)
        axes.set_title(title, fontsize="small", loc="left")
        columns[f"power at {title} (W)"] = one["centre_power"].values
    panels[-1].set_xlabel(DISTANCE)
    figure.supylabel("|A(z, t = 0)|² (W)", fontsize="medium")
    return Plot(f"evolution-{name}", f"Power at t = 0 of {_TITLES[name]}.", figure, columns)
