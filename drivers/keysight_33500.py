"""Keysight 33500B and 33600A waveform generators, playing one burst for each bus trigger."""

import math
import zlib
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hil.clock import Clock
from hil.errors import InputError, LightLostError
from hil.roles import Action, Identity, WaveformGenerator
from hil.samples import Samples
from hil.schema import Section
from hil.signal_parts import peak_of

from .panel import SLOWEST_LINK, Near, Panel, PanelScpi, Termination

# By a model's first four digits; the fifth is its number of channels.
_TOP_RATE = {"3351": 160e6, "3352": 250e6, "3361": 660e6, "3362": 1e9}
_TOP_UNFILTERED_RATE = 62.5e6
_FEWEST_POINTS, _MOST_SAMPLES = 32, 1_000_000
_PEAK = {"50": 5.0, "high": 10.0}  # volts, by load
_LEAST_AMPLITUDE = 2e-3
_FULL_SCALE = 32767


class Options(Section):
    model: Literal[
        "33511b", "33512b", "33521b", "33522b", "33611a", "33612a", "33621a", "33622a"
    ] = "33522b"
    load: Termination = "high"  # if this is wrong, the voltage is too low and never too high
    interpolation: Literal["auto", "none", "normal", "step"] = "auto"


def encode(volts: NDArray[Any]) -> tuple[NDArray[np.int16], Near, Near]:
    """DAC codes, amplitude and offset.

    The guide leaves open whether the amplitude spans the DAC or the data, so the data fill the DAC.
    """
    low, high = float(volts.min()), float(volts.max())
    swing = max(high - low, _LEAST_AMPLITUDE)
    step = 10.0 ** (math.floor(math.log10(swing)) - 3)  # levels are kept to four digits
    low, high = math.floor(low / step + 1e-6) * step, math.ceil(high / step - 1e-6) * step
    amplitude, offset = max(high - low, _LEAST_AMPLITUDE), (high + low) / 2
    codes = np.rint((volts - offset) * (2 * _FULL_SCALE / amplitude)).astype("<i2")
    return codes, Near(amplitude, step), Near(offset, step)


