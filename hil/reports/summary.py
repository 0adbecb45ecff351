"""An experiment's summary and stored details, as paragraphs and tables."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any

Table = list[list[str]]  # the first row is the heading


def blocks(lines: Sequence[str]) -> Iterator[str | Table]:
    """Indented lines whose cells are aligned for a terminal become a table again."""
    for indented, group in groupby(lines, lambda line: line.startswith("  ")):
        rows = list(group)
        if indented and len(rows) > 1 and len((table := _cells(rows))[0]) > 1:
            yield table
        else:
            yield from filter(None, map(str.strip, rows))


def _cells(rows: list[str]) -> Table:
    width = max(map(len, rows))
    padded = [row.ljust(width) for row in rows]
    ink = "".join(" " if set(column) == {" "} else "x" for column in zip(*padded, strict=True))
    starts = [match.start() for match in re.finditer("(?<=  )x", ink)]
    return [[row[start:end].strip() for start, end in pairwise([*starts, width])] for row in rows]


def flat(data: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted keys, like those that `--set` takes."""
    rows: dict[str, Any] = {}
    for key, value in data.items():
        if isinstance(value, dict):
            rows |= flat(value, f"{prefix}{key}.")
        elif value is not None:
            rows[f"{prefix}{key}"] = value
    return rows


def detail_tables(details: Mapping[str, Any]) -> dict[str, dict[str, list[Any]]]:
    """The columns of each detail that is a list of records, such as a check's findings."""
    tables = {}
    for name, entries in details.items():
        if entries and isinstance(entries, list) and all(isinstance(e, dict) for e in entries):
            rows = [flat(entry) for entry in entries]
            keys = dict.fromkeys([*entries[0], *(key for row in rows for key in row)])
            tables[name] = {
                key: [_cell(row.get(key, "")) for row in rows]
                for key in keys
                if any(key in row for row in rows)
            }
    return tables


def _cell(value: Any) -> Any:
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
