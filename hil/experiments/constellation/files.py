"""Users' symbol files: text tables, NumPy .npz and MATLAB .mat; and the symbols of a stored run."""

import glob
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.archives import check_bytes, opened
from hil.errors import InputError
from hil.experiments.constellation.densities import Symbols, batches, require_usable
from hil.store import DATABASE
from hil.tables import read_table
from hil.tables_text import CELL_END

SIZE = 2048  # symbols in a constellation
LABELS = ("distance_km", "scenario", "run")
HEADER = "photonic_hil"  # the array that marks a model or code file
OCATA_NAME = re.compile(r"consts_([0-9]+)span")
_SUFFIXES = (".csv", ".tsv", ".xlsx", ".npz", ".mat")
_PAIRS = [("i", "q"), ("re", "im"), ("real", "imag"), ("real", "imaginary")]
_PAIRS += [("inphase", "quadrature")]
_SPAN_KM = 80.0
_FIRST_SPAN_KM = {"sub-optimal": 60.0, "degradation": 40.0}  # OCATA's, by folder
_SAVE_NPZ = "save arrays of numbers with numpy.savez"


class Batch(NamedTuple):
    """Equally long rows of one file, as they were saved. A row may be a long capture."""

    symbols: Symbols
    heldout: Symbols | None
    labels: dict[str, NDArray[Any]]


def find_files(sources: Iterable[Path]) -> list[Path]:
    """Expand folders and wildcards, in the order in which people number things."""
    found: dict[Path, Path] = {}
    for source in sources:
        if source.is_file() or (source / DATABASE).is_file():
            paths = [source]
        else:
            wildcard = map(Path, glob.glob(str(source)))  # noqa: PTH207
            candidates = source.rglob("*") if source.is_dir() else wildcard
            paths = sorted(filter(_may_hold_symbols, candidates), key=_natural)
        if not paths:
            kinds = ", ".join(_SUFFIXES)
            raise InputError(f"{source} is neither a file nor a folder with any of {kinds}")
        found |= {path.resolve(): path for path in paths}
    return list(found.values())


def read_symbols(path: Path, size: int = SIZE) -> Iterator[Batch]:
    """A file's rows, a few at a time. `size` tells which way round a table is."""
    if path.is_dir():
        parts = _from_run(path)
    elif path.suffix.lower() == ".npz":
        parts = _from_npz(path, size)
    elif path.suffix.lower() == ".mat":
        parts = _from_arrays(path, _matlab_arrays(path), size)
    else:
        parts = _in_batches(_oriented(_table(path), size), None, {})
    first = 0
    for symbols, heldout, labels in parts:
        with blaming(path):
            for array in (symbols,) if heldout is None else (symbols, heldout):
                require_usable(array, first)
        named = {key: np.full(len(symbols), value) for key, value in _from_name(path).items()}
        first += len(symbols)
        yield Batch(symbols, heldout, named | labels)
    if not first:
        raise InputError(f"{path} holds no constellations")


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _may_hold_symbols(path: Path) -> bool:
    if path.name.startswith((".", "~$")) or path.suffix.lower() not in _SUFFIXES:
        return False
    if path.suffix.lower() == ".npz" and zipfile.is_zipfile(path):
        with opened(path, _SAVE_NPZ) as archive:
            return f"{HEADER}.npy" not in archive.namelist()
    return path.is_file()


def _natural(path: Path) -> list[Any]:
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _from_name(path: Path) -> dict[str, Any]:
    scenario, spans = path.resolve().parent.name, OCATA_NAME.search(path.name)
    first = _FIRST_SPAN_KM.get(scenario.lower(), _SPAN_KM)
    distance = first + _SPAN_KM * (int(spans[1]) - 1) if spans else np.nan
    return {"distance_km": distance, "scenario": scenario}


def _pair(names: Iterable[str]) -> tuple[str, str] | None:
    """The names of I and Q, whatever their case and any unit in brackets."""
    plain = {re.sub(r"[(\[].*|[\W_]", "", name).lower(): name for name in names}
    return next(((plain[i], plain[q]) for i, q in _PAIRS if i in plain and q in plain), None)


def _table(path: Path) -> NDArray[Any]:
    table = read_table(path, header_optional=True)
    if pair := _pair(table.names):
        return _joined(*table.numbers([table.find(name) for name in pair]).T)
    # pandas writes 0, 1, 2, ... above the columns, and beside the rows.
    counted = str(table.columns[0]).removeprefix(CELL_END).split(CELL_END)
    indexed = len(table.names) > 1 and counted == list(map(str, range(len(counted))))
    cells = table.complex_numbers(range(indexed, len(table.names)))
    if len(cells) > 1 and np.array_equal(cells[0], np.arange(cells.shape[1])):
        cells = cells[1:]
    with blaming(path):
        return _as_complex(cells if cells.imag.any() else cells.real)


def _joined(i: NDArray[Any], q: NDArray[Any]) -> Symbols:
    symbols = i.astype(np.complex128)
    symbols.imag = q
    return symbols


def _as_complex(array: NDArray[Any]) -> Symbols:
    if array.dtype.kind == "c":
        return array
    if array.dtype.kind in "iuf" and array.ndim > 1 and 2 in (array.shape[0], array.shape[-1]):
        return _joined(*(np.moveaxis(array, -1, 0) if array.shape[-1] == 2 else array))
    raise InputError(
        f"found {' × '.join(map(str, array.shape)) or 1} values that are not complex; give symbols"
        " like -2.95+1.07i, or two columns, I and Q"
    )


def _oriented(array: Symbols, size: int) -> Symbols:
    """The symbols run along the side that is `size` long, or else along the longer side."""
    if array.ndim < 2:
        return array.reshape(1, -1)
    height, width = array.shape
    return array.T if height == size or (width != size and height > width) else array


