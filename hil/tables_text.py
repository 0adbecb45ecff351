"""The layout of a table in text cells, for `hil.tables`: its delimiter, header and rows."""

import csv
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from hil.errors import InputError

MAX_ROWS = 5_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 50_000_000
MAX_LINE_LENGTH = 1_000_000

CELL_END = "\0"  # never part of a cell: a file that holds it is refused as binary

_DELIMITERS = "\t;,| "  # in order of preference
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 2 * MAX_LINE_LENGTH
_CHUNK_CELLS = 10_000
_REAL = r"(\d+([.,]\d+)*\.?|[.,]\d+)([eE][-+]?\d+)?"
_NUMBER = re.compile(rf"\s*\(?[-+−]?{_REAL}([ijIJ]|\s?[-+−]-?\s?{_REAL}[ijIJ])?\)?\s*")
_NOT_FINITE = re.compile(r".*(nan|inf)[ij)]*|(nan|inf|-inf)[-+].*|", re.IGNORECASE)
_SAVE_AS_UTF8 = "is not UTF-8 text; save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')"

Record = tuple[int, list[str]]  # first line, cells
# The names, each column's cells joined by CELL_END, and the rows' lines.
Layout = tuple[tuple[str, ...], list[str], Sequence[int]]


def tidy(cell: str) -> str:
    """Remove differences that the eye cannot see: spacing, and how accents are composed."""
    return unicodedata.normalize("NFC", " ".join(cell.split()))


def check_size(path: Path, rows: int, columns: int) -> None:
    for size, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if size > limit:
            raise InputError(f"{path} is over the limit of {limit:,} {unit}; use a smaller table")


