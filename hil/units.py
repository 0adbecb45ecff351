"""Quantities as people write them (`0.27 W`, `-23 ps^2/km`), read into SI floats and back."""

import math
import re
import unicodedata
from collections import Counter
from functools import lru_cache

LIGHT_SPEED = 299_792_458.0

_PREFIXES = {
    "T": 12, "G": 9, "M": 6, "k": 3, "": 0, "m": -3, "u": -6, "μ": -6, "n": -9, "p": -12, "f": -15,
}  # fmt: skip
_PREFIXED = {"m": ("m", 1), "s": ("s", 1), "Hz": ("s", -1), "W": ("W", 1), "V": ("V", 1)}
# symbol: (size, dimension, that dimension's exponent)
_SYMBOLS: dict[str, tuple[float, str, int]] = {
    prefix + symbol: (float(f"1e{decade}"), *dimension)
    for prefix, decade in _PREFIXES.items()
    for symbol, dimension in _PREFIXED.items()
} | {"min": (60.0, "s", 1), "h": (3600.0, "s", 1), "dB": (1.0, "dB", 1), "%": (0.01, "%", 1)}

_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(.*)", re.DOTALL)
_FACTOR = re.compile(r"([^\W\d]+|%)(?:\^?(-?[1-9]))?")
_MAX_LENGTH = 80


def parse_quantity(text: object, example: str) -> float:
    """Return `text` in SI units, given that it must have the dimension of `example`.

    Decibels stay decibels, a percentage becomes a fraction, and `dBm` is accepted for watts.
    """
    return _parse(str(text), example)


@lru_cache(maxsize=1024)  # a sweep reads the same bench again for each point
def _parse(text: str, example: str) -> float:
    hint = f"write it like '{example}'"
    written = unicodedata.normalize("NFKC", text).replace("−", "-").strip()
    if re.search(r"\d,\d", written):
        raise ValueError(f"'{text}' has a comma; use a decimal point and {hint}")
    match = _QUANTITY.fullmatch(written) if len(written) <= _MAX_LENGTH else None
    if not match:
        raise ValueError(f"'{text}' is not a finite number with a unit; {hint}")
    number, unit = float(match[1]), match[2]
    if not unit:
        raise ValueError(f"'{text}' needs a unit; {hint}")
    try:
        size, dimension = _parse_unit(unit)
    except KeyError:
        raise ValueError(f"unknown unit '{unit}' (letter case matters); {hint}") from None
    if dimension != _parse_unit(example.split(" ", 1)[1])[1]:
        raise ValueError(f"'{unit}' is the wrong kind of unit here; {hint}")
    value = watts(number) if unit == "dBm" else number * size
    if not math.isfinite(value):
        raise ValueError(f"'{text}' is too large; {hint}")
    return value


def _parse_unit(unit: str) -> tuple[float, dict[str, int]]:
    """Size and dimension of a unit. Everything after the first slash divides."""
    size = 1.0
    dimension: Counter[str] = Counter()
    above, _, below = ("W" if unit == "dBm" else unit).replace("**", "^").partition("/")
    above = "" if above.strip() == "1" and below else above
    for side, sign in ((above, 1), (below, -1)):
        for factor in re.findall(r"[^\s()*·/]+", side):
            match = _FACTOR.fullmatch(factor)
            if not match:
                raise KeyError(factor)
            scale, base, order = _SYMBOLS[match[1]]
            exponent = sign * int(match[2] or 1)
            size *= scale**exponent
            dimension[base] += order * exponent
    return size, {base: order for base, order in dimension.items() if order}


def format_quantity(value: float, unit: str, digits: int = 4) -> str:
    """Write an SI value with the prefix that a lab would use."""
    if unit not in _PREFIXED or value == 0 or not math.isfinite(value):
        return f"{value:.{digits}g} {unit}".strip()
    if unit == "m" and 1e-7 < value < 1e-5:
        return f"{value * 1e9:.{digits + 4}g} nm"
    highest = 0 if unit == "s" else 12
    decade = min(max(3 * math.floor(math.log10(abs(value)) / 3), -15), highest)
    prefix = next(prefix for prefix, power in _PREFIXES.items() if power == decade)
    rounded = float(f"{value / 10**decade:.{digits}g}")
    return f"{rounded:.15g} {prefix}{unit}"


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def ratio(decibels: float) -> float:
    """The power ratio that `decibels` stands for; infinite past the range of a float."""
    return math.inf if decibels > 3000 else math.pow(10, decibels / 10)


def decibels(power_ratio: float) -> float:
    return 10 * math.log10(power_ratio) if power_ratio > 0 else -math.inf


def watts(level_dbm: float) -> float:
    return 1e-3 * ratio(level_dbm)


def dbm(power: float) -> float:
    return decibels(power / 1e-3)
