"""A Keysight InfiniiVision X-Series scope, whatever is plugged into it."""

import itertools
import math
import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.schema import Section

from ..shots import Floats
from . import scpi_syntax as syntax
from .emulator import Config, Label
from .knobs import Knob, KnobEmulator, selector, toggle
from .scpi import command
from .scpi_syntax import ScpiError

# The top rate and the depth of a pair of channels, which share them.
_SERIES = {"1": (2e9, 1e6), "2": (2e9, 1e5), "3A": (4e9, 2e6), "3": (5e9, 4e6), "4": (5e9, 4e6)}
_MEASUREMENT_RECORD = 62_500
_RUNNING, _ALWAYS_SET = 1 << 3, 1 << 12
_SLOW = 0.03  # seconds, for a unit that takes its time
_TIME_ROUNDING = 1e-9
_CHANNELS = [f"CHANnel{number}" for number in range(1, 5)]
_nine_digits = partial(syntax.exponential, exponent_digits=2)


def _dial(notation: str, default: float, suffixes: syntax.Suffixes, decimals: int) -> Knob:
    show = partial(syntax.exponential, decimals=decimals, exponent_digits=2)
    return Knob(notation, default, partial(syntax.number, suffixes=suffixes), show)


def _three_digits(value: float) -> float:
    return float(f"{value:.3g}")


class ScopeConfig(Config):
    model: Label | None = None  # instead of the one that the driver's options name
    converter: Literal["screen", "wider"] = "screen"
    clip_codes: Literal["word", "byte"] = "word"
    armed_event: Literal["once", "repeated"] = "once"
    forcing_is_an_event: bool = False
    edge_holes: bool = False
    slow: bool = False


class _Unit(Section):
    model: str = "DSOX3024T"


class Grid(NamedTuple):
    start: float  # seconds from the trigger
    interval: float
    points: int


@dataclass
class Acquisition:
    panel: dict[tuple[str, int], Any]  # as it was when armed
    armed_at: float
    triggered_at: float | None = None
    signal: Any = None  # whatever the inputs saw
    jitter: float = 0.0  # where the trigger fell between two samples
    announced: bool = False  # as armed
    volts: tuple[Grid, Floats] | None = None

    @property
    def left(self) -> float:
        divisions = {"LEFT": 1, "CENT": 5, "RIGH": 9}[self.panel["reference", 1]]
        return float(self.panel["position", 1] - self.panel["window", 1] * divisions / 10)