class Keysight33500(PanelScpi, WaveformGenerator):
    expected = "Keysight 33500B or 33600A"
    models = r"33[56]\d\d[AB]"
    options_type = Options

    def __init__(self, name: str, part: Any, clock: Clock) -> None:
        super().__init__(name, part, clock)
        self._model = self.options.model.upper()
        if part.channels > (most := int(self._model[4])):
            raise InputError(
                f"{name}: a {self._model} has no channel {most + 1}; set options.model"
            )
        self._channels = range(1, part.channels + 1)
        self._rate = 1e6
        self._volts: NDArray[Any] = np.zeros((1, 1))
        self._outputs: Panel = {}  # as they were last switched
        self._paused = False  # whether they are off only because a load was under way
        self._playing_until = -math.inf

    def identify(self) -> Identity:
        identity = super().identify()
        if identity.model.upper() != self._model:
            raise self.error(f"is a {identity.model}, not a {self._model}", "set options.model")
        return identity

    def ranges(self) -> Mapping[str, tuple[float, float]]:
        unfiltered = self.options.interpolation == "none"
        return {
            "sample_rate": (
                1e-6,
                _TOP_UNFILTERED_RATE if unfiltered else _TOP_RATE[self._model[:4]],
            )
        }

    def refusal(self, setting: str, value: Any) -> str | None:
        if setting != "waveform":
            return None
        if reason := self.part.refusal(setting, value):
            return str(reason)
        if (samples := value.array.shape[1]) > _MOST_SAMPLES:
            return f"has {samples:,} samples, and a {self._model} takes {_MOST_SAMPLES:,}"
        if (peak := peak_of(value.array)) > (most := _PEAK[self.options.load]):
            return f"reaches {peak:.3g} V, and a {self._model} gives {most:g} V into this load"
        return None

    def set_sample_rate(self, rate: float) -> None:
        self.require_within("sample_rate", rate, *self.ranges()["sample_rate"])
        self._rate = rate
        self.establish(self._timing())

    def get_sample_rate(self) -> float | None:
        rates = {self.read(f":SOUR{channel}:FUNC:ARB:SRAT?") for channel in self._channels}
        return rates.pop() if len(rates) == 1 else None

    def set_waveform(self, waveform: Samples) -> None:
        self.require_possible("waveform", waveform)
        self._volts = waveform.array
        self._load()

    def set_output(self, on: bool) -> None:
        self._paused = False
        if on:  # or it would send out whatever it was left with
            self.verify(self._loaded())
        self._switch(on)
        self._outputs = {f":OUTP{channel}": int(on) for channel in self._channels}

    def get_output(self) -> bool:
        return any(self.read_flag(f":OUTP{channel}?") for channel in self._channels)

    def set_fire(self, _: Action) -> None:
        self.clock.sleep_until(self._playing_until)
        if differing := self.differences({**self._loaded(), **self._outputs}):
            if differing.keys() <= self._outputs.keys():  # so it has not rebooted
                raise LightLostError(f"the {self.name}'s output was switched from outside")
            raise self.changed(differing)
        try:
            self.command("*TRG")  # one trigger starts both channels
        finally:
            self._playing_until = self.clock.now() + self._points() / self._rate

    def _switch(self, on: bool) -> None:
        for channel in self._channels:
            self.switch(f":OUTP{channel}", on)

    def _points(self) -> int:
        return int(max(self._volts.shape[1] + 2, _FEWEST_POINTS))

    def _loaded(self) -> Panel:
        """All that a shot depends on. A new connection may be to a unit that has lost it."""
        if "loaded" not in self.link.memory:
            self._load()
        return {**self.link.memory["loaded"], **self._timing()}

    def _load(self) -> None:
        """Clearing memory and changing levels would show, so the outputs are off meanwhile."""
        self.link.memory.pop("loaded", None)
        self.clock.sleep_until(self._playing_until)
        self._paused = self.get_output() or self._paused
        self._switch(False)
        # Between bursts the output stays at the first point, or perhaps at the last.
        padded = np.zeros((len(self._channels), self._points()))
        padded[: len(self._volts), 1 : 1 + self._volts.shape[1]] = self._volts
        self.command(":FORM:BORD SWAP")
        panel: dict[str, str | int | Near] = {}
        for channel, volts in zip(self._channels, padded, strict=True):
            codes, amplitude, offset = encode(volts)
            panel |= self._burst(channel, self._upload(channel, codes), amplitude, offset)
        if self._model[4] == "2":
            panel[":OUTP:TRIG:SOUR"] = "CH1"
        panel |= {":OUTP:TRIG:SLOP": "POS", ":OUTP:TRIG": 1}
        selecting = 2 * self._points() / SLOWEST_LINK  # a long waveform takes its time again
        self.establish({**panel, **self._timing()}, selecting)
        if len(self._channels) > 1:
            self.command(":FUNC:ARB:SYNC")
        self.wait_until_done(selecting)
        if self._paused:
            self._switch(True)
        self._paused = False
        self.link.memory["loaded"] = panel

    def _upload(self, channel: int, codes: NDArray[np.int16]) -> str:
        """Returns the waveform's name, which tells it from any other."""
        link, payload = self.link, codes.tobytes()
        name, size = f"W{zlib.crc32(payload):08X}", str(len(payload))
        request = f":SOUR{channel}:DATA:ARB:DAC {name},#{len(size)}{size}"
        self.command(f":SOUR{channel}:DATA:VOL:CLE")
        with link.exchange(len(payload) / SLOWEST_LINK):
            link.write(request.encode() + payload + link.terminator, request)
            if errors := self.attempt("*WAI"):
                raise self.error(f"refused the waveform ({', '.join(errors)})", "shorten it")
            if link.ask_number(f":SOUR{channel}:DATA:ATTR:POIN? {name}") != len(codes):
                raise link.fault("kept only part of the waveform")
        return name

    def _burst(self, channel: int, name: str, amplitude: Near, offset: Near) -> Panel:
        return {
            f":OUTP{channel}:LOAD": 50 if self.options.load == "50" else "INF",
            f":OUTP{channel}:POL": "NORM",
            f":SOUR{channel}:VOLT:UNIT": "VPP",
            f":SOUR{channel}:FUNC:ARB": name,
            f":SOUR{channel}:FUNC": "ARB",
            f":SOUR{channel}:FUNC:ARB:ADV": "SRAT",
            f":SOUR{channel}:VOLT": amplitude,
            f":SOUR{channel}:VOLT:OFFS": offset,
            f":SOUR{channel}:BURS:MODE": "TRIG",
            f":SOUR{channel}:BURS:NCYC": 1,
            f":SOUR{channel}:BURS:PHAS": 0,
            f":TRIG{channel}:SOUR": "BUS",
            f":TRIG{channel}:DEL": 0,
            f":SOUR{channel}:BURS:STAT": 1,
        }

    def _timing(self) -> Panel:
        kind = self.options.interpolation
        if kind == "auto":
            kind = "none" if self._rate <= _TOP_UNFILTERED_RATE else "normal"
        rate = Near(self._rate, 1e-6 + 1e-12 * self._rate)
        panel: dict[str, str | Near] = {}
        for channel in self._channels:
            panel[f":SOUR{channel}:FUNC:ARB:SRAT"] = rate
            panel[f":SOUR{channel}:FUNC:ARB:FILT"] = "OFF" if kind == "none" else kind[:4].upper()
        return panel
