"""A constellation run's figures. Every score is drawn for own and for held-out symbols."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from hil.experiments.constellation.densities import EXTENT, MIXTURE_NUMBERS, Images, Mixtures
from hil.experiments.constellation.study import SHOWN_BINS
from hil.plotting import Plot, new_figure

if TYPE_CHECKING:
    import xarray

_KINDS = {"own": "own_scores", "held-out": "heldout_scores"}
_SYMBOLS = {"own": "symbols", "held-out": "heldout"}
_MOST_POINTS = 4096  # of a scatter
_MOST_REBUILT = 3
_MOST_DISTANCES = 25
_SCORE = "log-likelihood (nats a symbol)"
_SQUARE = (-EXTENT, EXTENT, -EXTENT, EXTENT)


def figures(data: "xarray.Dataset") -> Iterator[Plot]:
    if "test" not in data:  # too early to train
        if count := data.sizes["constellation"]:
            yield _scatter(data, np.unique([0, count // 2, count - 1]))
        return
    yield _scatter(data, data["example"].values)
    yield _images(data)
    tested = data.isel(constellation=data["test"].values)
    yield _along_the_link(tested)
    yield _against_compression(tested)
    if np.isfinite(data["snr"]).all():
        yield _snr(data)


def _title(data: "xarray.Dataset", index: int) -> str:
    parts = [f"#{index}"]
    for name, text in (("distance_km", "{:.0f} km"), ("snr", "{:.1f} dB")):
        if name in data and np.isfinite(value := data[name].values[index]):
            parts.append(text.format(value))
    return ", ".join(parts)


def _grid(rows: int, columns: int, side: float) -> tuple[Any, Any]:
    figure = new_figure(side * columns + 0.5, side * rows + 0.5)
    square = {"xlim": _SQUARE[:2], "ylim": _SQUARE[2:], "aspect": 1}
    ticks = {"xticks": (-3, -1, 1, 3), "yticks": (-3, -1, 1, 3)}
    grid = figure.subplots(
        rows, columns, sharex=True, sharey=True, squeeze=False, subplot_kw=square | ticks
    )
    figure.supxlabel("I", fontsize="medium")
    return figure, grid


def _scatter(data: "xarray.Dataset", examples: Any) -> Plot:
    figure, grid = _grid(2, len(examples), 2.7)
    circle, table = 2 * np.exp(1j * np.linspace(0, 2 * np.pi, 60)), {}
    for row, (kind, name) in zip(grid, _SYMBOLS.items(), strict=True):
        row[0].set_ylabel(f"Q, {kind} symbols")
        for axes, index in zip(row, examples, strict=True):
            table[f"{kind} symbols of {index}"] = points = data[name].values[index, :_MOST_POINTS]
            axes.plot(points.real, points.imag, ".", markersize=1.2, alpha=0.6, rasterized=True)
            axes.set_title(_title(data, index) if kind == "own" else "", fontsize="medium")
            if "mixture" in data:
                mixture = Mixtures(data["mixture"].values[index])
                rims = np.linalg.cholesky(mixture.covariances) @ [circle.real, circle.imag]
                centres = mixture.means
                axes.plot(rims[:, 0].T + centres.real, rims[:, 1].T + centres.imag, "C3", lw=0.8)
    caption = "The first, middle and last constellations so far."
    if "mixture" in data:
        caption = (
            "The best, median and worst test constellations, each with the 2σ ellipses of the"
            " mixture fitted to its own symbols."
        )
    return Plot("constellations", caption, figure, table)


def _images(data: "xarray.Dataset") -> Plot:
    examples, names = data["example"].values, data["compressor"].values.tolist()
    families = _one_of_each_family(names)
    # The stored compressor, then those that rebuild images, of which a picture says most.
    families.sort(key=lambda name: (name != names[0], "autoencoder" not in name))
    panels = {
        f"{kind} symbols,\n64 bins": Images.fit(data[name].values[examples], 64).finer(SHOWN_BINS)
        for kind, name in _SYMBOLS.items()
    }
    for name in families[:_MOST_REBUILT]:
        panels[name.replace(" (", "\n(")] = data["rebuilt_image"].values[names.index(name)]
    figure, grid = _grid(len(examples), len(panels), 1.9)
    table = {}
    for place, (row, index) in enumerate(zip(grid, examples, strict=True)):
        row[0].set_ylabel(f"{_title(data, index)}\nQ", fontsize="small")
        brightest = max(shares[place].max() for shares in panels.values())
        for axes, (title, shares) in zip(row, panels.items(), strict=True):
            image = np.sqrt(shares[place].T / brightest)
            axes.imshow(image, "magma", origin="lower", extent=_SQUARE, vmin=0, vmax=1)
            axes.set_title("" if place else title, fontsize="small")
            table[f"{' '.join(title.split())}, of {index} (share)"] = shares[place].ravel()
    i, q = (np.indices(image.shape).reshape(2, -1) + 0.5) * 2 * EXTENT / len(image) - EXTENT
    caption = "Original and rebuilt images. Brightness is the root of the density, alike in a row."
    return Plot("images", caption, figure, {"I": i, "Q": q} | table)


def _family(name: str) -> str:
    """A model's name without its count of numbers."""
    method, _, notes = name.rstrip(")").partition(" (")
    return ", ".join([method, *notes.split(", ")[1:]])


