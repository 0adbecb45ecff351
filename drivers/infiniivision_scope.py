"""What both uses of a Keysight InfiniiVision X-Series scope share: arming it and reading it."""

import math
import re
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator

from hil.clock import Clock
from hil.errors import InputError
from hil.roles import Identity
from hil.schema import Section

from .panel import SLOWEST_LINK, Near, Panel, PanelScpi, Termination
from .resampling import Floats

SPANS = (8e-3, 40.0)  # volts across the screen
WINDOWS = (1e-7, 500.0)  # seconds across it
_MODEL = re.compile(r"[DM]SOX([1-4])\d\d([24])([AGT])")
_RUNNING = 1 << 3
_WORDS = 1  # in a preamble
_HOLE, _CLIPPED_LOW, _CLIPPED_HIGH = 0, 0x0100, 0xFF00
_FIRST_POLL, _SLOWEST_POLL = 1e-3, 0.05


class Series(NamedTuple):
    """With both channels of a pair on. One channel alone gets twice the depth."""

    rate: float
    depth: int
    terminates: bool  # whether its inputs can be 50 Ω


# The least that each has been sold with; every record is checked for what it really holds.
_SERIES = {
    "1": Series(1e9, 500_000, False),
    "2": Series(1e9, 50_000, False),
    "3": Series(2e9, 1_000_000, True),
    "3T": Series(2.5e9, 2_000_000, True),
    "3G": Series(2.5e9, 2_000_000, True),
    "4": Series(2.5e9, 2_000_000, True),
}


def _plain(model: object) -> str:
    return re.sub(r"[ -]", "", str(model)).upper()


def _known_model(model: object) -> str:
    if not _MODEL.fullmatch(_plain(model)):
        raise ValueError("give a model of the 1000, 2000, 3000 or 4000 X-Series, like DSOX3024T")
    return _plain(model)


class Options(Section):
    model: Annotated[str, BeforeValidator(_known_model)] = "DSOX3024T"
    impedance: Termination = "high"


class Trace(NamedTuple):
    volts: Floats  # NaN where it is clipped
    start: float  # seconds from the trigger
    interval: float


def settable_window(seconds: float) -> float:
    """The next one up with two digits, which the time base can hold."""
    seconds = max(seconds, WINDOWS[0])
    step = 10.0 ** (math.floor(math.log10(seconds)) - 1)
    return float(f"{math.ceil(seconds / step - 1e-9) * step:.2g}")


