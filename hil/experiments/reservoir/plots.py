"""Figures of reservoir runs and sweeps."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hil.experiments.reservoir.scoring import FEATURES
from hil.plotting import Plot, new_figure, shortened
from hil.reports.sweep_plots import Layout

if TYPE_CHECKING:
    import xarray

NODES = "reservoir_nodes"
_LABELS = {
    "test_error": "test error",
    "error_rate": "share of sections wrong",
    "rank": "covariance rank",
    "capacity": "memory capacity",
}
_TRAINING, _TEST = 1, 2  # in the variable `part`
_SHOWN_STEPS = 500
_SHOWN_NODES = 8
_MOST_CURVES = 8


def run_plots(data: "xarray.Dataset") -> Iterator[Plot]:
    """Those that the run has the readings for."""
    if names := [name for name in _LABELS if name in data.attrs]:
        yield _controls(data.attrs, names)
    if "confusion" in data:
        yield _confusion(data["confusion"])
    if "prediction" in data:
        yield _prediction(data.isel(step=_first_steps(data, _TEST)))
    if "recall" in data:
        yield _recall(data["recall"])
    if "state" in data:
        shown = data.isel(step=_first_steps(data, _TRAINING)[:200], node=slice(_SHOWN_NODES))
        if shown["state"].notnull().any():
            yield _states(shown)
    if "term_lag" in data and data.sizes["term"] == int(data["term_column"].max()) + 1:
        yield _lags(data)


def _first_steps(data: "xarray.Dataset", part: int) -> Any:
    return np.flatnonzero(data["part"].values == part)[:_SHOWN_STEPS]


def _controls(metrics: dict[Any, Any], names: list[str]) -> Plot:
    figure, titles = new_figure(max(3.0 * len(names), 6.0), 2.0), list(FEATURES.values())
    columns: dict[str, Any] = {"features": titles}
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for panel, name in zip(panels, names, strict=True):
        values = columns[_LABELS[name]] = [metrics[prefix + name] for prefix in FEATURES]
        panel.bar_label(panel.barh(titles, values, color=["C0", "0.6", "0.6"]), fmt=" {:.3g}")
        panel.set(xlabel=_LABELS[name], xlim=(0, 1.35 * max(values) or 1))
    panels[0].invert_yaxis()
    caption = "The bank beside the bare nodes, and a delay line of the input with as many weights."
    return Plot("controls", caption, figure, columns)


def _prediction(data: "xarray.Dataset") -> Plot:
    columns = {name: data[name].values for name in ("step", "target", "prediction")}
    step, target, prediction = columns.values()
    figure = new_figure(9.0, 4.2)
    above, below = figure.subplots(2, sharex=True, height_ratios=(2.5, 1))
    above.plot(step, target, color="0.7", linewidth=3, label="target")
    above.plot(step, prediction, linewidth=1, label="prediction")
    above.set_ylabel("target")
    below.plot(step, prediction - target, "C3", linewidth=0.8)
    below.set(xlabel="step", ylabel="difference")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return Plot("prediction", f"The first {len(step)} test rows.", figure, columns)


def _recall(recall: "xarray.DataArray") -> Plot:
    figure, columns = new_figure(7.5, 3.6), {"delay": recall["delay"].values}
    axes = figure.add_subplot(xlabel="delay (steps)", ylabel="squared correlation", xscale="log")
    for title, values, style in zip(
        FEATURES.values(), recall.values, ("o-", ".-", "k:"), strict=True
    ):
        axes.plot(
            columns["delay"], values, style, markersize=4, label=f"{title}: {values.sum():.2f}"
        )
        columns[title] = values
    axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(title="memory capacity", loc="outside right upper")
    caption = "How well each earlier input is recalled in the test rows. The sum is the capacity."
    return Plot("memory", caption, figure, columns)


def _states(data: "xarray.Dataset") -> Plot:
    figure, step = new_figure(9.0, 4.2), data["step"].values
    above, below = figure.subplots(2, sharex=True, height_ratios=(1, 2.5))
    above.plot(step, data["input"].values, "k", linewidth=1)
    above.set_ylabel("input")
    unit = "V" if data["state"].attrs["units"] == "V" else "standardised"
    below.set(xlabel="step", ylabel=f"state ({unit})")
    columns = {"step": step, "input": data["input"].values}
    names = data["node_name" if "node_name" in data else "node"].values
    for name, values in zip(names, data["state"].values.T, strict=True):
        below.plot(step, values, linewidth=1)
        columns[f"node {name} ({unit})"] = values
    figure.legend(below.lines, map(shortened, names), title="node", loc="outside right upper")
    return Plot("states", "The first nodes at the start of the training rows.", figure, columns)


def _lags(data: "xarray.Dataset") -> Plot:
    columns = {"node": data["term_node"].values, "lag (steps)": data["term_lag"].values}
    figure = new_figure(7.5, 3.6)
    axes = figure.add_subplot(xlabel="lag (steps)", ylabel="node")
    axes.plot(columns["lag (steps)"], columns["node"], "o", markersize=4)
    axes.locator_params(integer=True, min_n_ticks=1)
    return Plot("bank", "The node and the lag of each of the bank's columns.", figure, columns)


def _confusion(confusion: "xarray.DataArray") -> Plot:
    from matplotlib.colors import LogNorm

    counts, letters = confusion.values, confusion["system"].values
    figure, most = new_figure(7.6, 7.0), max(counts.max(), 2)
    axes = figure.add_subplot(xlabel="taken for", ylabel="system")
    # On a linear scale the few mistakes would be invisible.
    axes.imshow(np.ma.masked_equal(counts, 0), cmap="Blues", norm=LogNorm(0.3, most))
    for ruler in (axes.xaxis, axes.yaxis):
        ruler.set_ticks(range(len(letters)), letters)
    for (true, taken), count in np.ndenumerate(counts):
        ink = "white" if count > most**0.5 else "black"
        axes.text(taken, true, str(count or ""), color=ink, ha="center", va="center", size=7)
    table = confusion.to_series().rename("sections").reset_index()
    columns = {str(name): values.to_numpy() for name, values in table.items()}
    return Plot("confusion", "Test sections by their system and the verdict.", figure, columns)


def against_nodes(data: "xarray.Dataset", axes: list[str], wanted: Sequence[str]) -> Iterator[Plot]:
    """A panel for each metric, with a curve and its delay line for each other setting."""
    from matplotlib.lines import Line2D

    names = [name for name in wanted if name in data]
    if NODES not in axes or not names:
        return
    layout = Layout(data, axes)
    places, some = layout.places(
        [a for a in axes if a not in (NODES, *layout.averaged)], _MOST_CURVES
    )
    figure, nodes = new_figure(max(3.3 * len(names), 6.4), 4.0), layout.positions(NODES)
    medians = {}
    for panel, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for prefix, style in (("", "o-"), ("delay_line_", "--")):
            # pandas, unlike NumPy, takes the median of points not yet measured without a warning.
            known = (
                data[prefix + name]
                .to_series()
                .groupby([a for a in axes if a not in layout.averaged])
            )
            median = medians[prefix + name] = known.median().to_xarray().reindex_like(data[name])
            for number, place in enumerate(places):
                values = median.isel(place | {NODES: layout.order(NODES)}).values
                panel.plot(nodes, values, style, color=f"C{number}", markersize=4)
        has_zero = min(float(medians[prefix + name].min()) for prefix in ("", "delay_line_")) <= 0
        panel.set(xscale="log", yscale="linear" if has_zero else "log")
        panel.set_ylim(0 if has_zero else None)
        panel.set(xlabel="nodes", ylabel=_LABELS[name])
        panel.set_xticks(nodes[:: -(-len(nodes) // 8)], minor=False)
        panel.set_xticks([], minor=True)
        panel.xaxis.set_major_formatter("{x:g}")
        panel.grid(color="0.92")
    labels = [
        ", ".join(
            f"{axis.replace('_', ' ')}: {layout.value(axis, at)}" for axis, at in place.items()
        )
        or "this bank"
        for place in places
    ]
    handles = [Line2D([], [], color=f"C{n}", marker="o", markersize=4) for n in range(len(places))]
    handles.append(Line2D([], [], color="0.3", linestyle="--"))
    labels.append("linear delay line, as many weights")
    figure.legend(handles, labels, loc="outside lower center", ncols=len(names) + 1, frameon=False)
    over = f" Medians over {' and '.join(layout.averaged)}." if layout.averaged else ""
    caption = f"Against the number of nodes, each bank beside a linear delay line.{over}{some}"
    yield Plot("nodes", caption, figure, layout.columns(medians))
