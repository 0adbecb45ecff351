"""A Keysight InfiniiVision scope as a digitizer, and as the meter of a photodiode."""

import math
from collections.abc import Mapping
from itertools import count
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from hil.errors import OverRangeError
from hil.roles import Action, Digitizer, Photodiode
from hil.schema import quantity
from hil.signal_parts import Sampling
from hil.units import format_quantity

from .infiniivision_scope import SPANS, WINDOWS, Options, Scope, Trace, settable_window
from .panel import Near, Panel
from .resampling import Floats, noise_gain, reach, resample

_DEPTH_PER_POINT = 4  # twofold oversampling, though the scope's rate may fill only half its memory
_LEAST_OVERSAMPLING, _AMPLE_OVERSAMPLING = 1.5, 16
_MARGIN_POINTS, _MARGIN_SHARE = 10, 0.005  # at each end, for interpolation and for rounding
_TRANSFERS = [*(m * 10**e for e in range(3, 6) for m in (1, 2, 5)), 1_000_000, 2_000_000, 4_000_000]
_EXTERNAL_EDGE: Panel = {
    ":TRIG:MODE": "EDGE",
    ":TRIG:EDGE:SOUR": "EXT",
    ":TRIG:EDGE:SLOP": "POS",
    ":EXT:PROB": 1,
    ":TRIG:EDGE:LEV": Near(1.0, 0.1),
}


class _Request(NamedTuple):
    points: int
    rate: float
    span: float
    offset: float

    @property
    def margin(self) -> float:
        return max((_MARGIN_POINTS + _MARGIN_SHARE * self.points) / self.rate, WINDOWS[0] / 10)

    @property
    def window(self) -> float:
        return settable_window(self.points / self.rate + 2 * self.margin)

    @property
    def most_points(self) -> int:
        """More would only slow the transfer."""
        ample = _AMPLE_OVERSAMPLING * self.window * self.rate
        return next((points for points in _TRANSFERS if points >= ample), _TRANSFERS[-1])


