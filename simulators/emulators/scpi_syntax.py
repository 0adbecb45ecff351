"""SCPI's grammar: messages, headers, parameters and reply formats."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import cache

ERRORS = {
    -101: "Invalid character",
    -102: "Syntax error",
    -104: "Data type error",
    -108: "Parameter not allowed",
    -109: "Missing parameter",
    -113: "Undefined header",
    -114: "Header suffix out of range",
    -131: "Invalid suffix",
    -138: "Suffix not allowed",
    -161: "Invalid block data",
    -200: "Execution error",
    -211: "Trigger ignored",
    -221: "Settings conflict",
    -222: "Data out of range",
    -223: "Too much data",
    -224: "Illegal parameter value",
    -230: "Data corrupt or stale",
    -350: "Queue overflow",
    781: "Not enough memory to store new arb waveform",
    785: "Specified arb waveform does not exist",
    786: "Specified arb waveform already exists",
}

# Unit suffixes, each with its power of ten. "" is what a bare number means.
Suffixes = Mapping[str, int]
BARE: Suffixes = {"": 0}
METRES: Suffixes = {"": 0, "M": 0, "MM": -3, "UM": -6, "NM": -9, "PM": -12}
HERTZ: Suffixes = {"": 0, "HZ": 0, "KHZ": 3, "MHZ": 6, "GHZ": 9, "THZ": 12}
SECONDS: Suffixes = {"": 0, "S": 0, "MS": -3, "US": -6, "NS": -9}
WATTS: Suffixes = {"": 0, "W": 0, "MW": -3, "UW": -6, "NW": -9, "PW": -12}
VOLTS: Suffixes = {"": 0, "V": 0, "MV": -3}
DBM: Suffixes = {"": 0, "DBM": 0}

_NUMBER = re.compile(r"([-+]?(?:\d+(?:\.\d*)?|\.\d+))(?:E([-+]?\d{1,5}))?\s*([A-Z]*)")
_COMMAND = re.compile(r"(\*[A-Z]+\??|:?[A-Z]\w*(?::[A-Z]\w*)*\??)(?:\s+(.*))?", re.DOTALL)
_NODE = re.compile(r"(\[?)(:?)([*\w|]+)(#?)\]?")
_NOT_TEXT = re.compile(r"[^ -~\t\r\n]")
_ROUNDING = 1e-12


class ScpiError(Exception):
    def __init__(self, code: int) -> None:
        super().__init__(ERRORS[code])
        self.code = code

    @property
    def ends_message(self) -> bool:
        """After a command error, unlike an execution error, the rest of a message is dropped."""
        return -200 < self.code < 0


def commands(message: str) -> Iterator[tuple[str, list[str]]]:
    """Each command of a message, in upper case, as its header from the root and its parameters."""
    branch = ":"
    *leading, last = message.split(";")
    for text in [*leading, last] if last.strip(" \t\r\n") else leading:
        if _NOT_TEXT.search(text):
            raise ScpiError(-101)
        match = _COMMAND.fullmatch(text.strip().upper())
        if not match:
            raise ScpiError(-102)
        header, parameters = match[1], [word.strip() for word in (match[2] or "").split(",")]
        if match[2] and not all(parameters):
            raise ScpiError(-102)
        if header[0] != "*":
            header = header if header[0] == ":" else branch + header
            branch = header[: header.rindex(":") + 1]
        yield header, parameters if match[2] else []


def short_form(mnemonic: str) -> str:
    return re.sub("[a-z]", "", mnemonic)


@cache
def header_pattern(notation: str) -> re.Pattern[str]:
    """From a manual's notation, such as `[:SOURce#]:FREQuency[:CW|FIXed]?`; `#` is a number."""
    pattern = ""
    for optional, colon, names, numbered in _NODE.findall(notation):
        forms = [form for name in names.split("|") for form in (name.upper(), short_form(name))]
        node = f"{colon}(?:{'|'.join(map(re.escape, forms))})" + r"(\d{1,4})?" * bool(numbered)
        pattern += f"(?:{node})?" if optional else node
    return re.compile(pattern + r"\?" * notation.endswith("?"))


def suffix(word: str) -> str:
    """The unit written after a number."""
    match = _NUMBER.fullmatch(word)
    return match[3] if match else ""


def number(word: str, suffixes: Suffixes = BARE) -> float:
    match = _NUMBER.fullmatch(word)
    if not match:
        raise ScpiError(-104)
    if match[3] not in suffixes:
        raise ScpiError(-131 if len(suffixes) > 1 else -138)
    value = float(f"{match[1]}e{int(match[2] or 0) + suffixes[match[3]]}")
    if not math.isfinite(value):
        raise ScpiError(-222)
    return value


def within(value: float, low: float, high: float) -> float:
    if not low - abs(low) * _ROUNDING <= value <= high + abs(high) * _ROUNDING:
        raise ScpiError(-222)
    return value


def is_limit(word: str) -> bool:
    return word in ("MIN", "MINIMUM", "MAX", "MAXIMUM")


def limit(word: str, low: float, high: float) -> float:
    return (low, high)[choice(word, "MINimum", "MAXimum")]


def bounded(word: str, low: float, high: float, suffixes: Suffixes = BARE) -> float:
    """A number from `low` to `high`, or MIN or MAX."""
    return limit(word, low, high) if is_limit(word) else within(number(word, suffixes), low, high)


def queried(word: str | None, value: float, low: float, high: float) -> float:
    """What a query asks for: the present value, or with MIN or MAX a limit."""
    return value if word is None else limit(word, low, high)


def choice(word: str, *mnemonics: str, first: int | None = None) -> int:
    """The position of a named choice. With `first`, they are also numbered, from there."""
    for index, mnemonic in enumerate(mnemonics):
        position = index + (first or 0)
        numbers = () if first is None else (str(position), f"+{position}")
        if word in (mnemonic.upper(), short_form(mnemonic), *numbers):
            return position
    raise ScpiError(-224)


def boolean(word: str) -> bool:
    return bool(choice(word, "OFF", "ON", first=0))


def exponential(value: float, decimals: int = 8, exponent_digits: int = 3) -> str:
    """Like `+1.55460000E-006`."""
    mantissa, exponent = f"{value:+.{decimals}E}".split("E")
    return f"{mantissa}E{int(exponent):+0{exponent_digits + 1}d}"


def block(payload: bytes, digits: int = 1) -> bytes:
    count = str(len(payload)).zfill(digits)
    return f"#{len(count)}{count}".encode() + payload
