"""The `sweep:` section of a protocol."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.documents import Document
from hil.errors import InputError
from hil.units import parse_quantity

MAX_POINTS = 100_000
REPEAT = "repeat"
LENGTH = "bench.fiber.length"
AVERAGED = (REPEAT, "seed")  # axes that only give error bars

_RANGE_KEYS = {"from", "to", "points", "step", "spacing"}
_NUMBER = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(.*?)\s*")


class Axis(NamedTuple):
    key: str
    values: list[Any]  # as they would be written in the file
    origin: str

    @property
    def name(self) -> str:
        """Its dimension in the dataset."""
        return self.key.removeprefix("bench.").removeprefix("instruments.").replace(".", "_")

    def coordinate(self) -> tuple[NDArray[Any], str]:
        """Numbers in the unit of the first value, or else the values as text."""
        try:
            unit = _split(self.values[0])[1]
            numbers = np.array([_in_unit(value, unit) for value in self.values])
        except ValueError:
            return np.array(["none" if value is None else str(value) for value in self.values]), ""
        whole = not unit and (numbers == numbers.round()).all() and abs(numbers).max() < 2**53
        return (numbers.astype(np.int64) if whole else numbers), unit

    def is_under(self, prefixes: Collection[str]) -> bool:
        return any(
            f"{self.key}.".startswith(f"{prefix}.") or prefix.startswith(f"{self.key}.")
            for prefix in prefixes
        )


def flatten(document: Document, pinned: Collection[str]) -> Document:
    """Spell each axis as one dotted key, and drop those that an option has given one value."""
    sweep = document.data.get("sweep")
    if not isinstance(sweep, dict):
        return document
    axes, origins = {}, dict(document.origins)
    for path, values in _leaves(sweep, ()):
        if (key := ".".join(path)) not in pinned:
            axes[key], origins["sweep", key] = values, document.origin(("sweep", *path))
    return replace(document, data=document.data | {"sweep": axes or None}, origins=origins)


def _leaves(
    section: dict[str, Any], above: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in section.items():
        if isinstance(value, dict) and not value.keys() & {"from", "to"}:
            yield from _leaves(value, (*above, key))
        else:
            yield (*above, key), value


def read_axes(document: Document) -> list[Axis]:
    axes = []
    for key, written in document.data["sweep"].items():
        try:
            if key.split(".")[0] in ("experiment", "sweep") or key == "bench":
                raise ValueError("this cannot be swept; make a run for each")
            axis = Axis(key, _values(key, written), document.origin(("sweep", key)))
            if len(set(axis.coordinate()[0].tolist())) < len(axis.values):
                raise ValueError("a value comes twice; for error bars, add 'repeat: 5'")
        except ValueError as error:
            raise InputError(document.describe(("sweep", key), str(error))) from None
        axes.append(axis)
    if (count := math.prod(len(axis.values) for axis in axes)) > MAX_POINTS:
        raise document.error("sweep", f"it has {count:,} points, and the limit is {MAX_POINTS:,}")
    return axes


def _values(key: str, written: Any) -> list[Any]:
    if key == REPEAT:
        return list(range(_count(written)))
    if isinstance(written, dict):
        return _range(written)
    if isinstance(written, str) or not isinstance(written, Collection) or not len(written):
        raise ValueError("give a list, or a range like {from: 0 km, to: 5 km, points: 11}")
    return list(written)


def _count(written: Any) -> int:
    number, unit = _split(written)
    if unit or not 1 <= number <= MAX_POINTS or number % 1:
        raise ValueError(f"'{written}' must be a whole number from 1 to {MAX_POINTS:,}")
    return int(number)


def _range(written: dict[str, Any]) -> list[str]:
    if not {"from", "to"} <= written.keys() <= _RANGE_KEYS or {"points", "step"} <= written.keys():
        raise ValueError("a range has from, to, and points or step; and may have 'spacing: log'")
    start, unit = _split(written["from"])
    stop, spacing = _in_unit(written["to"], unit), str(written.get("spacing", "linear")).lower()
    if spacing == "log" and "points" in written and start * stop > 0:
        numbers = np.geomspace(start, stop, _count(written["points"]))
    elif spacing != "linear":
        raise ValueError("spacing is linear, or log with points and two ends of one sign")
    elif "points" in written:
        numbers = np.linspace(start, stop, _count(written["points"]))
    elif unit and "step" not in written:
        raise ValueError("say how many points the range has, or its step")
    else:
        step = _in_unit(written.get("step", 1), "dB" if unit == "dBm" else unit)
        steps = (stop - start) / step if step else -1.0
        if not 0 <= steps < MAX_POINTS:
            raise ValueError(
                f"the step must lead from one end to the other in under {MAX_POINTS:,}"
            )
        numbers = start + step * np.arange(math.floor(steps + 1e-9) + 1)
    numbers[np.abs(numbers) < 1e-12 * abs(stop - start) * (spacing == "linear")] = 0.0
    return [f"{number:.12g} {unit}".strip() for number in numbers]


def _split(written: Any) -> tuple[float, str]:
    match = _NUMBER.fullmatch(str(written).replace("−", "-"))
    if not (match and math.isfinite(float(match[1]))):
        raise ValueError(f"'{written}' is not a number")
    return float(match[1]), match[2]


def _in_unit(written: Any, unit: str) -> float:
    number, own = _split(written)
    if own == unit:
        return number
    if not unit or unit == "dBm":
        raise ValueError(f"write '{written}' in the same unit as the first value")
    return float(
        f"{parse_quantity(written, f'1 {unit}') / parse_quantity(f'1 {unit}', f'1 {unit}'):.14g}"
    )
