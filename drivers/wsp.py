"""The WaveShaper's profile text: a row for each GHz, with attenuation, phase and port."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from hil.profile import Profile

NARROWEST = 10  # rows sent to one port
_SURELY_WIDE = 11  # enough whether a unit counts the rows or the steps between them
_DEEPEST = 40.0  # dB; anything deeper is blocked
_CALIBRATED = 30.0
_READ_BACK_TOLERANCE = 0.06  # dB or rad, for a unit that reports one decimal


class Row(NamedTuple):
    attenuation: float
    phase: float
    port: int


BLOCK = Row(60.0, 0.0, 0)


class Stretch(NamedTuple):
    """Equal rows, from `start` GHz up to but not including `stop`."""

    start: int
    stop: int
    row: Row


def stretches(profile: Profile, band: range) -> list[Stretch]:
    """Cover `band`. A row follows the profile's band that holds its frequency."""
    cuts = [min(max(math.ceil(edge / 1e9), band.start), band.stop) for edge in profile.edges]
    outside = _row(profile.outside, 0.0, 1)
    rows = [outside, *map(_row, profile.attenuation, profile.phase, profile.port), outside]
    pieces = map(Stretch, [band.start, *cuts], [*cuts, band.stop], rows)
    return [piece for piece in pieces if piece.start < piece.stop]


def runs(table: Sequence[Stretch]) -> list[range]:
    """The unbroken runs of rows that go to one port."""
    found: list[range] = []
    previous = 0
    for start, stop, row in table:
        if row.port:
            found.append(range(found.pop().start if row.port == previous else start, stop))
        previous = row.port
    return found


def changed(old: Sequence[Stretch], new: Sequence[Stretch]) -> range:
    """The rows to upload to turn `old` into `new`, cut so as to leave no run too narrow."""
    first, last = new[0].start, new[-1].stop
    start = stop = first
    for before, after in zip(old, new, strict=False):
        if before != after:
            start = min(before.stop, after.stop) if before.row == after.row else after.start
            break
    for before, after in zip(reversed(old), reversed(new), strict=False):
        if before != after:
            stop = max(before.start, after.start) if before.row == after.row else after.stop
            break
    start, stop = sorted((start, stop))
    start, stop = max(start - _SURELY_WIDE, first), min(stop + _SURELY_WIDE, last)
    for run in runs(new):
        if start in run:
            start = max(run.start, min(start, run.stop - _SURELY_WIDE))
        if stop - 1 in run:
            stop = min(run.stop, max(stop, run.start + _SURELY_WIDE))
    return range(start, stop)


def encode(table: Sequence[Stretch], rows: range) -> str:
    first = table[0].start
    labels = _labels(first, table[-1].stop)
    parts = []
    for start, stop, row in table:
        start, stop = max(start, rows.start), min(stop, rows.stop)
        if start < stop:
            tail = f"\t{row.attenuation:.4f}\t{row.phase:.5f}\t{row.port}\n"
            parts.append(tail.join(labels[start - first : stop - first]) + tail)
    return "".join(parts)


def decode(text: str) -> Iterator[tuple[int, Row]]:
    """Each row with its frequency in GHz. Raises ValueError for anything else."""
    for line in filter(str.strip, text.splitlines()):
        frequency, attenuation, phase, port = map(float, line.split())
        if not math.isfinite(frequency * 1e3 + phase + port):
            raise ValueError(line)
        yield round(frequency * 1e3), Row(attenuation, phase, round(port))


def first_difference(table: Sequence[Stretch], text: str) -> int | None:
    """The lowest frequency, in GHz, at which a unit's own listing departs from the table."""
    listed = dict(decode(text))
    for start, stop, row in table:
        for frequency in range(start, stop):
            held = listed.get(frequency, BLOCK)
            if held != row and not _alike(row, _row(*held)):
                return frequency
    return None


def _alike(sent: Row, held: Row) -> bool:
    if sent.attenuation > _CALIBRATED:
        return not held.port or held.attenuation >= _CALIBRATED
    slips = (held.attenuation - sent.attenuation, math.remainder(held.phase - sent.phase, math.tau))
    return held.port == sent.port and all(abs(slip) <= _READ_BACK_TOLERANCE for slip in slips)


def _row(attenuation: float, phase: float, port: int) -> Row:
    # Adding zero turns -0.0, which would be written as a negative number, into 0.0.
    return BLOCK if attenuation > _DEEPEST else Row(attenuation + 0.0, phase % math.tau, port)


@lru_cache(maxsize=8)
def _labels(start: int, stop: int) -> list[str]:
    return [f"{row // 1000}.{row % 1000:03d}" for row in range(start, stop)]
