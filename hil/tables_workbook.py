"""The rows of an .xlsx workbook's sheet, for `hil.tables`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hil.archives import opened
from hil.errors import InputError
from hil.tables_text import CELL_END, Record, check_size

_FILLED_CELL = re.compile(rb'\br="([A-Z]+)(\d+)"[^>/]*>')


def sheet_rows(path: Path, sheet: str | None) -> Iterator[Record]:
    """The rows that are not empty, as text. Without a name, the only sheet that is filled."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with opened(path, "save it again as an .xlsx workbook, with no password") as archive:
        for member in archive.namelist():
            if member.startswith("xl/worksheets/"):
                _check_extent(path, archive.read(member))
        with CalamineWorkbook.from_path(path) as book:
            filled = {
                entry.name: content
                for entry in book.sheets_metadata
                if (sheet or entry.visible == SheetVisibleEnum.Visible)
                and (content := book.get_sheet_by_name(entry.name, load_merged_cells=False)).height
            }
        chosen = [name for name in filled if (sheet or name).casefold() == name.casefold()]
        if not filled:
            raise InputError(f"{path} is empty")
        if len(chosen) != 1:
            raise InputError(
                f"{path} has the sheets {', '.join(map(repr, filled))}; name one of them, as in"
                f" '{path.name}#{next(iter(filled))}'"
            )
        rows = filled[chosen[0]].to_python(skip_empty_area=False)
    texts = (list(map(_text, row)) for row in rows)
    return ((number, cells) for number, cells in enumerate(texts, 1) if any(map(str.strip, cells)))


def _check_extent(path: Path, xml: bytes) -> None:
    """The parser allocates the whole rectangle, so one stray cell far out could fill the memory."""
    letters, last = set(), None
    for last in _FILLED_CELL.finditer(xml):
        letters.add(last[1])
    if last:
        widest = max(letters, key=lambda name: (len(name), name))
        columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(widest)))
        check_size(path, int(last[2]), columns)


def _text(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value).replace(CELL_END, "")
