"""An ELM run's spectra, scores, predictions and drift."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hil.plotting import CONTROLS, Plot, new_figure, score_label, shortened
from hil.reports.sweep_plots import Layout

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes

Floats = NDArray[np.float64]

_SCORES = ("accuracy", "f1", "r2", "rmse")
_RANGE_DB = 100.0  # shown below the strongest line
_MOST_CLASSES = 10  # with a spectrum each
_MOST_COUNTED = 15  # classes, for a confusion matrix to have numbers in its cells
_MOST_NAMED = 40
_MOST_ROWS = 5000  # drawn as points; the figure's data has them all


def run_plots(data: "xarray.Dataset") -> Iterator[Plot]:
    """Those that the run has the readings for."""
    if names := [name for name in _SCORES if name in data.attrs]:
        yield _scores(data.attrs, names)
    if "confusion" in data:
        yield _confusion(data["confusion"])
    if "predicted" in data:
        yield _predictions(data)
    if np.isfinite(data["power"].values).any():
        yield _spectra(data)
    if data.sizes["reference"] > 1:
        yield _drift(data)


def sweep_plots(data: "xarray.Dataset", axes: list[str]) -> Iterator[Plot]:
    """The mean spectrum along the longest axis, at a few values of the others."""
    layout = Layout(data, axes)
    power = data["power"].mean(["sample", *layout.averaged])
    if (power > 0).any():
        level = power.copy(data=_dbm(power.values))
        level = level.clip(float(level.max()) - _RANGE_DB)
        caption = "Power of each comb line at the detector, as a mean over the rows."
        yield layout.maps("spectra", caption, level, "line", "power (dBm)")


def _scores(metrics: dict[Any, Any], names: list[str]) -> Plot:
    rows = {prefix: title for prefix, title in CONTROLS.items() if prefix + names[0] in metrics}
    figure = new_figure(9.0, 0.7 + 0.5 * len(rows))
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    columns: dict[str, Any] = {"readout on": list(rows.values())}
    for panel, name in zip(panels, names, strict=True):
        found = {
            suffix: np.array([metrics.get(prefix + name + suffix, np.nan) for prefix in rows])
            for suffix in ("", "_std", "_low", "_high")
            if name + suffix in metrics
        }
        columns |= {name + suffix: values for suffix, values in found.items()}
        value, spread = found[""], found.get("_std", 0.0)
        low, high = found.get("_low", value - spread), found.get("_high", value + spread)
        for row in np.flatnonzero(np.isfinite(value)):
            colour = "0.4" if row else "C0"
            panel.plot([low[row], high[row]], [row, row], "|-", color=colour)
            panel.plot(value[row], row, "o", color=colour)
            panel.text(value[row], row - 0.2, f"{value[row]:#.4g}", ha="center", fontsize="small")
        panel.locator_params("x", nbins=5)
        panel.set_yticks(range(len(rows)), list(rows.values()))
        panel.set(xlabel=score_label(name), ylim=(len(rows) - 0.5, -0.7), xmargin=0.12)
    bars = "the 95 % interval of the one held-out split"
    if f"{names[0]}_std" in metrics:
        bars = "one standard deviation over the random splits"
    caption = f"Test scores beside the controls, with the same readout and rows. Bars are {bars}."
    return Plot("scores", caption, figure, columns)


def _confusion(confusion: "xarray.DataArray") -> Plot:
    counts, names = confusion.values, confusion["true_class"].values
    share = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(3.2 + 0.25 * len(names), 7.5)
    figure = new_figure(side + 1.4, side)
    axes = figure.add_subplot()
    image = axes.imshow(share, cmap="Blues", vmin=0, vmax=100, interpolation="nearest")
    figure.colorbar(image, label="share of the true class (%)")
    ticks = range(0, len(names), -(-len(names) // _MOST_NAMED))
    labels = [shortened(names[tick]) for tick in ticks]
    axes.set_xticks(ticks, labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(ticks, labels)
    axes.set(xlabel="predicted class", ylabel="true class")
    if len(names) <= _MOST_COUNTED:
        for row, column in zip(*np.nonzero(counts), strict=True):
            colour = "white" if share[row, column] > 55 else "black"
            text = f"{counts[row, column]:.0f}"
            axes.text(column, row, text, color=colour, ha="center", va="center", fontsize="small")
    columns = {
        "true class": np.repeat(names, len(names)),
        "predicted class": np.tile(names, len(names)),
        "test rows": counts.ravel(),
    }
    caption = "Test rows by true and predicted class, counted over every split that tested them."
    return Plot("confusion", caption, figure, columns)


def _predictions(data: "xarray.Dataset") -> Plot:
    tested = np.flatnonzero(np.isfinite(data["predicted"].values))
    true, predicted = data["target"].values[tested], data["predicted"].values[tested]
    figure = new_figure(4.8, 4.6)
    axes, stride = figure.add_subplot(), len(tested) // _MOST_ROWS + 1
    axes.plot(true[::stride], predicted[::stride], ".", markersize=4, alpha=0.6)
    axes.axline((true[0], true[0]), slope=1, color="0.4", linewidth=0.8)
    axes.set(xlabel="true value", ylabel="predicted value")
    axes.set_aspect("equal", "datalim")
    some = f", one in {stride} of them" if stride > 1 else ""
    caption = f"Predictions for test rows{some}. A perfect one lies on the line."
    columns = {"sample": tested, "true": true, "predicted": predicted}
    return Plot("predictions", caption, figure, columns)


def _spectra(data: "xarray.Dataset") -> Plot:
    measured = np.isfinite(data["power"].values).all(axis=1)
    groups = {"all rows": measured}
    if "label" in data and "target" not in data:
        labels = data["label"].values
        if len(names := np.unique(labels[measured])) <= _MOST_CLASSES:
            groups = {str(name): measured & (labels == name) for name in names}
    sides = {"input_power": "into the fibre (nominal)", "power": "at the detector"}
    sides = {name: title for name, title in sides.items() if name in data}
    figure, line = new_figure(9.0, 3.8), data["line"].values
    panels = figure.subplots(1, len(sides), sharey=True, squeeze=False)[0]
    columns: dict[str, Any] = {
        "class": np.repeat(list(groups), len(line)),
        "line": np.tile(line, len(groups)),
    }
    for panel, (name, title) in zip(panels, sides.items(), strict=True):
        power = data[name].values
        levels = np.array([np.percentile(power[rows], (5, 50, 95), 0) for rows in groups.values()])
        _draw_lines(panel, line, levels)
        panel.set_xlabel("comb line")
        panel.set_title(title, fontsize="medium")
        for place, part in enumerate(("5th percentile", "median", "95th percentile")):
            columns[f"{name} {part} (W)"] = levels[:, place].ravel()
    medians = np.concatenate([drawn.get_ydata() for panel in panels for drawn in panel.lines])
    if (medians := medians[np.isfinite(medians)]).size:
        bottom = max(medians.min() - 8, medians.max() - _RANGE_DB)
        panels[0].set_ylim(bottom, medians.max() + 8)
    panels[0].set_ylabel("power (dBm)")
    figure.legend(panels[0].lines, [shortened(name) for name in groups], loc="outside right center")
    caption = (
        f"Spectra in and out, of {measured.sum():,} rows: the median of each comb line, with bars"
        " from the 5th to the 95th percentile. Line 0 is the carrier."
    )
    return Plot("spectra", caption, figure, columns)


def _draw_lines(panel: "Axes", line: NDArray[Any], levels: Floats) -> None:
    floor = levels.max() * 10 ** (-_RANGE_DB / 10)
    for number, (low, median, high) in enumerate(levels):
        place, colour = line + 0.6 * ((number + 0.5) / len(levels) - 0.5), f"C{number}"
        panel.vlines(place, _dbm(np.maximum(low, floor)), _dbm(high), colour, alpha=0.6)
        panel.plot(place, _dbm(median), "o", color=colour, markersize=4 if len(line) < 30 else 2)
    panel.locator_params("x", integer=True, min_n_ticks=1)
    panel.grid(axis="y", color="0.92")


def _drift(data: "xarray.Dataset") -> Plot:
    time, total = data["reference_time"].values, data["reference_power"].values.sum(axis=1)
    change = _dbm(total) - _dbm(total[:1])
    unit, seconds = ("h", 3600) if time[-1] > 7200 else ("min", 60) if time[-1] > 120 else ("s", 1)
    figure = new_figure(9.0, 2.8)
    axes = figure.add_subplot()
    axes.plot(time / seconds, change, ".-" if len(time) < 200 else "-", linewidth=1)
    bottom, top = axes.get_ylim()
    axes.set_ylim(min(bottom, -0.02), max(top, 0.02))  # or rounding errors would look like drift
    axes.set(xlabel=f"bench time ({unit})", ylabel="reference power (dB)")
    axes.grid(color="0.92")
    caption = "Drift: total power of the reference, measured between rows, relative to the first."
    columns = {"bench time (s)": time, "reference power (W)": total, "change (dB)": change}
    return Plot("drift", caption, figure, columns)


def _dbm(watts: Floats) -> Floats:
    """NaN where subtracting the dark level left nothing."""
    return np.asarray(10 * np.log10(np.where(watts > 0, watts, np.nan) / 1e-3))
