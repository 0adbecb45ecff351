"""Entropies along the fibre, and their maps against a swept value."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.plotting import Plot, new_figure, plain

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes


class Kind(NamedTuple):
    symbol: str
    units: str
    shown_units: str
    scale: float

    @property
    def label(self) -> str:
        return f"{self.symbol} ({self.shown_units})"


KINDS = {
    "power": Kind("E_pow", "J", "pJ", 1e12),
    "phase": Kind("E_phase", "rad^2 s", "rad² ps", 1e12),
    "spectral": Kind("E_spec", "W", "W", 1.0),
}
AXES = {"comb_power": "P0", "comb_depth": "m", "fiber_beta2": "β2"}
DISTANCE = "z (km)"
_MOST_MAPS = 4  # for each entropy, where a sweep has further axes


def curves(data: "xarray.Dataset") -> Iterator[Plot]:
    for name, kind in KINDS.items():
        rows = data[f"{name}_entropy"].values * kind.scale
        if np.isnan(rows).all():
            continue
        draw = _along_the_fibre if data.sizes["z"] > 1 else _by_class
        figure = new_figure()
        columns = draw(figure.add_subplot(ylabel=kind.label), data, rows)
        caption = f"{kind.label} of each sample (faint), each class and all samples."
        yield Plot(f"{name}-entropy", caption, figure, columns)


def _along_the_fibre(axes: "Axes", data: "xarray.Dataset", rows: NDArray[Any]) -> dict[str, Any]:
    z, label = data["z"].values / 1e3, axes.get_ylabel()
    columns = {DISTANCE: z, f"mean {label}": rows.mean(axis=0)}
    for index, category in enumerate(data["category"].values):
        own, colour = rows[data["label"].values == category], f"C{index % 10}"
        mean = columns[f"class {category}: {label}"] = own.mean(axis=0)
        axes.plot(z, own.T, colour, linewidth=0.5, alpha=0.4)
        axes.plot(z, mean, colour, label=f" {plain(category)}")  # the legend hides "_name"
    axes.plot(z, rows.mean(axis=0), "k--", label=" mean")
    axes.set_xlabel(DISTANCE)
    axes.legend()
    return columns


def _by_class(axes: "Axes", data: "xarray.Dataset", rows: NDArray[Any]) -> dict[str, Any]:
    labels, categories = data["label"].values, data["category"].values
    for index, category in enumerate(categories):
        own, colour = rows[labels == category, 0], f"C{index % 10}"
        axes.plot(np.full(len(own), index), own, "o", color=colour, alpha=0.4)
        axes.plot(index, own.mean(), "_", color=colour, markersize=30, markeredgewidth=2)
    axes.axhline(rows.mean(), color="k", linestyle="--")
    axes.set_xticks(range(len(categories)), [plain(category) for category in categories])
    axes.set(xlim=(-0.5, len(categories) - 0.5), title=f"After {data['z'].item() / 1e3:g} km")
    return {"sample": data["sample"].values, "class": labels, axes.get_ylabel(): rows[:, 0]}


def maps(data: "xarray.Dataset", axes: list[str]) -> Iterator[Plot]:
    """Against z and the longest axis, at the first few values of any others."""
    if data.sizes["z"] == 1 or {"fiber_length", "entropy_taps"} & set(axes):
        return  # the points share no distances
    longest = max(axes, key=lambda axis: data.sizes[axis])
    others = [axis for axis in axes if axis != longest]
    units = data[longest].attrs.get("units")
    label = AXES.get(longest, longest) + (f" ({units})" if units else "")
    values, z = data[longest].values, data["z"].values / 1e3
    for name, kind in KINDS.items():
        places = list(np.ndindex(*(data.sizes[axis] for axis in others)))[:_MOST_MAPS]
        for number, place in enumerate(places, start=1):
            part = data[f"mean_{name}_entropy"].isel(dict(zip(others, place, strict=True)))
            if part.isnull().all():
                continue
            where = "".join(f", {axis} = {part[axis].values}" for axis in others)
            yield colour_map(
                f"{name}-entropy-map" + (f"-{number}" if others else ""),
                f"Mean {kind.symbol} along the fibre{where}.",
                (DISTANCE, z),
                (label, values),
                (kind.label, part.transpose(longest, "z").values * kind.scale),
            )


Labelled = tuple[str, NDArray[Any]]


def colour_map(
    name: str, caption: str, x: Labelled, y: Labelled, colour: Labelled, **style: Any
) -> Plot:
    """`colour` has the shape (y, x)."""
    if y[1].dtype.kind in "fiu":
        order = np.argsort(y[1])
        y, colour = (y[0], y[1][order]), (colour[0], colour[1][order])
    figure = new_figure()
    axes = figure.add_subplot()
    rows = y[1] if y[1].dtype.kind in "fiu" else [plain(value) for value in y[1]]
    mesh = axes.pcolormesh(x[1], rows, colour[1], shading="nearest", rasterized=True, **style)
    axes.set(xlabel=x[0], ylabel=plain(y[0]))
    figure.colorbar(mesh, label=colour[0])
    columns = {
        x[0]: np.tile(x[1], len(y[1])),
        y[0]: np.repeat(y[1], len(x[1])),
        colour[0]: colour[1].ravel(),
    }
    return Plot(name, caption, figure, columns)
