"""Zip-based files from users, opened within a size limit and never unpickled."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError

MAX_BYTES = 500_000_000


def check_bytes(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds {size / 1e6:.0f} MB, over the limit of {MAX_BYTES / 1e6:.0f} MB; "
            "use fewer rows or columns"
        )


@contextmanager
def opened(path: Path, fix: str) -> Iterator[zipfile.ZipFile]:
    """Whatever goes wrong in reading the members becomes an `InputError` that ends in `fix`."""
    if not path.is_file():
        raise InputError(f"{path} is not a file; check the path")
    try:
        with zipfile.ZipFile(path) as archive:
            check_bytes(path, sum(member.file_size for member in archive.infolist()))
            yield archive
    except InputError:
        raise
    except Exception as error:  # damage surfaces as many types, from zipfile, zlib and the parser
        raise InputError(f"cannot read {path} ({error}); {fix}") from error


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays of a NumPy .npz file."""
    arrays = {}
    with opened(path, "save arrays of numbers or strings with numpy.savez") as archive:
        for member in archive.namelist():
            with archive.open(member) as stream:
                array = np.lib.format.read_array(stream, allow_pickle=False)
            arrays[member.removesuffix(".npy")] = array
    return arrays
