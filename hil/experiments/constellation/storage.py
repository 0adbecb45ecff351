"""Model files and code files: versioned .npz archives of plain arrays."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from hil.archives import read_arrays
from hil.catalog import PathLike
from hil.errors import InputError
from hil.experiments.constellation.compressors import COMPRESSORS, Arrays, Codes, Compressor
from hil.experiments.constellation.densities import EXTENT, LEVELS, Floats, Mixtures, Symbols
from hil.experiments.constellation.files import HEADER
from hil.experiments.constellation.frames import Modulation
from hil.experiments.constellation.method import Method
from hil.reports.files import replacing

FORMAT_VERSION = 1
MODEL_FILE = "model.npz"
_MODEL = "model."
_SCALE = {"levels": LEVELS.tolist(), "image_extent": EXTENT}
_NOTE = "Densities only: the symbols themselves are not kept."


@dataclass(frozen=True, eq=False)
class Coded:
    """What a code file holds: one entry for each constellation, but for the last two."""

    codes: Codes
    gain: Symbols  # symbols = gain · standard symbols + offset
    offset: Symbols
    turns: NDArray[np.int8]  # quarter-turns from the standard symbols to those that were encoded
    size: NDArray[np.int32]  # how many symbols there were
    source: NDArray[np.int32]  # an index into `files`
    flagged: NDArray[np.bool_]
    recognised: NDArray[np.bool_]
    mixtures: Floats  # those of the flagged constellations
    files: NDArray[np.str_]


class ModelFile(NamedTuple):
    """A model on its way to a run's folder."""

    arrays: dict[str, Any]

    def write(self, path: Path) -> None:
        with writing(path) as stream:
            np.savez_compressed(stream, **self.arrays)


def require_absent(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise InputError(f"{path} exists, and no file is ever overwritten; choose another name")


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    with replacing(path) as draft, draft.open("wb") as stream:
        yield stream


def pack(model: Compressor, coded: Coded | None = None) -> Arrays:
    """A code file has its model inside, so that losing the model loses no constellation."""
    header = {
        "format": "constellation codes" if coded else "constellation model",
        "version": FORMAT_VERSION,
        "note": _NOTE,
        "compressor": model.settings.model_dump(),
        "modulation": model.modulation,
        "scale": _SCALE,
    }
    arrays = {_MODEL + name: array for name, array in model.arrays.items()}
    return {HEADER: np.array(json.dumps(header).encode())} | arrays | (vars(coded) if coded else {})


def packed_model(arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    return {name: arrays[name] for name in arrays if name == HEADER or name.startswith(_MODEL)}


def save_model(model: Compressor, path: PathLike) -> None:
    require_absent(Path(path))
    ModelFile(pack(model)).write(Path(path))


def load_model(source: PathLike) -> Compressor:
    """From a model file, a code file, or the folder of a run."""
    path = Path(source)
    if path.is_dir() and not (path := path / MODEL_FILE).exists():
        raise InputError(
            f"{source} has no {MODEL_FILE}; a finished constellation run has, unless it is a sweep"
        )
    return unpack_model(read_arrays(path), path)


def load_codes(source: PathLike) -> tuple[Compressor, Coded]:
    path = Path(source)
    arrays = read_arrays(path)
    model = unpack_model(arrays, path)
    if "codes" not in arrays:
        raise InputError(f"{path} is a model, with no codes; `hil compress` makes a code file")
    with _damage(path):
        coded = Coded(*(arrays[field.name] for field in fields(Coded)))
        count = len(coded.codes)
        shapes: dict[str, tuple[int, ...]] = {field.name: (count,) for field in fields(Coded)}
        shapes |= {
            "codes": (count, model.settings.numbers),
            "files": (int(coded.source.max()) + 1,),
        }
        shapes["mixtures"] = (int(coded.flagged.sum()), 16, 6)
        _require(arrays, shapes, dict(zip(shapes, "fcciiibbfU", strict=True)))
        kept = Mixtures(coded.mixtures)
        if (kept.weights <= 0).any() or (np.linalg.eigvalsh(kept.covariances) <= 0).any():
            raise ValueError("a mixture is not a density")
        if not coded.gain.all() or coded.source.min() < 0:
            raise ValueError("a gain or a file's number is impossible")
    return model, coded


def unpack_model(arrays: Mapping[str, NDArray[Any]], path: Path) -> Compressor:
    if HEADER not in arrays:
        raise InputError(f"{path} is not a constellation model or code file")
    with _damage(path):
        header = json.loads(arrays[HEADER].item())
        if header["version"] > FORMAT_VERSION:
            raise InputError(f"{path} has format {header['version']}; upgrade photonic-hil")
        if header["scale"] != _SCALE or header["modulation"] not in get_args(Modulation):
            raise ValueError("its scale is unknown")
        settings = Method.model_validate(header["compressor"])
        learnt = {n.removeprefix(_MODEL): a for n, a in arrays.items() if n.startswith(_MODEL)}
        model = COMPRESSORS[settings.method](settings, learnt, header["modulation"])
        _require(learnt, model.shapes(), dict.fromkeys(model.shapes(), "f"))
    return model


def _require(
    arrays: Mapping[str, NDArray[Any]], shapes: dict[str, tuple[int, ...]], kinds: dict[str, str]
) -> None:
    for name, shape in shapes.items():
        array = arrays[name]
        if (array.shape, array.dtype.kind) != (shape, kinds[name]):
            raise ValueError(f"'{name}' is {array.dtype} of shape {array.shape}")
        if kinds[name] in "fc" and not np.isfinite(array).all():
            raise ValueError(f"'{name}' is not finite")


@contextmanager
def _damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path} is damaged: it lacks {error}") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
