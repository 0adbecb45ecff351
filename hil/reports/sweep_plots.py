"""Any sweep's metrics against its longest axis."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hil.plotting import CONTROLS, Plot, new_figure, plain, score_label, shortened, with_unit
from hil.reports.tables import tidy
from hil.sweeps.axes import AVERAGED

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes

Place = dict[str, int]  # a position on some of the axes
Curve = tuple["xarray.DataArray", "xarray.DataArray", "xarray.DataArray"]  # value, low, high

_SPREADS = ("_std", "_low", "_high")
_MOST_METRICS = 8
_MOST_CURVES = 8  # in a panel; more make a map
_MOST_PANELS = 12
_MOST_TICKS = 20
_MOST_DOTS = 25
# Colour, dashes, width and marker, chosen so that controls which coincide can all be seen.
_CONTROL_STYLES = {
    "digital_": ("0.3", "-.", 1.0, "+"),
    "linear_twin_": ("0.6", "--", 1.8, "x"),
    "no_optics_": ("black", ":", 1.2, "_"),
    "no_filters_": ("0.6", "--", 1.8, "x"),
    "delay_line_": ("black", ":", 1.2, "_"),
}


class Layout:
    """The longest axis goes along x. Seeds and repeats are averaged, unless there is no other."""

    def __init__(self, data: "xarray.Dataset", axes: Sequence[str]) -> None:
        self.data = data
        shown = [axis for axis in axes if axis not in AVERAGED] or list(axes[:1])
        self.averaged = [axis for axis in axes if axis not in shown]
        shown.sort(key=lambda axis: (data.sizes[axis] == 1, self.is_text(axis), -data.sizes[axis]))
        self.x, *self.others = shown

    def is_text(self, axis: str) -> bool:
        return self.data[axis].dtype.kind not in "fiu"

    def order(self, axis: str) -> Any:
        values = self.data[axis].values
        return np.arange(len(values)) if self.is_text(axis) else np.argsort(values)

    def positions(self, axis: str) -> Any:
        """Where the values are drawn, in `order`."""
        return self.order(axis) if self.is_text(axis) else np.sort(self.data[axis].values)

    def heading(self, name: str) -> str:
        return with_unit(_words(name), self.data[name].attrs.get("units", ""))

    def label(self, panel: "Axes", side: str, axis: str) -> None:
        """Make `side` of the panel, x or y, show `axis`."""
        values, ruler = self.data[axis].values, panel.xaxis if side == "x" else panel.yaxis
        ruler.set_label_text(plain(self.heading(axis)))
        if self.is_text(axis):
            ticks = range(0, len(values), -(-len(values) // _MOST_TICKS))
            slant: dict[str, Any] = (
                {"rotation": 30, "ha": "right"} if side == "x" and len(values) > 4 else {}
            )
            ruler.set_ticks(ticks, [shortened(values[tick]) for tick in ticks], **slant)
        elif _is_geometric(self.positions(axis)):
            panel.set(**{f"{side}scale": "log"})
        elif values.dtype.kind != "f":
            panel.locator_params("x" if side == "x" else "y", integer=True, min_n_ticks=1)

    def places(self, axes: Sequence[str], most: int) -> tuple[list[Place], str]:
        """Up to `most` evenly spread, and words for a caption if that is not all."""
        shape = [self.data.sizes[axis] for axis in axes]
        count = int(np.prod(shape))
        chosen = np.linspace(0, count - 1, min(count, most)).round().astype(int)
        places = [
            dict(zip(axes, map(int, np.unravel_index(n, shape)), strict=True)) for n in chosen
        ]
        some = f" {most} of {count:,} settings are drawn; the figure's data has all."
        return places, some if count > most else ""

    def value(self, axis: str, position: int) -> str:
        value, unit = self.data[axis].values[position], self.data[axis].attrs.get("units", "")
        return shortened(f"{value:.6g} {unit}" if isinstance(value, float) else value)

    def panels(self, places: list[Place]) -> list["Axes"]:
        sizes = [self.data.sizes[axis] for axis in places[0]]
        across = next((n for n in sizes[::-1] if 2 <= n <= 4), min(len(places), 3))
        down = -(-len(places) // across)
        figure = new_figure(9.0 if across > 1 else 7.5, 3.9 if down == 1 else 2.4 * down + 0.8)
        grid = list(figure.subplots(down, across, squeeze=False, sharey=True).flat)
        for unused in grid[len(places) :]:
            unused.remove()
        for panel, place in zip(grid, places, strict=False):
            title = [f"{_words(axis)}: {self.value(axis, place[axis])}" for axis in place]
            panel.set_title("\n".join(title), fontsize="medium")
        return grid[: len(places)]

    def maps(
        self, name: str, caption: str, values: "xarray.DataArray", y: str, label: str, **style: Any
    ) -> Plot:
        """`values` in colour against x and `y`, with a panel for each place on the other axes."""
        places, some = self.places([axis for axis in self.others if axis != y], _MOST_PANELS)
        panels = self.panels(places)
        ordered = values.isel({axis: self.order(axis) for axis in (self.x, y)})
        limits: dict[str, Any] = {"vmin": float(values.min()), "vmax": float(values.max())} | style
        for panel, place in zip(panels, places, strict=True):
            colours = ordered.isel(place).transpose(y, self.x).values
            edges = [_edges(self.positions(axis)) for axis in (self.x, y)]
            mesh = panel.pcolormesh(*edges, colours, rasterized=True, **limits)
            panel.set_facecolor("0.75")  # where there is no value yet
            self.label(panel, "x", self.x)
            self.label(panel, "y", y)
            _label_first_column_only(panel)
        figure = _figure_of(panels[0])
        figure.colorbar(mesh, ax=panels, label=label, aspect=30)
        return Plot(name, caption + some, figure, self.columns({label: values}))

    def columns(self, arrays: Mapping[str, "xarray.DataArray"]) -> dict[str, Any]:
        """A row for each point. The arrays have the same dimensions."""
        grid = next(iter(arrays.values()))
        named = {self.heading(str(dim)): self.data[dim] for dim in grid.dims} | dict(arrays)
        return {name: tidy(array, dict(grid.sizes)) for name, array in named.items()}


def sweep_curves(
    data: "xarray.Dataset", axes: list[str], ranking: tuple[str, int] | None
) -> Iterator[Plot]:
    layout = Layout(data, axes)
    metrics = [str(name) for name, array in data.items() if list(array.dims) == axes]
    prefixes = tuple(filter(None, CONTROLS))
    companions = {
        prefix + name + suffix
        for name in metrics
        for prefix in ("", *prefixes)
        for suffix in ("", *_SPREADS)
        if prefix or suffix
    }
    names = [name for name in metrics if name not in {*companions, "point"}]
    names = [name for name in names if np.isfinite(data[name].values).any()]
    first = ranking[0] if ranking and ranking[0] in names else None
    names = [
        name for name in names if name == first or data[name].min() < data[name].max()
    ] or names
    names.sort(key=lambda name: name != first)
    for name in names[:_MOST_METRICS]:
        if layout.others and data.sizes[layout.others[0]] > _MOST_CURVES:
            yield from _maps(layout, name, with_controls=name == names[0])
        else:
            yield _curves(layout, name)


def _curve(layout: Layout, name: str) -> tuple[Curve, str]:
    """A metric with its spread, and what that spread is."""
    data, over = layout.data, layout.averaged
    values = data[name].where(np.isfinite(data[name]))
    mean = values.mean(over)
    if any(data.sizes[axis] > 1 for axis in over):
        others = values.count(over) - 1
        spread = (((values - mean) ** 2).sum(over) / others.where(others > 0)) ** 0.5
        meaning = f"one standard deviation over {' and '.join(over)}"
    elif f"{name}_low" in data and f"{name}_high" in data:
        low, high = (data[name + suffix].mean(over) for suffix in ("_low", "_high"))
        return (mean, low, high), "its interval at each point"
    elif f"{name}_std" in data:
        spread, meaning = data[f"{name}_std"].mean(over), "one standard deviation at each point"
    else:
        return (mean, mean, mean), ""
    return (mean, mean - spread, mean + spread), meaning


def _curves(layout: Layout, name: str) -> Plot:
    from matplotlib.lines import Line2D

    curve, meaning = _curve(layout, name)
    prefixes = [prefix for prefix in CONTROLS if prefix and prefix + name in layout.data]
    controls = {prefix: _curve(layout, prefix + name)[0][0] for prefix in prefixes}
    lines, _ = layout.places(layout.others[:1], _MOST_CURVES)
    places, some = layout.places(layout.others[1:], _MOST_PANELS)
    panels, x, order = layout.panels(places), layout.positions(layout.x), layout.order(layout.x)
    apart = layout.is_text(layout.x) or len(x) == 1  # no values lie between the points
    for panel, place in zip(panels, places, strict=True):
        for number, line in enumerate(lines):
            at, colour = place | line | {layout.x: order}, f"C{number}"
            value, low, high = (array.isel(at).values for array in curve)
            own = x + layout.is_text(layout.x) * 0.5 * ((number + 0.5) / len(lines) - 0.5)
            if apart:
                panel.vlines(own, low, high, colour)
            else:
                panel.fill_between(own, low, high, color=colour, alpha=0.13, linewidth=0)
            dots = apart or np.isfinite(value).sum() <= _MOST_DOTS
            style: dict[str, Any] = {
                "marker": "o" * int(dots),
                "markersize": 4,
                "linestyle": "-" * (not apart),
            }
            panel.plot(own, value, color=colour, linewidth=1.7, zorder=3, **style)
            for prefix, means in controls.items():
                each = [means.isel(at | other).values for other in lines]
                # A control that is the same for every curve is drawn once, in no curve's colour.
                shared = np.allclose(each, each[0], rtol=1e-6, atol=0, equal_nan=True)
                if not (shared and number):
                    style = _control_style(prefix, apart) | ({} if shared else {"color": colour})
                    panel.plot(x if shared else own, each[number], **style)
        layout.label(panel, "x", layout.x)
        panel.set_ylabel(plain(score_label(name)))
        _label_first_column_only(panel)
        panel.grid(color="0.92")
    figure = _figure_of(panels[0])
    if layout.others:
        axis = layout.others[0]
        handles = [Line2D([], [], color=f"C{number}") for number in range(len(lines))]
        labels = [layout.value(axis, line[axis]) for line in lines]
        figure.legend(handles, labels, title=_words(axis), loc="outside right upper")
    if controls:
        handles = [Line2D([], [], **_control_style(prefix, apart)) for prefix in controls]
        labels = [f"control: {CONTROLS[prefix]}" for prefix in controls]
        figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
    beside = ", beside the controls" if controls else ""
    spread = f" {'Bars' if apart else 'Bands'} show {meaning}." if meaning else ""
    caption = f"The {score_label(name)} against {_words(layout.x)}{beside}.{spread}{some}"
    arrays = {name: curve[0]} | {prefix + name: means for prefix, means in controls.items()}
    if meaning:
        arrays |= {f"{name}_low": curve[1], f"{name}_high": curve[2]}
    return Plot(f"sweep-{name}", caption, figure, layout.columns(arrays))


def _control_style(prefix: str, apart: bool) -> dict[str, Any]:
    colour, dashes, width, marker = _CONTROL_STYLES[prefix]
    shape = {"linestyle": "", "marker": marker} if apart else {"linestyle": dashes}
    return {"color": colour, "linewidth": width, "markersize": 8} | shape


def _maps(layout: Layout, name: str, with_controls: bool) -> Iterator[Plot]:
    """The metric, and by how much it differs from each control."""
    mean, label, y = _curve(layout, name)[0][0], score_label(name), layout.others[0]
    averaged = f", as a mean over {' and '.join(layout.averaged)}" if layout.averaged else ""
    caption = f"The {label} against {_words(layout.x)} and {_words(y)}{averaged}."
    yield layout.maps(f"sweep-{name}", caption, mean, y, label)
    for prefix, control in CONTROLS.items():
        if with_controls and prefix and prefix + name in layout.data:
            gain = mean - _curve(layout, prefix + name)[0][0]
            reach = float(abs(gain).max()) or 1.0
            style = {"cmap": "RdBu", "vmin": -reach, "vmax": reach}
            caption = f"The {label} minus that of a control ({control}). White is no difference."
            stem, title = f"sweep-{name}-minus-{prefix[:-1]}", f"difference in {label}"
            yield layout.maps(stem, caption, gain, y, title, **style)


def _words(name: str) -> str:
    return name.replace("_", " ")


def _is_geometric(values: Any) -> bool:
    """Whether sorted values are more evenly spread on a logarithmic scale, and by far."""
    if len(values) < 3 or not 0 < 30 * values[0] <= values[-1]:
        return False
    linear, logarithmic = np.diff(values), np.diff(np.log(values))
    return bool(logarithmic.max() / logarithmic.sum() < linear.max() / linear.sum())


def _edges(centres: Any) -> Any:
    if _is_geometric(centres):
        return np.exp(_edges(np.log(centres / centres[0]))) * centres[0]
    if len(centres) == 1:
        return centres[0] + np.array([-0.5, 0.5])
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])


def _label_first_column_only(panel: "Axes") -> None:
    spec = panel.get_subplotspec()
    if spec and not spec.is_first_col():
        panel.set_ylabel("")


def _figure_of(panel: "Axes") -> Any:
    return panel.figure
