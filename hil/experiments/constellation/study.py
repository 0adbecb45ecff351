"""Training compressors on some constellations, and scoring them on the others."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.experiment import Metrics
from hil.experiments.constellation.compressors import Arrays, Compressor
from hil.experiments.constellation.densities import (
    MIXTURE_NUMBERS,
    Constellations,
    Floats,
    Images,
    Symbols,
    batches,
)
from hil.experiments.constellation.method import Method
from hil.streams import columns

BAND_KM = 500
SHOWN_BINS = 128
_MOST_BANDS = 8
_CURVE = (1, 2, 3, 8, 32)


class Scores(NamedTuple):
    """A density's log-likelihood for each test constellation."""

    name: str
    numbers: int
    own: Floats
    heldout: Floats


def usual_rivals(main: Method, training: int) -> list[Method]:
    """The baseline, and the cheap compressor at other sizes, for a curve."""
    like = {"method": "image-pca", "bins": main.bins} if main.on_images else {}
    sizes = [numbers for numbers in _CURVE if numbers < training]
    curve = [Method.model_validate(like | {"numbers": numbers}) for numbers in sizes]
    return [Method(method="one-variance"), *curve]


def score(
    model: Compressor, test: Constellations, heldout: Symbols, subsets: int, seed: int
) -> Scores:
    """A model of halves sees half the symbols and is scored on all: the mean over `subsets`."""
    whole = model.settings.halves == "none"
    codes = model.encode(test)[None] if whole else model.augment(test, subsets, seed)
    own, other = np.zeros((2, len(test)))
    for subset in codes:
        for rows in batches(len(test)):
            densities = model.decode(subset[rows])
            own[rows] += densities.score(test.symbols[rows]) / len(codes)
            other[rows] += densities.score(heldout[rows]) / len(codes)
    return Scores(model.settings.name, model.settings.numbers, own, other)


def score_mixtures(test: Constellations, heldout: Symbols) -> Scores:
    own, other = map(test.mixtures.score, (test.symbols, heldout))
    return Scores("mixture", MIXTURE_NUMBERS, own, other)


def score_images(test: Constellations, heldout: Symbols, bins: int) -> tuple[Scores, float]:
    """Also the share of the held-out symbols that fall in empty bins."""
    own, other, empty = np.zeros((3, len(test)))
    for rows in batches(len(test)):
        images = test[rows].images(bins)
        own[rows], other[rows] = images.score(test.symbols[rows]), images.score(heldout[rows])
        empty[rows] = (images.shares_at(heldout[rows]) == 0).mean(axis=1)
    return Scores(f"image-{bins}", bins**2, own, other), float(empty.mean())


def rebuilt_images(model: Compressor, examples: Constellations, seed: int) -> NDArray[np.float32]:
    whole = model.settings.halves == "none"
    codes = model.encode(examples) if whole else model.augment(examples, 1, seed)[0]
    densities = model.decode(codes)
    images = densities if isinstance(densities, Images) else densities.images(SHOWN_BINS)
    return images.finer(SHOWN_BINS)


def as_metrics(prefix: str, scores: Scores) -> Metrics:
    """A score of minus infinity is left out: JSON has no way to write it."""
    stem = re.sub(r"\W+", "_", f"{prefix} ").lstrip("_")
    means = {"heldout_loglik": scores.heldout.mean(), "own_loglik": scores.own.mean()}
    return {stem + name: float(mean) for name, mean in means.items() if np.isfinite(mean)}


def as_arrays(table: Sequence[Scores], test: NDArray[np.bool_]) -> Arrays:
    own, heldout = np.full((2, len(table), len(test)), np.nan)
    own[:, test], heldout[:, test] = [row.own for row in table], [row.heldout for row in table]
    return {
        "model": np.array([row.name for row in table]),
        "numbers": np.array([row.numbers for row in table]),
        "own_loglik": own,
        "heldout_loglik": heldout,
    }


def by_band(table: Iterable[Scores], distance_km: Floats) -> list[dict[str, Any]]:
    """Each model's means, overall and in bands of distance, with the best held-out score first."""
    band = np.maximum(np.ceil(distance_km / BAND_KM - 1e-9), 1)
    present = np.unique(band)
    if not (1 < len(present) <= _MOST_BANDS and np.isfinite(present).all()):
        present = present[:0]
    parts = {f"{(n - 1) * BAND_KM + (n > 1):.0f}-{n * BAND_KM:.0f} km": band == n for n in present}
    parts["all"] = np.ones(len(band), bool)

    def means(values: Floats) -> dict[str, float | None]:
        found = {name: float(values[rows].mean()) for name, rows in parts.items()}
        return {name: mean if np.isfinite(mean) else None for name, mean in found.items()}

    return [
        {"model": name, "numbers": numbers, "own": means(own), "heldout": means(heldout)}
        for name, numbers, own, heldout in sorted(table, key=lambda row: -row.heldout.mean())
    ]


def table_lines(rows: Sequence[dict[str, Any]]) -> list[str]:
    def cell(mean: float | None) -> str:
        return "-inf" if mean is None else f"{mean:.3f}"

    lines = [("model (numbers kept)", "held-out", "own", *list(rows[0]["own"])[:-1])]
    for row in rows:
        *bands, own = map(cell, row["own"].values())
        lines.append((row["model"], cell(row["heldout"]["all"]), own, *bands))
    in_bands = ", and own by distance" * (len(lines[0]) > 3)
    return [f"Log-likelihood in nats a symbol, higher is better{in_bands}:", *columns(lines)]
