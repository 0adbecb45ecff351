"""The one reader for users' tables: delimited text, .xlsx workbooks and NumPy .npz archives.

Cells are interpreted only when a column is asked for, so unused columns may hold anything.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.archives import check_bytes, read_arrays
from hil.errors import InputError
from hil.tables_text import CELL_END, check_size, read_cells, read_delimited, tidy
from hil.tables_workbook import sheet_rows

_MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null", "inf", "+inf", "-inf"})
_OTHER_FORMATS = frozenset({".xls", ".ods", ".npy", ".mat", ".parquet", ".gz", ".zip"})


class TextColumnError(InputError):
    """Numbers were asked of a column that holds only text."""

    def __init__(self, message: str, column: str) -> None:
        super().__init__(message)
        self.column = column


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of equal length. Methods take column positions, which `find` gives."""

    path: Path
    names: tuple[str, ...]
    # A text column is one string, its cells joined by CELL_END: a fraction of a list's memory.
    columns: Sequence[str | NDArray[Any]]
    lines: Sequence[int]  # of each row in the file; an archive counts rows from 1
    delimiter: str | None  # None for a workbook or an archive

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> int:
        """The position of a column, whatever the letter case and surrounding space."""
        found = [i for i, other in enumerate(self.names) if _key(other) == _key(name)]
        if not found:
            raise InputError(
                f"{self.path} has no column {name!r}; its columns are {self.listing()}"
            )
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {name!r}; rename them")
        return found[0]

    def listing(self) -> str:
        """The column names for a message, without the middle of a long list."""
        names = [_quote(name) for name in self.names]
        return ", ".join(names if len(names) <= 40 else [*names[:30], "...", *names[-9:]])

    def error(self, row: int, column: int, problem: str) -> InputError:
        """An error that places and quotes one cell, then states `problem`."""
        return InputError(
            f"{self.path}, {'line' if self.delimiter else 'row'} {self.lines[row]}, column "
            f"{self.names[column]!r}: {_quote(self.cells(column)[row].strip())} {problem}"
        )

    def text(self, column: int) -> list[str]:
        """A column's cells with their spacing tidied. Missing values are refused."""
        cells = [tidy(cell) for cell in self.cells(column)]
        for row, cell in enumerate(cells):
            if cell.casefold() in _MISSING:
                raise self._missing(row, column)
        return cells

    def numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """A (rows, columns) array of finite numbers. Anything else in those columns is refused."""
        return self._values(columns, float)

    def complex_numbers(self, columns: Sequence[int]) -> NDArray[np.complex128]:
        """As `numbers`, for cells such as -2.95+1.07i."""
        return self._values(columns, complex)

    def _values(self, columns: Sequence[int], kind: type[complex] | type[float]) -> NDArray[Any]:
        values = np.empty((len(self), len(columns)), kind)
        for position, column in enumerate(columns):
            values[:, position] = self._parse(column, kind)
        self._check_decimal_mark(columns)
        return values

    def cells(self, column: int) -> list[str]:
        """A column's cells as they are written."""
        data = self.columns[column]
        return data.split(CELL_END) if isinstance(data, str) else list(map(str, data.tolist()))

    def _missing(self, row: int, column: int) -> InputError:
        return self.error(row, column, "is missing or not finite; fill it in or delete the row")

    def _parse(self, column: int, kind: type[complex] | type[float]) -> NDArray[Any]:
        data = self.columns[column]
        if isinstance(data, str):
            # float() would read the identifier 1_2 as twelve.
            text = data.replace(",", ".").replace("−", "-").replace("_", "?")
            if kind is complex:
                text = text.lower().replace("i", "j").replace("+-", "-")
                text = text.replace(" + ", "+").replace(" - ", "-")
            cells = text.split(CELL_END)
            try:
                data = np.fromiter(map(kind, cells), kind, len(cells))
            except ValueError:
                data = np.array([_number_or_nan(cell, kind) for cell in cells])
        bad = ~np.isfinite(data)
        if not bad.any():
            return data
        row = int(bad.argmax())
        cell = self.cells(column)[row].strip()
        if bad.all() and not re.fullmatch(r"[-+]?[\d.,' \xa0\u202f]+", cell):
            name = self.names[column]
            raise TextColumnError(str(self.error(row, column, "is not a number")), name)
        if cell.casefold() in _MISSING or re.search(r"\b(nan|inf)[ij]?\b", cell.casefold()):
            raise self._missing(row, column)
        raise self.error(
            row,
            column,
            "is not a number; write it like 1234.5, with no unit or thousands separator",
        )

    def _check_decimal_mark(self, columns: Sequence[int]) -> None:
        """`_parse` takes any comma or point for a decimal mark: refuse where it may not be one."""
        texts = {i: data for i in columns if isinstance(data := self.columns[i], str)}
        commas = {i: text for i, text in texts.items() if "," in text}
        points = {i: text for i, text in texts.items() if "." in text}

        def refuse(marked: dict[int, str], mark: str, problem: str) -> InputError:
            column, text = next(iter(marked.items()))
            return self.error(text.count(CELL_END, 0, text.index(mark)), column, problem)

        if commas and points:
            raise refuse(
                commas,
                ",",
                f"has a comma, but column {self.names[next(iter(points))]!r} has a number with a "
                "point; use one decimal mark and no thousands separators",
            )
        mark, marked = (",", commas) if commas else (".", points)
        # A point is taken at face value, unless the file's style hints at a decimal-comma locale
        # or its column also has whole numbers, as in 987 and 1.234.
        doubtful = (
            commas
            or self.delimiter == ";"
            or (
                self.delimiter == "\t"
                and any(text.count(".") < len(self) for text in points.values())
            )
        )
        if marked and doubtful and all(_may_be_thousands(text, mark) for text in marked.values()):
            raise refuse(
                marked,
                mark,
                f"is ambiguous, as {mark!r} may mark decimals or thousands; save the file with "
                "commas between columns, decimal points and no thousands separators",
            )