def read_delimited(path: Path, header_optional: bool) -> tuple[Layout, str]:
    """The table and its delimiter."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            lines = _lines(path, stream)
            head = _head(lines)
            samples = {mark: _sample(path, head, mark) for mark in _DELIMITERS}
            # A wrong delimiter leaves numbers glued to their neighbours.
            delimiter = max(samples, key=lambda mark: _count_numbers(samples[mark]))
            records = _records(path, chain(head, lines), delimiter)
            if not samples[delimiter]:
                next(records, None)  # raises the cause, if it was bad quoting
                raise InputError(f"{path} is empty")
            header = _header(path, samples[delimiter], delimiter, header_optional)
            # Counting lines refuses a huge table before the slow work of parsing it.
            check_size(path, _count_lines(path) - header[0], len(header[1]))
            return _layout(path, header, records), delimiter
    except UnicodeDecodeError as error:
        raise InputError(f"{path} {_SAVE_AS_UTF8}") from error


def read_cells(path: Path, records: Iterator[Record], header_optional: bool) -> Layout:
    """The table in rows that are already split into cells."""
    head = list(islice(records, _SAMPLE_LINES))
    if not head:
        raise InputError(f"{path} is empty")
    header = _header(path, list(map(_trimmed, head)), "", header_optional)
    return _layout(path, header, chain(head, records))


def _layout(path: Path, header: Record, records: Iterator[Record]) -> Layout:
    header_line, names = header
    body = (record for record in records if record[0] > header_line)
    columns, lines = _columns(path, body, header_line, len(names))
    # A spreadsheet saves the empty columns beside a table too.
    kept = [i for i, name in enumerate(names) if name or columns[i].strip(CELL_END + " ")]
    return tuple(names[i] or f"column {i + 1}" for i in kept), [columns[i] for i in kept], lines


def _count_lines(path: Path) -> int:
    with path.open("rb") as stream:
        return sum(block.count(b"\n") for block in iter(lambda: stream.read(1 << 20), b""))


def _lines(path: Path, stream: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_LENGTH + 1), ""), 1):
        if CELL_END in line:
            raise InputError(f"{path} {_SAVE_AS_UTF8}")
        if len(line) > MAX_LINE_LENGTH:
            raise InputError(
                f"{path}, line {number}: over the limit of {MAX_LINE_LENGTH:,} characters; "
                "put each row on a line of its own"
            )
        yield line


def _head(lines: Iterator[str]) -> list[str]:
    head, filled, characters = [], 0, 0
    for line in lines:
        head.append(line)
        filled += bool(line.strip(_DELIMITERS + "\r\n"))
        characters += len(line)
        if filled >= _SAMPLE_LINES or characters >= _SAMPLE_CHARACTERS:
            break
    return head


def _records(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """The rows that are not empty."""
    if delimiter == " ":
        lines = (line.strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: cannot split the row into cells ({error}); close each quote "
            "right before a separator, and double any quote inside a cell"
        ) from error


def _sample(path: Path, head: list[str], delimiter: str) -> list[Record]:
    """The first rows as this delimiter splits them."""
    sample = []
    with suppress(InputError):  # the wrong delimiter, or a fault that the full pass will report
        for record in _records(path, head, delimiter):
            sample.append(_trimmed(record))
    return sample


def _trimmed(record: Record) -> Record:
    cells = [tidy(cell) for cell in record[1]]
    while not cells[-1]:
        cells.pop()
    return record[0], cells


def _count_numbers(records: Iterable[Record]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for _, cells in records for cell in cells)


def _header(path: Path, sample: list[Record], delimiter: str, optional: bool) -> Record:
    """Find the row of names: the first that is as wide as the data. Rows above it are titles."""
    numeric = [record for record in sample if _count_numbers([record])] or sample
    widths = Counter(len(cells) for _, cells in numeric)
    width = max(widths, key=lambda width: (widths[width], width))
    wide = [record for record in sample if len(record[1]) >= width]
    # A title can hold more separators than the table does.
    if len(wide) > 1 and len(wide[0][1]) > len(wide[1][1]) and not _count_numbers(wide[1:2]):
        del wide[0]
    (line, names), *below = wide
    # numpy.savetxt starts its header with "# ", which is a cell of its own between spaces.
    if names[0] == "#" and len(names) > width and delimiter == " ":
        del names[0]
    names[0] = names[0].removeprefix("# ")
    words = {i: name for i, name in enumerate(names[:width]) if not _NUMBER.fullmatch(name)}
    if optional and len(words) < width and all(map(_NOT_FINITE.fullmatch, words.values())):
        return line - 1, [""] * width
    recurs = any(cells[i] == word for _, cells in below for i, word in words.items())
    if len(words) < width and (recurs or not words):
        if above := [record for record in sample if record[0] < line]:
            raise InputError(
                f"{path}, line {line}: the row starting with {names[0][:60]!r} has {width} cells, "
                f"but line {above[-1][0]} names {len(above[-1][1])} column(s); name every column, "
                "and quote any cell that holds the separator, such as a decimal comma"
            )
        raise InputError(
            f"{path}, line {line}: found {width} values, starting with {names[0][:60]!r}, where "
            f"column names should be; put a row of {width} names above the data"
        )
    return line, names


def _columns(
    path: Path, records: Iterator[Record], header_line: int, width: int
) -> tuple[list[str], Sequence[int]]:
    pieces: list[list[str]] = [[] for _ in range(width)]
    lines = array("q")
    while chunk := list(islice(records, max(_CHUNK_CELLS // width, 50))):
        for line, cells in chunk:
            if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
                expected = f"line {header_line} names" if header_line else "the table has"
                raise InputError(
                    f"{path}, line {line}: the row starting with {cells[0][:60]!r} has "
                    f"{len(cells)} cell(s), but {expected} {width} column(s); give "
                    "it one cell for each, quoting any that holds the separator, or delete it"
                )
            lines.append(line)
        check_size(path, len(lines), width)
        transposed = zip(*(cells for _, cells in chunk), strict=False)
        for piece, column in zip(pieces, transposed, strict=False):
            piece.append(CELL_END.join(column))
    if not lines:
        raise InputError(f"{path} has no rows below the column names on line {header_line}")
    return [CELL_END.join(pieces.pop(0)) for _ in range(width)], lines