def _has_rows(shape: tuple[int, ...], size: int) -> bool:
    """`symbols` is (count, N) by definition, unless it is plainly the transpose."""
    return len(shape) == 2 and shape[1] > 1 and not (shape[0] == size and shape[1] < size // 4)


def _in_batches(
    symbols: Symbols, heldout: Symbols | None, labels: Mapping[str, NDArray[Any]]
) -> Iterator[Batch]:
    for rows in batches(len(symbols)):
        others = None if heldout is None else heldout[rows]
        yield Batch(symbols[rows], others, {key: labels[key][rows] for key in labels})


def _labels(arrays: Mapping[str, NDArray[Any]], count: int) -> dict[str, NDArray[Any]]:
    labels = {}
    for key in arrays.keys() & LABELS:
        values, kinds = arrays[key].ravel(), "iuf" if key == "distance_km" else "iufU"
        if values.size not in (1, count) or values.dtype.kind not in kinds:
            raise InputError(
                f"'{key}' has {values.size} values of type {values.dtype}; give one number, or one"
                f" for each of the {count} constellations"
            )
        labels[key] = np.broadcast_to(values.astype(float if key == "distance_km" else str), count)
    return labels


def _from_arrays(path: Path, arrays: Mapping[str, NDArray[Any]], size: int) -> Iterator[Batch]:
    with blaming(path):
        data = {name: array for name, array in arrays.items() if name not in (*LABELS, "heldout")}
        names = [name for name in data if data[name].dtype.kind == "c" and data[name].size > 1]
        names = ["symbols"] if "symbols" in data else names or list(data)
        if len(names) == 1:
            symbols = _as_complex(data[names[0]])
        elif (pair := _pair(names)) and data[pair[0]].shape == data[pair[1]].shape:
            symbols = _as_complex(np.stack([data[name] for name in pair], axis=-1))
        else:
            listed = ", ".join(names[:20]) or "no arrays"
            raise InputError(f"it holds {listed}; name the array of the symbols 'symbols'")
        if symbols.ndim > 2:
            raise InputError(f"the symbols have {symbols.ndim} dimensions; save them as count × N")
        heldout = _as_complex(arrays["heldout"]) if "heldout" in arrays else None
        if heldout is not None and heldout.shape != symbols.shape:
            raise InputError("'heldout' must have the shape of the symbols")
        if not (
            path.suffix.lower() == ".npz" and "symbols" in data and _has_rows(symbols.shape, size)
        ):
            symbols = _oriented(symbols, size)
            heldout = None if heldout is None else _oriented(heldout, size)
        return _in_batches(symbols, heldout, _labels(arrays, len(symbols)))


def _from_npz(path: Path, size: int) -> Iterator[Batch]:
    with opened(path, _SAVE_NPZ) as archive:
        names = {member.removesuffix(".npy") for member in archive.namelist()}
        if HEADER in names:
            raise InputError(f"{path} is a model or code file, which holds no symbols")

        def read(wanted: Iterable[str]) -> dict[str, NDArray[Any]]:
            return {
                name: np.lib.format.read_array(archive.open(f"{name}.npy"), allow_pickle=False)
                for name in sorted(wanted)
            }

        streams = [_stream(archive, name, size) for name in ("symbols", "heldout") if name in names]
        if "symbols" not in names or not all(streams) or len({s and s[0] for s in streams}) > 1:
            yield from _from_arrays(path, read(names), size)
            return
        ((count, _), symbols), *others = filter(None, streams)
        with blaming(path):
            labels = _labels(read(names & set(LABELS)), count)
        heldout = others[0][1] if others else repeat(None)
        for rows, own, other in zip(batches(count), symbols, heldout, strict=False):
            yield Batch(own, other, {key: labels[key][rows] for key in labels})


def _stream(
    archive: zipfile.ZipFile, name: str, size: int
) -> tuple[tuple[int, ...], Iterator[Symbols]] | None:
    """The shape and batches of complex rows that can be read without holding them all."""
    stream = archive.open(f"{name}.npy")
    if np.lib.format.read_magic(stream) != (1, 0):
        return None
    shape, by_column, dtype = np.lib.format.read_array_header_1_0(stream)
    if by_column or dtype.kind != "c" or not _has_rows(shape, size):
        return None
    counts = (len(range(shape[0])[rows]) for rows in batches(shape[0]))
    return shape, (
        np.frombuffer(stream.read(count * shape[1] * dtype.itemsize), dtype).reshape(
            count, shape[1]
        )
        for count in counts
    )


def _matlab_arrays(path: Path) -> dict[str, NDArray[Any]]:
    from scipy.io import loadmat, whosmat

    try:
        listed = whosmat(path)
        check_bytes(path, sum(8 * int(np.prod(shape, dtype=float)) for _, shape, _ in listed))
        plain = [
            name for name, _, kind in listed if re.fullmatch(r"double|single|char|u?int\d+", kind)
        ]
        arrays = loadmat(path, variable_names=plain)
    except InputError:
        raise
    except Exception as error:  # damage surfaces as many types, and so does version 7.3
        fix = "in MATLAB, use save(name, 'symbols', '-v7')"
        raise InputError(f"cannot read {path} ({error}); {fix}") from error
    return {name: arrays[name] for name in plain}


def _from_run(folder: Path) -> Iterator[Batch]:
    from hil.api import load

    data = load(folder)
    if "symbols" not in data or data["symbols"].ndim != 2:
        raise InputError(f"{folder} is not a single run of the constellation experiment")
    symbols, heldout = data["symbols"].values, data["heldout"].values
    labels = _labels({key: data[key].values for key in LABELS}, len(symbols))
    return _in_batches(symbols, heldout, labels)