class ScopeEmulator(KnobEmulator):
    config_type = ScopeConfig
    signed = True
    knobs: ClassVar[Mapping[str, Knob]] = {
        "shown": toggle(":CHANnel#:DISPlay"),
        "probe": _dial(":CHANnel#:PROBe", 10.0, syntax.BARE, 1),
        "coupling": selector(":CHANnel#:COUPling", "DC", "AC"),
        "impedance": selector(":CHANnel#:IMPedance", "ONEMeg", "FIFTy"),
        "inverted": toggle(":CHANnel#:INVert"),
        "band_limit": toggle(":CHANnel#:BWLimit"),
        "span": _dial(":CHANnel#:RANGe", 40.0, syntax.VOLTS, 2),
        "offset": _dial(":CHANnel#:OFFSet", 0.0, syntax.VOLTS, 5),
        "time_mode": selector(":TIMebase:MODE", "MAIN", "WINDow", "XY", "ROLL"),
        "reference": selector(":TIMebase:REFerence", "CENTer", "LEFT", "RIGHt"),
        "window": _dial(":TIMebase[:MAIN]:RANGe", 1e-3, syntax.SECONDS, 2),
        "position": _dial(":TIMebase:POSition", 0.0, syntax.SECONDS, 12),
        "mode": selector(":ACQuire:MODE", "RTIMe", "SEGMented"),
        "type": selector(":ACQuire:TYPE", "NORMal", "PEAK", "AVERage", "HRESolution"),
        "sweep": selector(":TRIGger:SWEep", "AUTO", "NORMal"),
        "trigger": selector(":TRIGger:MODE", "EDGE", "GLITch", "PATTern", "TV"),
        "trigger_source": selector(":TRIGger[:EDGE]:SOURce", *_CHANNELS, "EXTernal", "LINE"),
        "slope": selector(":TRIGger[:EDGE]:SLOPe", "POSitive", "NEGative", "EITHer"),
        "level": _dial(":TRIGger[:EDGE]:LEVel", 0.0, syntax.VOLTS, 5),
        "trigger_probe": _dial(":EXTernal:PROBe", 1.0, syntax.BARE, 3),
        "source": selector(":WAVeform:SOURce", *_CHANNELS),
        "format": selector(":WAVeform:FORMat", "BYTE", "WORD", "ASCii"),
        "byte_order": selector(":WAVeform:BYTeorder", "MSBFirst", "LSBFirst"),
        "unsigned": toggle(":WAVeform:UNSigned", True),
        "record": selector(":WAVeform:POINts:MODE", "NORMal", "MAXimum", "RAW"),
    }

    @abstractmethod
    def capture(self, acquisition: Acquisition, forced: bool) -> None:
        """Set its `triggered_at` and `signal`, if it has been triggered."""

    @abstractmethod
    def inputs(self, acquisition: Acquisition, grid: Grid) -> Floats:
        """(channel, point) volts at the connectors, for at least the channels in use."""

    @abstractmethod
    def bits(self, acquisition: Acquisition) -> int: ...

    def configure(self) -> None:
        model = re.sub("[ -]", "", self.config.model or self.driver_options(_Unit).model).upper()
        if not re.fullmatch(r"[DM]SOX[1-4]\d\d[24][AGT]", model):
            raise self.misconfigured("emulator.model", "give an X-Series model, like DSOX3024T")
        self.model, self.channel_count = model, int(model[7])
        self._top_rate, self.depth = _SERIES.get(model[4] + model[8], _SERIES[model[4]])
        self._count = itertools.count(1)

    def identity(self) -> str:
        model, firmware = f"{self.model[:3]}-X {self.model[4:]}", self.config.firmware
        return (
            f"KEYSIGHT TECHNOLOGIES,{model},{self.config.serial},{firmware or '07.30.2019051434'}"
        )

    def preset(self) -> None:
        super().preset()
        self.panel["shown", 1] = True
        self.acquisition: Acquisition | None = None
        self._finished: Acquisition | None = None
        self._running, self._wanted_points = True, 1000.0
        self._events: set[str] = set()

    def power_on(self) -> None:
        super().power_on()
        self.panel |= {("shown", 2): True, ("coupling", 1): "AC", ("inverted", 2): True}
        self._events = {"armed", "triggered"}

    def execute(self, header: str, parameters: list[str]) -> object:
        self._catch_up()
        return super().execute(header, parameters)

    def turn(self, name: str, channel: int, value: Any) -> None:
        """Numbers out of range become the nearest legal ones, without complaint."""
        panel = self.panel
        if name == "impedance" and value == "FIFT" and self.model[4] in "12":
            raise ScpiError(-224)
        if name == "source":
            panel["shown", self.channel(int(value[-1]))] = True
        elif name == "probe":
            for level in ("span", "offset"):
                panel[level, channel] *= syntax.within(value, 0.1, 1e4) / panel["probe", channel]
        elif name == "trigger_probe":
            syntax.within(value, 0.1, 1e4)
        elif name == "window":
            value = _three_digits(min(max(value, 2e-8), 500.0))
        panel[name, channel] = value
        probe = panel["probe", channel]
        span = _three_digits(min(max(panel["span", channel], 8e-3 * probe), 40.0 * probe))
        reach = probe * (2.0 if span <= 1.6 * probe else 50.0)
        panel["span", channel] = span
        panel["offset", channel] = min(max(panel["offset", channel], -reach), reach)

    @command(":RUN")
    def run(self) -> None:
        self._running, self.acquisition, self._finished = True, None, None
        self._events.add("armed")

    @command(":STOP")
    def stop(self) -> None:
        """The last whole record stays."""
        self._running, self.acquisition = False, None

    @command(":SINGle")
    def single(self) -> None:
        self._running = True
        self.acquisition = Acquisition(dict(self.panel), self.clock.now())
        self.acquisition.armed_at += max(-self.acquisition.left, 0.0) + _SLOW * self.config.slow
        self.acquisition.jitter = next(self._count) * 0.618034 % 1

    @command(":TRIGger:FORCe")
    def force(self) -> None:
        self._catch_up(forced=True)

    @command(":AER?")
    def was_armed(self) -> str:
        return self._read_event("armed")

    @command(":TER?")
    def was_triggered(self) -> str:
        return self._read_event("triggered")

    @command(":OPERegister:CONDition?")
    def condition(self) -> str:
        return self.integer(_ALWAYS_SET | _RUNNING * self._running)

    @command(":WAVeform:POINts")
    def set_points(self, word: str) -> None:
        if word in ("MAX", "MAXIMUM"):
            self._wanted_points, self.panel["record", 1] = math.inf, "MAX"
        else:
            self._wanted_points = syntax.within(syntax.number(word), 100, self.depth)

    @command(":WAVeform:POINts?")
    def points(self) -> str:
        return self.integer(self._grid(self._finished).points if self._finished else 0)

    @command(":WAVeform:PREamble?")
    def preamble(self) -> str:
        record, encoding = self._record(), self.panel["format", 1]
        grid, levels = self._grid(record), 256 if encoding == "BYTE" else 65536
        kind = ("NORM", "PEAK", "AVER", "HRES").index(record.panel["type", 1])
        fields = (
            *map(self.integer, ({"BYTE": 0, "WORD": 1, "ASC": 4}[encoding], kind, grid.points, 1)),
            *(_nine_digits(grid.interval), _nine_digits(grid.start), self.integer(0)),
            _nine_digits(self._full_scale(record) / levels),
            _nine_digits(record.panel["offset", self._source]),
            self.integer(levels // 2 * self.panel["unsigned", 1]),
        )
        return ",".join(fields)

    @command(":WAVeform:DATA?")
    def data(self) -> bytes:
        record, encoding = self._record(), self.panel["format", 1]
        words = self._words(record)
        if encoding == "ASC":
            volts = (words / 65536 - 0.5) * self._full_scale(record)
            volts += record.panel["offset", self._source]
            return syntax.block(",".join(map("{: .6e}".format, volts.tolist())).encode(), 8)
        if encoding == "BYTE":
            codes = np.maximum(words >> 8, words > 0).astype(np.uint8)
            return syntax.block((codes ^ (0 if self.panel["unsigned", 1] else 0x80)).tobytes(), 8)
        order = "<u2" if self.panel["byte_order", 1] == "LSBF" else ">u2"
        words ^= 0 if self.panel["unsigned", 1] else 0x8000
        return syntax.block(words.astype(order).tobytes(), 8)

    @property
    def _source(self) -> int:
        return int(self.panel["source", 1][-1])

    def _read_event(self, event: str) -> str:
        happened = event in self._events
        self._events.discard(event)
        return self.integer(happened)

    def _catch_up(self, forced: bool = False) -> None:
        acquisition, now = self.acquisition, self.clock.now() + _TIME_ROUNDING
        if acquisition is None or now < acquisition.armed_at:
            return
        if acquisition.triggered_at is None:
            self.capture(acquisition, forced)
            if acquisition.triggered_at is not None and (
                self.config.forcing_is_an_event or not forced
            ):
                self._events.add("triggered")
            if not acquisition.announced or self.config.armed_event == "repeated":
                self._events.add("armed")
            acquisition.announced = True
        after = max(acquisition.left + acquisition.panel["window", 1], 0) + _SLOW * self.config.slow
        if acquisition.triggered_at is not None and now >= acquisition.triggered_at + after:
            self._running, self.acquisition, self._finished = False, None, acquisition

    def _record(self) -> Acquisition:
        if self._finished is None or not self._finished.panel["shown", self._source]:
            raise ScpiError(-230)
        return self._finished

    def _grid(self, record: Acquisition) -> Grid:
        """It samples as fast as its memory allows, and sends every nth point of that."""
        panel, window = record.panel, record.panel["window", 1]
        shown = [panel["shown", number] for number in range(1, self.channel_count + 1)]
        sharing = max(sum(shown[:2]), sum(shown[2:]), 1)
        dividers = (m * 10**e for e in itertools.count() for m in (1, 2, 4, 5))
        intervals = (sharing * divider / self._top_rate for divider in dividers)
        interval = next(step for step in intervals if window / step <= self.depth / sharing)
        acquired = max(int(window / interval), 1)
        most = self._wanted_points
        if self.panel["record", 1] == "NORM":
            most = min(most, _MEASUREMENT_RECORD)
        every = max(math.ceil(acquired / most), 1)
        return Grid(record.left + record.jitter * interval, interval * every, acquired // every)

    def _full_scale(self, record: Acquisition) -> float:
        wider = self.config.converter == "wider"
        return float(record.panel["span", self._source] * (1.28 if wider else 1.0))

    def _words(self, record: Acquisition) -> NDArray[np.uint16]:
        """Left-justified and unsigned."""
        grid, channel, bits = self._grid(record), self._source, min(self.bits(record), 16)
        own = {name: record.panel[name, channel] for name in self.knobs}
        if record.volts is None or record.volts[0] != grid:
            record.volts = grid, self.inputs(record, grid)
        inputs = record.volts[1]
        volts = inputs[channel - 1] if channel <= len(inputs) else np.zeros(grid.points)
        if own["coupling"] == "AC":
            volts = volts - volts.mean()
        volts = volts * (-own["probe"] if own["inverted"] else own["probe"])
        codes = np.rint((volts - own["offset"]) * (2**bits / self._full_scale(record)))
        words = codes * 2 ** (16 - bits) + 0x8000
        lowest, highest = (1, 0xFFFF) if self.config.clip_codes == "word" else (0x100, 0xFF00)
        sent: NDArray[np.uint16] = np.clip(words, lowest, highest).astype(np.uint16)
        if self.config.edge_holes:
            sent[[0, -1]] = 0
        return sent