def _one_of_each_family(names: list[str]) -> list[str]:
    first = {_family(name): name for name in reversed(names)}
    return [name for name in names if name in first.values()]


def _compressed(data: "xarray.Dataset") -> list[str]:
    return [str(name) for name in data["model"].values[data["numbers"].values <= MIXTURE_NUMBERS]]


def _style(names: list[str], name: str) -> dict[str, Any]:
    if name == "mixture":
        return {"color": "k"}
    families = list(dict.fromkeys(_family(other) for other in names if other != "mixture"))
    place = families.index(_family(name))
    return {"color": f"C{place % 10}", "marker": "osD^v"[place % 5], "markersize": 4}


def _along_the_link(data: "xarray.Dataset") -> Plot:
    choices = {
        "distance (km)": data["distance_km"].values,
        "SNR (dB)": data["snr"].values,
        "constellation": data["constellation"].values,
    }
    varied = (name for name, x in choices.items() if np.isfinite(x).all() and np.ptp(x))
    label = next(varied, "constellation")
    x = choices[label]
    group = np.unique((x - x.min()) * (_MOST_DISTANCES - 0.001) // (np.ptp(x) or 1), False, True)[1]

    def means(values: Any) -> Any:
        return np.bincount(group, values) / np.bincount(group)

    names = _compressed(data)
    figure, table = new_figure(9.5, 6.5), {label: means(x)}
    grid = figure.subplots(2, 2, sharex=True, sharey="row")
    for (above, below), (kind, variable) in zip(grid.T, _KINDS.items(), strict=True):
        mixture = means(data[variable].sel(model="mixture").values)
        for name in _one_of_each_family(names):
            table[f"{name}, {kind} (nat)"] = scores = means(data[variable].sel(model=name).values)
            style = _style(names, name) | {"linewidth": 1, "zorder": 2 + (name == names[0])}
            above.plot(table[label], scores, label=name, **style)
            below.plot(table[label], scores - mixture, **style)
        above.set_title(f"{kind} symbols")
        below.set_xlabel(label)
    grid[0, 0].set_ylabel(_SCORE)
    grid[1, 0].set_ylabel("less the mixture's")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    caption = f"Mean scores of the test set against {label.split(' (')[0]}. Higher is better."
    return Plot("likelihood-distance", caption, figure, table)


def _against_compression(data: "xarray.Dataset") -> Plot:
    names = _compressed(data)
    data = data.sel(model=names)
    factor, families = MIXTURE_NUMBERS / data["numbers"].values, np.array(list(map(_family, names)))
    figure, table = new_figure(9.5, 4.6), {"model": np.array(names), "compression factor": factor}
    grid = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (kind, variable) in zip(grid, _KINDS.items(), strict=True):
        table[f"{kind} (nat)"] = scores = data[variable].values.mean(axis=1)
        for family in dict.fromkeys(families.tolist()):
            rows = np.flatnonzero(families == family)
            rows = rows[np.argsort(factor[rows])]
            style = {"marker": "*"} | _style(names, names[rows[0]]) | {"markersize": 6}
            axes.plot(factor[rows], scores[rows], label=family, fillstyle="none", **style)
        axes.axhline(scores[names.index("mixture")], color="k", linestyle=":", linewidth=0.8)
        axes.set(title=f"{kind} symbols", xscale="log", xlabel="compression against the mixture")
        axes.set_xticks([1, 3, 10, 30, 95], ["1x", "3x", "10x", "30x", "95x"])
    grid[0].set_ylabel(_SCORE)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    caption = "Mean scores of the test set. The factor is 95 over the count of numbers kept."
    return Plot("likelihood-compression", caption, figure, table)


def _snr(data: "xarray.Dataset") -> Plot:
    label, x = "distance (km)", data["distance_km"].values
    if not (np.isfinite(x).all() and np.ptp(x)):
        label, x = "constellation", data["constellation"].values
    figure, table = new_figure(9.5, 3.4), {label: x, "test": data["test"].values}
    table |= {"SNR (dB)": data["snr"].values, "EVM (%)": 100 * data["evm"].values}
    for axes, name in zip(figure.subplots(1, 2), ("SNR (dB)", "EVM (%)"), strict=True):
        for part, rows in (("training", ~table["test"]), ("test", table["test"])):
            axes.plot(x[rows], table[name][rows], ".", markersize=3, label=part, rasterized=True)
        axes.set(xlabel=label, ylabel=name)
    axes.legend()
    return Plot("snr-evm", "SNR and EVM of each constellation, from its mixture.", figure, table)
