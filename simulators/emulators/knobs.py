"""SCPI settings that are stored and read back, declared as data."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

from . import scpi_syntax as syntax
from .scpi import ScpiEmulator
from .scpi_syntax import ScpiError


class Knob(NamedTuple):
    notation: str  # a `#` in it is the channel
    default: Any
    parse: Callable[[str], Any]
    show: Callable[[Any], str]


def selector(notation: str, *mnemonics: str) -> Knob:
    """It holds the short form of one of the mnemonics, at first of the first."""
    short = [syntax.short_form(mnemonic) for mnemonic in mnemonics]
    return Knob(notation, short[0], lambda word: short[syntax.choice(word, *mnemonics)], str)


def toggle(notation: str, default: bool = False) -> Knob:
    return Knob(notation, default, syntax.boolean, "{:d}".format)


@lru_cache(maxsize=1024)
def _look_up(kind: type["KnobEmulator"], header: str) -> tuple[str, int] | None:
    for name, knob in kind.knobs.items():
        if match := syntax.header_pattern(knob.notation).fullmatch(header):
            return name, int(next(filter(None, match.groups()), 1))
    return None


class KnobEmulator(ScpiEmulator):
    """`panel[name, channel]` holds each knob. One that all channels share counts as channel 1's."""

    knobs: ClassVar[Mapping[str, Knob]]
    channel_count: int

    def preset(self) -> None:
        self.panel: dict[tuple[str, int], Any] = {
            (name, channel): knob.default
            for name, knob in self.knobs.items()
            for channel in range(1, self.channel_count + 1)
        }

    def execute(self, header: str, parameters: list[str]) -> object:
        kind: Any = type(self)
        if (found := _look_up(kind, header.removesuffix("?"))) is None:
            return super().execute(header, parameters)
        name, channel = found[0], self.channel(found[1])
        if (expected := int(not header.endswith("?"))) != len(parameters):
            raise ScpiError(-109 if len(parameters) < expected else -108)
        if not parameters:
            return self.knobs[name].show(self.panel[name, channel])
        self.turn(name, channel, self.knobs[name].parse(parameters[0]))
        return None

    def turn(self, name: str, channel: int, value: Any) -> None:
        """Take a new value, with whatever follows from it."""
        self.panel[name, channel] = value

    def channel(self, number: int | None) -> int:
        if number is not None and not 1 <= number <= self.channel_count:
            raise ScpiError(-114)
        return number or 1

    def tell_twin(self, setting: str, value: Any) -> None:
        """One of a driver's settings takes many commands, so none of them costs `latency` here."""
        self.twin.set_points[setting] = value
        self.twin.path.change((self.name, setting), value, 0.0)