class Scope(PanelScpi):
    expected = "Keysight InfiniiVision oscilloscope"
    models = r"[DM]SO-?X ?\d{4}[A-Z]"

    def __init__(self, name: str, part: Any, clock: Clock) -> None:
        super().__init__(name, part, clock)
        model = self.options.model
        family, inputs, letter = _MODEL.findall(model)[0]
        self.series = _SERIES.get(family + letter, _SERIES[family])
        if self.channels[-1] > int(inputs):
            raise InputError(f"{name}: a {model} has only {inputs} channels; set options.model")
        if self.options.impedance == "50" and not self.series.terminates:
            raise InputError(
                f"{name}: a {model} has no 50 ohm input; fit a terminator, and remove"
                " options.impedance"
            )

    @property
    def channels(self) -> range:
        raise NotImplementedError

    def identify(self) -> Identity:
        identity = super().identify()
        if _plain(identity.model) != self.options.model:
            raise self.error(
                f"is a {_plain(identity.model)}, not a {self.options.model}", "set options.model"
            )
        return identity

    def vertical(self, channel: int, span: float, offset: float) -> Panel:
        """The volts at the connector, with nothing done to them."""
        return {
            f":CHAN{channel}:DISP": 1,
            f":CHAN{channel}:PROB": 1,
            f":CHAN{channel}:COUP": "DC",
            f":CHAN{channel}:IMP": "FIFT" if self.options.impedance == "50" else "ONEM",
            f":CHAN{channel}:INV": 0,
            f":CHAN{channel}:BWL": 0,
            f":CHAN{channel}:RANG": Near(span, 0.03 * span),
            f":CHAN{channel}:OFFS": Near(offset, 0.005 * span),
        }

    def horizontal(self, window: float, early: float, kind: str) -> Panel:
        """A record of `window` seconds, which starts `early` seconds before the trigger."""
        return {
            ":TIM:MODE": "MAIN",
            ":TIM:REF": "CENT",
            ":TIM:RANG": Near(window, 0.005 * window),
            ":TIM:POS": Near(window / 2 - early, 0.002 * window),
            ":ACQ:MODE": "RTIM",
            ":ACQ:TYPE": kind,
            ":TRIG:SWE": "NORM",
            ":WAV:FORM": "WORD",
            ":WAV:BYT": "LSBF",
            ":WAV:UNS": 1,
        }

    def arm_for(self, panel: Panel, early: float) -> None:
        link = self.link
        link.memory.pop("armed", None)
        self.command(":STOP")
        self.establish(panel)
        self.wait_until_done()
        self._take_events()  # those of earlier records
        self.command(":SING")
        self.clock.sleep(early)
        if not self._comes_true(lambda: link.ask_number(":AER?") == 1):
            raise link.fault("did not arm", "look at its front panel")
        link.memory |= {"armed": panel, "triggered": False}

    def await_record(self, seconds: float, forced: bool = False) -> bool:
        """Whether a trigger has come since arming. Without one, the scope holds an old record."""
        link = self.link
        if "armed" not in link.memory:
            return False
        if not link.memory["triggered"]:
            self.clock.sleep(seconds)
            if self._comes_true(lambda: not int(link.ask_number(":OPER:COND?")) & _RUNNING):
                link.memory["triggered"] = self._take_events()[1] or forced
        return bool(link.memory["triggered"])

    def read_traces(self, record: str, most: int) -> list[Trace]:
        """Each channel of the `record`, thinned by the scope if it has over `most` points."""
        panel = self.link.memory["armed"]
        self.command(f":WAV:SOUR CHAN{self.channels[0]};:WAV:POIN MAX;:WAV:POIN:MODE {record}")
        if self.link.ask_number(":WAV:POIN?") > most:
            self.command(f":WAV:POIN {most}")
        traces = [self._read_trace(channel, most) for channel in self.channels]
        self.verify(panel)
        if any(self._take_events()):
            raise self.link.fault("was started again while being read", "leave its panel be")
        return traces

    def _read_trace(self, channel: int, most: int) -> Trace:
        link = self.link
        self.command(f":WAV:SOUR CHAN{channel}")
        preamble = link.ask(":WAV:PRE?")
        fields = [link.number(field.strip()) for field in preamble.split(",")]
        if len(fields) != 10 or not np.isfinite(fields).all():
            raise link.nonsense(preamble)
        encoding, _, points, _, interval, start, first, step, origin, zero = fields
        if not (encoding == _WORDS and 0 < points <= 2 * most and interval > 0 and step > 0):
            raise link.nonsense(preamble)
        with link.exchange(2 * points / SLOWEST_LINK):
            link.send(":WAV:DATA?")
            codes = np.frombuffer(link.read_block(2 * int(points)), "<u2")
        volts = (codes - zero) * step + origin
        volts[(codes <= _CLIPPED_LOW) | (codes >= _CLIPPED_HIGH)] = np.nan
        filled = np.flatnonzero(codes != _HOLE)  # the screen's edges may have no data
        if not len(filled) or filled[-1] - filled[0] >= len(filled):
            raise link.fault("its record has holes", "look at its front panel")
        kept = volts[filled[0] : filled[-1] + 1]
        return Trace(kept, start + (int(filled[0]) - first) * interval, interval)

    def _take_events(self) -> list[bool]:
        """Whether it has been armed, and whether triggered, since the last time of asking."""
        reply = self.link.ask(":AER?;:TER?")
        if not re.fullmatch(r"\+?[01];\+?[01]", reply):
            raise self.link.nonsense(reply)
        return [int(event) == 1 for event in reply.split(";")]

    def _comes_true(self, condition: Callable[[], bool]) -> bool:
        """Poll for the bench's `timeout`, counted in pauses so that any clock will do."""
        waited, pause = 0.0, _FIRST_POLL
        while not condition():
            if waited > self.part.timeout:
                return False
            self.clock.sleep(pause)
            waited, pause = waited + pause, min(1.5 * pause, _SLOWEST_POLL)
        return True