def read_table(path: str | Path, *, header_optional: bool = False) -> Table:
    """Read a table with at least one row, or raise an `InputError` that says why not.

    `book.xlsx#name` picks a sheet. With `header_optional`, a first row of numbers is data.
    """
    path, sheet = Path(path), None
    if named := re.fullmatch(r"(.*\.xlsx)#(.+)", path.name, re.IGNORECASE):
        path, sheet = path.with_name(named[1]), named[2]
    suffix = path.suffix.lower()
    try:
        if not path.is_file():
            raise InputError(f"{path} is not a file; check the path")
        if suffix in _OTHER_FORMATS:
            raise InputError(f"{path}: cannot read {suffix} files; save it as CSV, .xlsx or .npz")
        check_bytes(path, path.stat().st_size)
        if suffix == ".npz":
            return _from_arrays(path, read_arrays(path))
        if suffix == ".xlsx":
            return Table(path, *read_cells(path, sheet_rows(path, sheet), header_optional), None)
        layout, delimiter = read_delimited(path, header_optional)
        return Table(path, *layout, delimiter)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error


def _from_arrays(path: Path, arrays: dict[str, NDArray[Any]]) -> Table:
    names: list[str] = []
    columns: list[str | NDArray[Any]] = []
    rows = 0
    for name, array in arrays.items():
        if array.ndim not in (1, 2) or array.dtype.kind not in "biufU" or not array.size:
            raise InputError(
                f"{path}: array {name!r} is {array.dtype} of shape {array.shape}; save only "
                "non-empty 1-D or 2-D arrays of real numbers or str"
            )
        if names and len(array) != rows:
            raise InputError(
                f"{path}: array {name!r} has {len(array)} rows, but {names[0]!r} has {rows}; "
                "save only arrays with one row for each sample"
            )
        rows = len(array)
        block = array.reshape(rows, -1).T
        check_size(path, rows, len(names) + len(block))
        names += [name] if len(block) == 1 else [f"{name}_{i}" for i in range(len(block))]
        if array.dtype.kind == "U":
            columns += [CELL_END.join(c.replace(CELL_END, "") for c in cells) for cells in block]
        else:
            columns += list(block)
    if not names:
        raise InputError(f"{path} holds no arrays")
    return Table(path, tuple(names), columns, range(1, rows + 1), None)


def _may_be_thousands(text: str, mark: str) -> bool:
    grouped = re.compile(rf"\s*[-+−]?([1-9]\d{{0,2}}[{mark}]\d{{3}})\s*")
    return all(mark not in cell or grouped.fullmatch(cell) for cell in text.split(CELL_END))


def _number_or_nan(cell: str, kind: type[complex] | type[float]) -> complex:
    try:
        return kind(cell)
    except ValueError:
        return math.nan


def _key(name: str) -> str:
    return tidy(name).casefold()


def _quote(cell: str) -> str:
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")