class InfiniiVision(Scope, Digitizer):
    """The scope picks its own rate, so the asked grid exists only here, and has no read-back."""

    options_type = Options
    _rate, _points, _span, _offset = 1e6, 1000, 8.0, 0.0

    @property
    def channels(self) -> range:
        return range(1, self.part.channels + 1)

    def sampling(self, points: int, rate: float) -> Sampling:
        """What to expect of a shot. No I/O."""
        request = _Request(points, rate, self._span, self._offset)
        at_full_rate = request.window * self.series.rate * self._interleaving
        dividers = (step * 10**decade for decade in count() for step in (1, 2, 4, 5))
        acquired = next(n for divider in dividers if (n := at_full_rate / divider) <= self._depth)
        sent = int(acquired / math.ceil(acquired / request.most_points))
        return Sampling(request.window, sent, noise_gain(max(sent / (request.window * rate), 1.0)))

    def ranges(self) -> Mapping[str, tuple[float, float]]:
        return {
            "sample_rate": (1.0, self.series.rate / 2),
            "points": (1, self._depth // _DEPTH_PER_POINT),
            "span": SPANS,
            "offset": (-50.0, 50.0),
        }

    def set(self, setting: str, value: Any) -> None:
        if setting in (ranges := self.ranges()):
            self.require_within(setting, value, *ranges[setting])
        super().set(setting, value)

    def set_sample_rate(self, rate: float) -> None:
        self._rate = rate

    def set_points(self, points: int) -> None:
        self._points = int(points)

    def set_span(self, span: float) -> None:
        self._span = span
        # The offset that suits this span may be yet to come. Arming insists on it.
        self.establish({key: value for key, value in self._inputs().items() if "OFFS" not in key})

    def get_span(self) -> float | None:
        return self._on_all_channels("RANG")

    def set_offset(self, offset: float) -> None:
        self._offset = offset
        self.establish(self._inputs())

    def get_offset(self) -> float | None:
        return self._on_all_channels("OFFS")

    def set_arm(self, _: Action) -> None:
        request = _Request(self._points, self._rate, self._span, self._offset)
        window, early = request.window, request.margin
        if window > WINDOWS[1]:
            raise self.error(f"cannot record for {window:g} s", "ask for fewer points")
        panel = {**self._inputs(), **self.horizontal(window, early, "NORM"), **_EXTERNAL_EDGE}
        if self.part.channels == 1:
            panel[":CHAN2:DISP"] = 0  # it would take half of the memory
        self.arm_for(panel, early)
        self.link.memory["request"] = request

    def measure(self) -> Floats:
        request = self.link.memory.get("request")
        if not (request and self.await_record(request.window - request.margin)):
            raise self.link.fault(
                "it was not triggered",
                "arm it, then fire the generator, whose Ext Trig must be wired to the scope's",
            )
        traces = self.read_traces("RAW", request.most_points)
        volts = np.array([self._on_grid(trace, request.points, request.rate) for trace in traces])
        if not np.all(np.abs(volts - request.offset) <= request.span / 2):
            raise OverRangeError(
                f"{self.name}: the trace is clipped at its span of"
                f" {format_quantity(request.span, 'V')}; widen the span or lower the signal"
            )
        return volts

    @property
    def _interleaving(self) -> int:
        return 2 if self.part.channels == 1 else 1

    @property
    def _depth(self) -> int:
        return self.series.depth * self._interleaving

    def _on_grid(self, trace: Trace, points: int, rate: float) -> Floats:
        first, step = -trace.start / trace.interval, 1 / (rate * trace.interval)
        if step < _LEAST_OVERSAMPLING:
            raise self.error(
                f"sampled at only {format_quantity(1 / trace.interval, 'Hz')}",
                "switch off its digital channels and reference waveforms, or lower its `memory`",
            )
        if not reach(step) <= first <= len(trace.volts) - 1 - reach(step) - (points - 1) * step:
            raise self.link.fault("its record misses part of the shot", "leave its panel be")
        return resample(trace.volts, first, step, points)

    def _inputs(self) -> Panel:
        return {
            header: value
            for channel in self.channels
            for header, value in self.vertical(channel, self._span, self._offset).items()
        }

    def _on_all_channels(self, setting: str) -> float | None:
        values = {self.read(f":CHAN{channel}:{setting}?") for channel in self.channels}
        return values.pop() if len(values) == 1 else None


# Volts a division. Zero sits one division above the bottom of the screen, which has eight.
_SCALES = [m * 10.0**e for e in range(-3, 1) for m in (1, 2, 5)]
_LOOK = 0.005  # of the averaging time, for finding the range
_POINTS, _LOOK_POINTS = 1000, 100


class PhotodiodeOptions(Options):
    responsivity: Annotated[float, quantity("1 kV/W", "1 mV/W")]  # with its amplifier and load
    channel: Annotated[int, Field(ge=1, le=4)] = 1  # of the first port


class ScopePhotodiode(Scope, Photodiode):
    """A reading is the mean of one record, on the finest range that holds all of it."""

    options_type = PhotodiodeOptions
    _window: float | None = None
    _scales: tuple[float, ...] = ()

    @property
    def channels(self) -> range:
        return range(self.options.channel, self.options.channel + self.part.ports)

    def ranges(self) -> Mapping[str, tuple[float, float]]:
        return {"averaging": (1e-6, WINDOWS[1])}

    def set_wavelength(self, wavelength: float) -> None:
        """Nothing to send: `options.responsivity` holds for the wavelength in use."""

    def set_averaging(self, seconds: float) -> None:
        self.require_within("averaging", seconds, *self.ranges()["averaging"])
        self._window = settable_window(seconds)
        self.establish(self._averaging_over(self._window))

    def get_averaging(self) -> float:
        return self.read(":TIM:RANG?")

    def measure(self) -> Floats:
        window = self._window or settable_window(self.part.averaging)
        try:
            traces = self._ranged_record(window)
        except OverRangeError:
            self.establish(self._averaging_over(window))
            raise
        power = np.array([volts.mean() for volts in traces]) / self.options.responsivity
        if power.max() > (self.part.range or math.inf):  # the photodiode itself may be saturated
            raise self.over_range()
        return np.asarray(power)

    def _ranged_record(self, window: float) -> list[Floats]:
        """Take short looks until the ranges are known. None that has clipped is tried again."""
        look = settable_window(_LOOK * window)
        scales = self._scales or (_SCALES[-1],) * self.part.ports
        clipped = [0.0] * self.part.ports
        seconds = look
        while True:
            traces = self._record(seconds, _POINTS if seconds == window else _LOOK_POINTS, scales)
            whole = [not np.isnan(volts).any() for volts in traces]
            if seconds == window and all(whole):
                self._scales = scales
                return traces
            clipped = [c if ok else s for c, ok, s in zip(clipped, whole, scales, strict=True)]
            if _SCALES[-1] in clipped:
                raise self.over_range()
            better = tuple(map(_finest_scale, traces, scales, clipped))
            sure = all(whole) and all(map(_within_a_decade, better, scales))
            seconds, scales = window if sure else look, better

    def _averaging_over(self, seconds: float) -> Panel:
        return self.horizontal(seconds, 0.0, "HRES")  # each point is the mean since the last

    def _record(self, seconds: float, points: int, scales: tuple[float, ...]) -> list[Floats]:
        panel = dict(self._averaging_over(seconds))
        for channel, scale in zip(self.channels, scales, strict=True):
            panel |= self.vertical(channel, 8 * scale, 3 * scale)
        self.arm_for(panel, 0.0)
        self.command(":TRIG:FORC")
        if not self.await_record(seconds, forced=True):
            raise self.link.fault("took no record", "look at its front panel")
        return [trace.volts for trace in self.read_traces("NORM", points)]


def _within_a_decade(finer: float, scale: float) -> bool:
    return _SCALES.index(scale) - _SCALES.index(finer) <= 3


def _finest_scale(volts: Floats, scale: float, clipped: float) -> float:
    if np.isnan(volts).any():
        return max(wider for wider in _SCALES if _within_a_decade(scale, wider))
    blur = scale / 32  # one step of the converter
    needed = max((volts.max() + blur) / 6.5, (blur - volts.min()) / 0.8)
    return next((finer for finer in _SCALES if clipped < finer and needed <= finer < scale), scale)
