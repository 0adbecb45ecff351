"""Keysight 33500B and 33600A waveform generators. Only bursts of an arbitrary waveform play."""

import math
import re
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from hil.roles import NOW
from hil.samples import Samples
from hil.schema import Section

from ..shots import Floats
from . import scpi_syntax as syntax
from .emulator import Config, Label, Session
from .knobs import Knob, KnobEmulator, selector, toggle
from .scpi import command
from .scpi_syntax import ScpiError

_TOP_RATES = {"3351": 160e6, "3352": 250e6, "3361": 660e6, "3362": 1e9}
_UNFILTERED_RATE = 62.5e6
_MEMORY, _LONGEST_LIST = 1 << 20, 65_536
_LONGEST_SHOT = 1 << 22  # of the twin; further cycles and longer delays are cut
_FULL_SCALE = 32767
_SOURCE_OHMS, _OPEN_CIRCUIT_PEAK = 50.0, 10.0
_BUILT_IN = "INT:\\BUILTIN\\EXP_RISE.ARB"
_BLOCK = re.compile(rb",[ ]*#([1-9])")


def _dial(notation: str, default: float, low: float, high: float, suffixes: Any = None) -> Knob:
    parse = partial(syntax.bounded, low=low, high=high, suffixes=suffixes or syntax.BARE)
    return Knob(
        notation, default, parse, partial(syntax.exponential, decimals=15, exponent_digits=2)
    )


def _load(word: str) -> float:
    return 9.9e37 if word in ("INF", "INFINITY") else syntax.bounded(word, 1, 1e4)


def _divider(ohms: float) -> float:
    return ohms / (ohms + _SOURCE_OHMS)


class Keysight33500Config(Config):
    model: Label | None = None  # instead of the one that the driver's options name
    amplitude_spans: Literal["dac", "data"] = "dac"
    rests_at: Literal["first", "last"] = "first"
    clearing_ends_burst: bool = False
    conflicts: Literal["adjusted", "refused"] = "adjusted"


class _Wiring(Section):
    model: str = "33522B"
    load: Any = "high"


