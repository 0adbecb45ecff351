"""CSV files that keep every digit, and in which a spreadsheet finds no formula."""

import re
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter

from hil.reports.files import replacing

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_ROWS_AT_A_TIME = 50_000
# It finds the shortest exact digits several times faster than `str` does.
_FLOATS = TypeAdapter(list[float], config=ConfigDict(ser_json_inf_nan="constants"))


def tidy(array: Any, sizes: Mapping[Any, int]) -> NDArray[Any]:
    """A DataArray as a column of a table that has a row for each place on these dimensions."""
    return np.ravel(array.variable.set_dims(sizes).values)


def inert(text: str) -> str:
    """Text that would start a formula gets the apostrophe with which spreadsheets mark text."""
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def write_csv(columns: Mapping[str, Any], path: Path) -> None:
    """A complex column becomes two, and NaN an empty cell."""
    table: dict[str, NDArray[Any]] = {}
    for name, column in columns.items():
        values = np.asarray(column).ravel()
        if values.dtype.kind == "c":
            table |= {f"Re {name}": values.real, f"Im {name}": values.imag}
        else:
            table[name] = values
    if len(lengths := {len(values) for values in table.values()}) > 1:
        raise ValueError(f"the columns {list(table)} differ in length")
    texts = (values.tolist() for values in table.values() if values.dtype.kind in "OUT")
    # Excel reads UTF-8 only after a byte-order mark, which some other programs trip over.
    is_ascii = all(str(cell).isascii() for cell in {*table, *chain.from_iterable(texts)})
    encoding = "utf-8" if is_ascii else "utf-8-sig"
    with replacing(path) as draft, draft.open("w", encoding=encoding, newline="") as file:
        file.write(",".join(map(_cell, table)) + "\r\n")
        for start in range(0, max(lengths, default=0), _ROWS_AT_A_TIME):
            part = [_cells(values[start : start + _ROWS_AT_A_TIME]) for values in table.values()]
            file.writelines((",".join(row) or '""') + "\r\n" for row in zip(*part, strict=True))


def _cells(values: NDArray[Any]) -> list[str]:
    if values.dtype.kind == "O":
        return list(map(_cell, values))
    if values.dtype.kind == "f":
        text = _FLOATS.dump_json(values.tolist()).decode()[1:-1]
        return text.replace("NaN", "").replace("Infinity", "inf").split(",")
    # Labels and indices repeat, so each is spelled once.
    distinct, places = np.unique(values, return_inverse=True)
    texts = np.array(list(map(_cell, distinct.tolist())), dtype=object)
    cells: list[str] = texts[places].tolist()
    return cells


def _cell(value: object) -> str:
    if isinstance(value, float):
        return str(value) if value == value else ""
    text = "" if value is None else inert(str(value))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def file_stem(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)
