"""CSV files that keep every digit, and in which a spreadsheet finds no formula."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def inert(cell: Any) -> Any:
    """Text that would start a formula gets the apostrophe with which spreadsheets mark text."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


def write_csv(columns: Mapping[str, Any], path: Path) -> None:
    """A complex column becomes two."""
    table: dict[str, Any] = {}
    for name, column in columns.items():
        values = np.asarray(column).ravel()
        if values.dtype.kind == "c":
            table |= {f"Re {name}": values.real, f"Im {name}": values.imag}
        elif values.dtype.kind in "OUT":
            table[inert(name)] = np.array([inert(cell) for cell in values.tolist()], dtype=object)
        else:
            table[inert(name)] = values
    pd.DataFrame(table).to_csv(path, index=False, lineterminator="\r\n")


def file_stem(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)
