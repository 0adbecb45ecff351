"""The constellations that a run works on, and their split into training and test sets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError
from hil.experiments.constellation.densities import FEWEST_SYMBOLS, Floats, Mixtures, Symbols
from hil.experiments.constellation.files import OCATA_NAME, Batch, blaming, read_symbols
from hil.experiments.constellation.frames import NOT_16QAM, common_turns, find_frames
from hil.experiments.constellation.protocol import Data, Split
from hil.schema import suggest

MAX_SYMBOLS = 100_000_000  # of either kind, so that each array fits in a run's database


class Collection(NamedTuple):
    """One entry for each constellation, on the standard scale."""

    symbols: Symbols
    heldout: Symbols
    distance_km: Floats
    scenario: NDArray[np.str_]
    run: NDArray[Any]


def gather(files: Sequence[Path], data: Data) -> dict[str, NDArray[Any]]:
    """A `Collection`'s arrays; what to `split_by`; how many were `left_out`, or `repeats`."""
    parts, total, has_runs = [], 0, False
    left_out: list[Path] = []
    lengths: dict[Path, int] = {}
    seen: set[int] = set()
    repeats, are_taps = 0, all(OCATA_NAME.search(path.name) for path in files)
    for path in files:
        first_row = 0
        for batch in read_symbols(path, data.size):
            with blaming(path):
                pairs, rows = _paired(batch, data.size)
                frames = find_frames(pairs, data.modulation)
            new = np.array([_is_new(pair, seen) for pair in pairs])
            repeats += int((~new).sum())
            left_out += [path] * np.count_nonzero(new & ~frames.recognised)
            kept = new & frames.recognised
            pairs, rows = frames.standard(pairs)[kept], rows[kept]
            labels = {key: values[rows] for key, values in batch.labels.items()}
            if are_taps:  # each file has one tap of every run
                labels["run"], first_row = first_row + rows, first_row + len(batch.symbols)
            has_runs |= "run" in labels
            labels.setdefault("run", np.full(len(rows), path.resolve().name))
            own, heldout = np.hsplit(pairs.astype(np.complex64), 2)
            parts.append(Collection(own, heldout, **labels))
            if len(rows):
                lengths[path] = pairs.shape[1]
            if (total := total + pairs.size // 2) > MAX_SYMBOLS:
                raise InputError(f"over {2 * MAX_SYMBOLS:,} symbols to train on; use fewer files")
    if len(left_out) > sum(len(part.run) for part in parts):
        raise InputError(f"{left_out[0]}: {NOT_16QAM}")

    parts = [part for part in parts if len(part.run)]
    shortest, usual = min(lengths, key=lambda path: lengths[path]), np.median([*lengths.values()])
    if lengths[shortest] < usual / 2:
        raise InputError(
            f"{shortest} has {lengths[shortest]} symbols a constellation where most have"
            f" {usual:.0f}, and all would be cut to that; leave it out"
        )
    size = min(part.symbols.shape[1] for part in parts)
    parts = [p._replace(symbols=p.symbols[:, :size], heldout=p.heldout[:, :size]) for p in parts]
    whole = Collection(*map(np.concatenate, zip(*parts, strict=True)))
    turn = np.array([1, 1j, -1, -1j], np.complex64)[common_turns(Mixtures.fit(whole.symbols))]
    for symbols in (whole.symbols, whole.heldout):
        symbols *= turn[:, None]

    split_by = "run" if has_runs else "file"
    if len(set(zip(whole.scenario, whole.run, strict=True))) == 1:
        split_by, whole = "constellation", whole._replace(run=np.arange(len(whole.run)))
    elif are_taps and len(set(whole.scenario)) > 1:
        split_by = "scenario"  # the runs of one seem to share their symbols and noise
    counts = {"left_out": np.array(len(left_out)), "repeats": np.array(repeats)}
    return whole._asdict() | {"split_by": np.array(split_by)} | counts


def _is_new(symbols: Symbols, seen: set[int]) -> bool:
    """A copy of a training constellation would be no test."""
    before = len(seen)
    seen.add(hash(symbols.tobytes()))
    return len(seen) > before


def held_for_testing(
    scenario: NDArray[np.str_], run: NDArray[Any], split: Split, split_by: str
) -> NDArray[np.bool_]:
    """Whole runs of each scenario: the last ones, or for files, evenly spaced ones."""
    names = list(dict.fromkeys(scenario.tolist()))
    test = np.zeros(len(run), bool)
    if split.scenario is not None:
        if split.scenario not in names:
            raise InputError(f"no scenario '{split.scenario}'; {suggest(split.scenario, names)}")
        test = scenario == split.scenario
    elif split_by == "scenario":
        test = scenario == min(names, key=lambda name: np.count_nonzero(scenario == name))
    else:
        for name in names:
            runs = np.array(list(dict.fromkeys(run[scenario == name].tolist())))
            count = min(round(split.test_fraction * len(runs)), len(runs) - 1)
            places = np.arange(len(runs) - count, len(runs))
            if split_by == "file":
                places = (2 * np.arange(count) + 1) * len(runs) // max(2 * count, 1)
            test |= (scenario == name) & np.isin(run, runs[places])
        if len(run) and not test.any():
            test = (scenario == scenario[-1]) & (run == run[-1])
    if test.all():
        unit = "scenario" if split.scenario else split_by
        raise InputError(f"one {unit} is too few: at least one must train and another test")
    return test


def _paired(batch: Batch, size: int) -> tuple[Symbols, NDArray[np.intp]]:
    """Rows whose first half is own symbols and second half held-out; and where each came from."""
    count, length = batch.symbols.shape
    if batch.heldout is not None:
        return np.hstack([batch.symbols, batch.heldout]), np.arange(count)
    if length < 2 * FEWEST_SYMBOLS:
        raise InputError(
            f"too few symbols: a constellation has {length}, and it takes {2 * FEWEST_SYMBOLS} to"
            " hold half of them out"
        )
    width = min(2 * size, length - length % 2)
    pieces = batch.symbols[:, : length - length % width].reshape(-1, width)
    # Shuffled, because a file may be sorted by cluster.
    order = np.random.default_rng(0).permutation(width)
    return pieces[:, order], np.repeat(np.arange(count), length // width)