class Keysight33500Emulator(KnobEmulator):
    config_type = Keysight33500Config
    queue_length = 20
    signed = True
    max_request = 4 * _MEMORY + 1024
    knobs: ClassVar[Mapping[str, Knob]] = {
        "shape": selector(
            "[:SOURce#]:FUNCtion", "SINusoid", "SQUare", "RAMP", "PULSe", "NOISe", "ARB", "DC"
        ),
        "arb": Knob(
            "[:SOURce#]:FUNCtion:ARBitrary",
            _BUILT_IN,
            lambda word: word.strip("\"'"),
            '"{}"'.format,
        ),
        "rate": _dial("[:SOURce#]:FUNCtion:ARBitrary:SRATe", 40e3, 1e-6, 1e9),
        "filter": selector("[:SOURce#]:FUNCtion:ARBitrary:FILTer", "STEP", "NORMal", "OFF"),
        "advance": selector("[:SOURce#]:FUNCtion:ARBitrary:ADVance", "SRATe", "TRIGger"),
        "amplitude": _dial("[:SOURce#]:VOLTage", 0.1, 1e-3, 20, syntax.VOLTS),
        "offset": _dial("[:SOURce#]:VOLTage:OFFSet", 0.0, -10, 10, syntax.VOLTS),
        "unit": selector("[:SOURce#]:VOLTage:UNIT", "VPP", "VRMS"),
        "burst": toggle("[:SOURce#]:BURSt:STATe"),
        "burst_mode": selector("[:SOURce#]:BURSt:MODE", "TRIGgered", "GATed"),
        "cycles": _dial("[:SOURce#]:BURSt:NCYCles", 1, 1, 1e8),
        "phase": _dial("[:SOURce#]:BURSt:PHASe", 0.0, -360, 360),
        "source": selector(":TRIGger#:SOURce", "IMMediate", "EXTernal", "TIMer", "BUS"),
        "delay": _dial(":TRIGger#:DELay", 0.0, 0, 1000, syntax.SECONDS),
        "output": toggle(":OUTPut#[:STATe]"),
        "load": _dial(":OUTPut#:LOAD", 50.0, 1, 1e4)._replace(parse=_load),
        "polarity": selector(":OUTPut#:POLarity", "NORMal", "INVerted"),
        "trigger_out": toggle(":OUTPut:TRIGger[:STATe]"),
        "trigger_slope": selector(":OUTPut:TRIGger:SLOPe", "POSitive", "NEGative"),
        "trigger_channel": selector(":OUTPut:TRIGger:SOURce", "CH1", "CH2"),
        "byte_order": selector(":FORMat:BORDer", "NORMal", "SWAPped"),
    }

    def configure(self) -> None:
        wiring = self.driver_options(_Wiring)
        self.model = (self.config.model or wiring.model).upper()
        if not re.fullmatch(r"335[12][12]B|336[12][12]A", self.model):
            raise self.misconfigured("emulator.model", "give one with arbs, like 33522B or 33622A")
        self.channel_count = int(self.model[4])
        self._true_divider = _divider(50.0) if str(wiring.load).startswith("50") else 1.0
        self._payload: bytes | None = None

    def identity(self) -> str:
        firmware = self.config.firmware or "5.00-1.19-2.00-58-00"
        return f"Agilent Technologies,{self.model},{self.config.serial},{firmware}"

    def preset(self) -> None:
        super().preset()
        self.memory: dict[int, dict[str, NDArray[np.int16]]] = {}
        self._playing_until = -math.inf
        for channel in range(1, self.channel_count + 1):
            self.clear_memory(channel)
        self.tell_twin("sample_rate", self.panel["rate", 1])

    def power_on(self) -> None:
        super().power_on()
        last = self.channel_count
        self.panel |= {("polarity", last): "INV", ("delay", last): 1e-6, ("cycles", 1): 2}

    def take_request(self, received: bytearray) -> bytes | None:
        """A block's payload may hold the terminator."""
        end = received.find(self.terminator)
        if end >= 0 and (block := self._find_block(received, end)):
            end = received.find(self.terminator, block[2])
        if end < 0:
            return None
        request = bytes(received[:end])
        del received[: end + 1]
        return request

    def answer(self, request: bytes, session: Session) -> bytes:
        self._payload = None
        if block := self._find_block(request, len(request)):
            header, start, stop = block
            self._payload, request = request[start:stop], request[:header] + b",#" + request[stop:]
        return super().answer(request, session)

    def turn(self, name: str, channel: int, value: Any) -> None:
        panel = self.panel
        if name == "arb":
            self._stored(channel, value)
        elif name == "rate":
            value = round(syntax.within(value, 1e-6, _TOP_RATES[self.model[:4]]), 6)
        elif name in ("amplitude", "offset"):
            value = float(f"{value:.4g}")
        elif name == "load":  # the output stays as it is, and the levels shown change
            for level in ("amplitude", "offset"):
                panel[level, channel] *= _divider(value) / _divider(panel["load", channel])
        before, panel[name, channel] = panel[name, channel], value
        if adjustment := self._conflict(channel):
            refused = self.config.conflicts == "refused"
            panel |= {(name, channel): before} if refused else adjustment
            self.complain(-221)
        if panel["rate", 1] != self.twin.get("sample_rate"):
            self.clock.sleep(self.part.latency)
            self.tell_twin("sample_rate", panel["rate", 1])
        self.tell_twin("output", any(panel["output", number] for number in self.memory))

    @command("[:SOURce#]:DATA:VOLatile:CLEar")
    def clear_memory(self, number: int | None) -> None:
        channel = self.channel(number)
        rise = _FULL_SCALE * (1 - 2 * np.exp(-np.arange(250) / 40))
        self.memory[channel] = {_BUILT_IN: rise.astype(np.int16)}
        self.panel["arb", channel] = _BUILT_IN
        self._in_step = False
        if self.config.clearing_ends_burst:
            self.panel["burst", channel] = False

    @command("[:SOURce#]:DATA:ARBitrary")
    def store_fractions(self, number: int | None, name: str, *words: str) -> None:
        self._store(self.channel(number), name, self._values(words, "f4") * _FULL_SCALE)

    @command("[:SOURce#]:DATA:ARBitrary:DAC")
    def store_codes(self, number: int | None, name: str, *words: str) -> None:
        self._store(self.channel(number), name, self._values(words, "i2"))

    @command("[:SOURce#]:DATA:ATTRibute:POINts?")
    def count_points(self, number: int | None, name: str | None = None) -> str:
        channel = self.channel(number)
        return self.integer(len(self._stored(channel, name or self.panel["arb", channel])))

    @command("[:SOURce#]:FUNCtion:ARBitrary:SYNChronize")
    def synchronize(self, number: int | None) -> None:
        self.channel(number)
        self._in_step = True

    @command("*TRG")
    def trigger(self) -> None:
        panel = self.panel
        if not any(map(self._awaits_trigger, self.memory)):
            raise ScpiError(-211)
        if self.clock.now() < self._playing_until:
            return
        volts, marked = self._shot(), int(panel["trigger_channel", 1][-1])
        self.tell_twin("waveform", Samples(volts))
        if panel["trigger_out", 1] and marked in self.memory and self._awaits_trigger(marked):
            self.twin.set("fire", NOW)
        self.busy_until = self._playing_until = self.clock.now() + volts.shape[1] / panel["rate", 1]

    def resting_level(self, channel: int) -> float | None:
        """The volts on an output between shots, or None if it is not at rest."""
        if not self.panel["output", channel]:
            return 0.0
        at = 0 if self.config.rests_at == "first" else -1
        return float(self._volts(channel)[at]) if self._awaits_trigger(channel) else None

    def _find_block(self, data: bytes | bytearray, end: int) -> tuple[int, int, int] | None:
        """Where a block's header starts, and where its payload starts and stops."""
        if match := _BLOCK.search(data, 0, end):
            start = match.end() + int(match[1])
            if (digits := data[match.end() : start]).isdigit():
                return match.start(), start, start + int(digits)
        return None

    def _values(self, words: tuple[str, ...], kind: str) -> Floats:
        if words != ("#",):
            if len(words) > _LONGEST_LIST:
                raise ScpiError(-223)
            return np.array([syntax.number(word) for word in words])
        order = "<" if self.panel["byte_order", 1] == "SWAP" else ">"
        if self._payload is None or len(self._payload) % int(kind[1]):
            raise ScpiError(-161)
        with np.errstate(invalid="ignore"):
            return np.frombuffer(self._payload, order + kind).astype(np.float64)

    def _store(self, channel: int, name: str, codes: Floats) -> None:
        stored, name = self.memory[channel], name.strip("\"'")
        if not re.fullmatch(r"[A-Z]\w{0,11}", name):
            raise ScpiError(-224)
        if name in stored:
            raise ScpiError(786)
        if len(codes) + sum(map(len, stored.values())) > _MEMORY:
            raise ScpiError(781)
        fewest = 8 if self.model.endswith("B") else 32
        if len(codes) < fewest or not np.abs(codes).max() <= _FULL_SCALE:
            raise ScpiError(-222)
        stored[name] = np.rint(codes).astype(np.int16)
        self.clock.sleep(self.part.transfer_time(len(codes)) + self.part.latency * (channel == 1))

    def _stored(self, channel: int, name: str) -> NDArray[np.int16]:
        if (codes := self.memory[channel].get(name.strip("\"'"))) is None:
            raise ScpiError(785)
        return codes

    def _conflict(self, channel: int) -> dict[tuple[str, int], float]:
        """The setting that has to give way, if one does, and its new value."""
        own = {name: self.panel[name, channel] for name in self.knobs}
        if own["filter"] == "OFF" and own["rate"] > _UNFILTERED_RATE:
            return {("rate", channel): _UNFILTERED_RATE}
        peak = _OPEN_CIRCUIT_PEAK * _divider(own["load"])
        if abs(own["offset"]) + own["amplitude"] / 2 <= peak * (1 + 2e-4):
            return {}
        amplitude = min(own["amplitude"], 2 * peak)
        offset = math.copysign(peak - amplitude / 2, own["offset"])
        return {("amplitude", channel): amplitude, ("offset", channel): offset}

    def _awaits_trigger(self, channel: int) -> bool:
        needed = {
            "shape": "ARB", "advance": "SRAT", "burst": True, "burst_mode": "TRIG", "source": "BUS",
        }  # fmt: skip
        return all(self.panel[name, channel] == value for name, value in needed.items())

    def _volts(self, channel: int) -> Floats:
        """One cycle, as the bench's load receives it."""
        own = {name: self.panel[name, channel] for name in self.knobs}
        codes = self._stored(channel, own["arb"]).astype(np.float64)
        swing = np.ptp(codes) if self.config.amplitude_spans == "data" else 0.0
        gain = own["amplitude"] / (swing or 2 * _FULL_SCALE)
        gain *= (-1 if own["polarity"] == "INV" else 1) * (8**0.5 if own["unit"] == "VRMS" else 1)
        codes = np.roll(codes, -round(own["phase"] / 360 * len(codes)))
        return np.asarray(
            (codes * gain + own["offset"]) * self._true_divider / _divider(own["load"])
        )

    def _shot(self) -> Floats:
        """The bench's channels at the rate of the first.

        The twin rests at 0 V anyway, so a first and a last point there are left out. The bench's
        `delay` is thus the time from the trigger to the second point.
        """
        panel, rows, rate = self.panel, [], self.panel["rate", 1]
        for channel in range(1, min(self.part.channels, self.channel_count) + 1):
            volts = np.zeros(1)
            if panel["output", channel] and self._awaits_trigger(channel):
                cycle, pace = self._volts(channel), panel["rate", channel] / rate
                count = min(len(cycle) * round(panel["cycles", channel]) / pace, _LONGEST_SHOT)
                late = round(panel["delay", channel] * rate) + (channel > 1 and not self._in_step)
                played = cycle.take((np.arange(round(count)) * pace).astype(np.intp), mode="wrap")
                volts = np.pad(played, (min(late, _LONGEST_SHOT), 0))
            rows.append(volts)
        length = max(3, *map(len, rows))
        shot = np.array([np.pad(row, (0, length - len(row))) for row in rows])
        at_rest = np.abs(shot[:, [0, -1]]).max(axis=0) <= 1e-3 * np.ptp(shot)
        return shot[:, int(at_rest[0]) : length - int(at_rest[1])]
