"""Compressing files with a stored model, and restoring densities or synthetic symbols."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from os import PathLike as OsPath
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.catalog import PathLike
from hil.errors import InputError
from hil.experiments.constellation import storage
from hil.experiments.constellation.compressors import Arrays, Compressor
from hil.experiments.constellation.densities import (
    EXTENT,
    FEWEST_SYMBOLS,
    MIXTURE_NUMBERS,
    Constellations,
    Floats,
    Images,
    Mixtures,
    Symbols,
    batches,
)
from hil.experiments.constellation.files import SIZE, blaming, find_files, read_symbols
from hil.experiments.constellation.frames import NOT_16QAM, empty_clusters, find_frames
from hil.experiments.constellation.storage import Coded

MAX_LOSS = 0.05  # nats a symbol: what a noise variance that is wrong by a third costs
MAX_RESTORED_VALUES = 100_000_000
_CSV_TITLE = "Synthetic symbols drawn from compressed densities (not the measured ones)"


@dataclass(frozen=True, eq=False)
class Compressed:
    """What `compress` found. Arrays have an entry for each constellation, in file order."""

    path: Path
    model: Compressor
    files: list[Path]
    source: NDArray[np.int32]  # an index into `files`
    size: NDArray[np.int32]
    codes: NDArray[np.float32]
    flagged: NDArray[np.bool_]  # stored as its full mixture
    recognised: NDArray[np.bool_]  # as having the model's modulation
    empty_clusters: NDArray[np.intp]
    loglik: Floats  # of the code's density, on the standard scale
    mixture_loglik: Floats
    snr_db: Floats
    evm: Floats


def fits_badly(mixture_score: Floats, score: Floats, size: int, max_loss: float) -> NDArray[Any]:
    """A mixture beats even the true density on its own symbols, by χ²(95) / 2N: allow for that."""
    overfit = (MIXTURE_NUMBERS + 3 * np.sqrt(2 * MIXTURE_NUMBERS)) / (2 * size)
    return np.asarray(~(mixture_score - score <= max_loss + overfit))


def compress(
    model: Compressor | PathLike,
    sources: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    max_loss: float = MAX_LOSS,
    size: int = SIZE,
) -> Compressed:
    """Write the densities of the constellations in `sources` to the new file `out`.

    The symbols themselves are not kept, and the sources are only read.
    """
    out = Path(out)
    if out.suffix.lower() != ".npz":
        raise InputError(f"{out}: end the code file's name in .npz")
    if not max_loss >= 0 or size < FEWEST_SYMBOLS:
        raise InputError(f"the loss cannot be negative, nor the size under {FEWEST_SYMBOLS}")
    storage.require_absent(out)
    model = model if isinstance(model, Compressor) else storage.load_model(model)
    files = find_files(map(Path, [sources] if isinstance(sources, str | OsPath) else sources))
    if not files:
        raise InputError("there are no files to compress")
    parts = []
    for number, path in enumerate(files):
        found = []
        for symbols in _constellations(path, size):
            with blaming(path):
                found.append(_encode(model, symbols, max_loss))
        parts.append(whole := _joined(found))
        whole["source"] = np.full(len(whole["codes"]), number, np.int32)
    arrays = _joined(parts) | {"files": np.array([path.as_posix() for path in files])}
    if arrays["recognised"].mean() < 0.5:  # fewer are dropouts, which are flagged
        raise InputError(f"{files[arrays['source'][arrays['recognised'].argmin()]]}: {NOT_16QAM}")
    storage.require_absent(out)
    coded = Coded(**{field.name: arrays[field.name] for field in fields(Coded)})
    storage.ModelFile(storage.pack(model, coded)).write(out)
    facts: dict[str, Any] = arrays | {"path": out, "model": model, "files": files}
    return Compressed(**{field.name: facts[field.name] for field in fields(Compressed)})


def _constellations(path: Path, size: int) -> Iterator[Symbols]:
    """A long capture is cut into constellations, of which the last takes what is left over."""
    for batch in read_symbols(path, size):
        whole = batch.symbols.shape[1] // size - 1
        if whole < 1:
            yield batch.symbols
        for capture in batch.symbols if whole > 0 else ():
            blocks = capture[: whole * size].reshape(whole, size)
            yield from (blocks[rows] for rows in batches(whole))
            yield capture[None, whole * size :]


def _encode(model: Compressor, symbols: Symbols, max_loss: float) -> Arrays:
    frames, (count, size) = find_frames(symbols, model.modulation), symbols.shape
    standard = Constellations(frames.standard(symbols))
    codes, scores = [], []
    for turned in map(standard.turned, range(4)):
        codes.append(model.encode(turned))
        scores.append(model.decode(codes[-1]).score(turned.symbols))
    turns, score = np.argmax(scores, axis=0), np.max(scores, axis=0)
    mixtures = standard.mixtures
    mixture_score = mixtures.score(standard.symbols)
    flagged = fits_badly(mixture_score, score, size, max_loss) | ~frames.recognised
    on_the_grid = frames.recognised & (model.modulation == "16qam")
    return frames._asdict() | {
        "codes": np.array(codes)[turns, np.arange(count)],
        "turns": turns.astype(np.int8),
        "size": np.full(count, size, np.int32),
        "flagged": flagged,
        "mixtures": mixtures.parameters[flagged],
        "empty_clusters": empty_clusters(mixtures) * on_the_grid,
        "loglik": score,
        "mixture_loglik": mixture_score,
        **_quality(mixtures, on_the_grid),
    }


def _quality(mixtures: Mixtures, on_the_grid: NDArray[np.bool_]) -> Arrays:
    figures = {"snr_db": mixtures.snr_db, "evm": mixtures.evm}
    return {name: np.where(on_the_grid, values, np.nan) for name, values in figures.items()}


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def restore(
    codes: PathLike,
    out: PathLike | None = None,
    *,
    symbols: int | None = None,
    seed: int = 0,
    select: slice = slice(None),
) -> Arrays:
    """The densities in a code file, in the units of the files that they came from.

    With `symbols`, so many are drawn from each density instead: they are not the measured ones.
    """
    path = None if out is None else Path(out)
    if path is not None:
        storage.require_absent(path)
        if path.suffix.lower() not in ((".npz", ".csv") if symbols else (".npz",)):
            raise InputError(f"{path}: end the name in .npz, or for synthetic symbols in .csv")
    if seed < 0 or (symbols is not None and symbols < 1):
        raise InputError("draw at least one symbol, with a seed that is not negative")
    model, coded = storage.load_codes(codes)
    chosen = np.arange(len(coded.codes))[select]
    if not len(chosen):
        raise InputError(f"{codes} has {len(coded.codes)} constellations, and none is selected")
    each = symbols or (model.settings.bins**2 if model.settings.on_images else MIXTURE_NUMBERS)
    if each * len(chosen) > MAX_RESTORED_VALUES:
        raise InputError(
            f"that makes {each * len(chosen):,} values, over the limit of {MAX_RESTORED_VALUES:,};"
            " restore a part at a time, with --first and --last"
        )
    rng = np.random.default_rng(seed)
    parts = [_decode(model, coded, chosen[rows], symbols, rng) for rows in batches(len(chosen))]
    restored = _joined(parts) | {
        "source": coded.files[coded.source[chosen]],
        "flagged": coded.flagged[chosen],
    }
    if model.settings.on_images and not symbols:
        restored["edges"] = np.linspace(-EXTENT, EXTENT, model.settings.bins + 1)
    if path is not None:
        _write(restored, path)
    return restored


def _decode(
    model: Compressor,
    coded: Coded,
    rows: NDArray[np.intp],
    symbols: int | None,
    rng: np.random.Generator,
) -> Arrays:
    gain, offset, flagged = coded.gain[rows], coded.offset[rows], coded.flagged[rows]
    densities = model.decode(coded.codes[rows]).turned(-coded.turns[rows])
    kept = Mixtures(coded.mixtures[np.searchsorted(np.flatnonzero(coded.flagged), rows[flagged])])
    if symbols:
        drawn = densities.sample(symbols, rng)
        drawn[flagged] = kept.sample(symbols, rng)
        return {"synthetic_symbols": gain[:, None] * drawn + offset[:, None]}
    restored: Arrays = {"gain": gain, "offset": offset}
    if isinstance(densities, Images):
        densities.shares[flagged] = kept.images(densities.bins).shares
        restored["images"] = densities.shares
        densities = Mixtures(np.full((len(rows), 16, 6), np.nan))
    densities.parameters[flagged] = kept.parameters
    if model.modulation == "16qam":
        restored |= _quality(densities, coded.recognised[rows])
    mapped = densities.mapped(gain, offset)
    return restored | {name: getattr(mapped, name) for name in ("weights", "means", "covariances")}


def _write(restored: dict[str, Any], path: Path) -> None:
    with storage.writing(path) as stream:
        if path.suffix.lower() == ".npz":
            np.savez(stream, **restored)
            return
        symbols = restored["synthetic_symbols"]
        row = ",".join(["%.9g%+.9gi"] * len(symbols))
        np.savetxt(stream, symbols.T, row, header=_CSV_TITLE)
