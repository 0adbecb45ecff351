"""Entropies along the fibre, and their maps against a swept value."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.plotting import Plot, new_figure, plain

if TYPE_CHECKING:
    import xarray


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
# The paper's axes as it shows them: a label, and the factor from SI.
AXES = {
    "comb_power": ("P0 (W)", 1.0),
    "comb_depth": ("m (rad)", 1.0),
    "fiber_beta2": ("β2 (ps²/km)", 1e27),
}
DISTANCE = "z (km)"
_MOST_MAPS = 4  # for each entropy, where a sweep has further axes


def curves(data: "xarray.Dataset") -> Iterator[Plot]:
    z = data["z"].values / 1e3
    for name, kind in KINDS.items():
        rows = data[f"{name}_entropy"].values * kind.scale
        if np.isnan(rows).all():
            continue
        figure = new_figure()
        axes, marker = figure.add_subplot(), "o" if len(z) == 1 else ""
        columns = {DISTANCE: z}
        for index, category in enumerate(data["category"].values):
            mean = data[f"class_{name}_entropy"].values[index] * kind.scale
            own = rows[data["label"].values == category]
            axes.plot(z, own.T, f"C{index % 10}", marker=marker, linewidth=0.5, alpha=0.4)
            axes.plot(z, mean, f"C{index % 10}", marker=marker, label=f" {plain(category)}")
            columns[f"class {category}: {kind.label}"] = mean
        columns[f"mean {kind.label}"] = rows.mean(axis=0)
        axes.plot(z, rows.mean(axis=0), "k--", marker=marker, label=" mean")
        axes.set(xlabel=DISTANCE, ylabel=kind.label)
        axes.legend()
        caption = f"{kind.symbol} of each sample (faint), each class and all samples."
        yield Plot(f"{name}-entropy", caption, figure, columns)


def maps(data: "xarray.Dataset", axes: list[str]) -> Iterator[Plot]:
    """Against z and the longest axis, at the first few values of any others."""
    longest = max(axes, key=lambda axis: data.sizes[axis])
    others = [axis for axis in axes if axis != longest]
    units = data[longest].attrs.get("units")
    label, scale = AXES.get(longest, (f"{longest} ({units})" if units else longest, 1.0))
    values, z = data[longest].values, data["z"].values / 1e3
    if values.dtype.kind in "fiu":
        values = values * scale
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
