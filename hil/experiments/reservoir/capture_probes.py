"""Two waveforms that show what a delay loop is doing, whatever it is then used for."""

import math
from typing import NamedTuple

import numpy as np

from hil.errors import LightLostError
from hil.experiments.reservoir.capture_player import Floats, Player, Timing, record, shot
from hil.records import Records
from hil.station import Station
from hil.steps import Stage
from hil.units import format_quantity

_PERIOD = 2000  # slots, at least; the trigger delay may be up to half of it
_SHORTEST_PERIOD = 250
_WEAK = 0.35  # of the tallest response that the stated gain allows
_EARLIEST = 0.3  # of the tallest answer
_CLEAR = 8.0  # times the scatter, for a response to count as one
_LEAST_SLIP = 0.2  # points, over a whole shot; less counts as none
_LONGEST_HOLD = 64  # round trips
_FIX = "check the laser, the patch cords and the cables"


def highest_phase(player: Player, wanted: float) -> float:
    """`wanted`, or the most that the generator may drive."""
    limit = player.bench.instruments["generator"].limits.voltage
    return min(wanted, 0.9 * limit * player.part.radians_per_volt) if limit else wanted


def _legendre(at_most: int) -> Floats:
    """Zeros and ones whose cyclic shifts all overlap equally: the squares modulo a prime."""
    prime = next(
        number
        for number in range(at_most - (at_most + 1) % 4, 0, -4)
        if all(number % divisor for divisor in range(2, math.isqrt(number) + 1))
    )
    chips = np.zeros(prime)
    chips[np.arange(1, prime) ** 2 % prime] = 1.0
    return chips


class Pulse:
    """The response to a pulse one slot long, from a periodic binary sequence.

    With only two levels the modulator's curve drops out, and each pulse adds to the average. The
    sequence lasts as long as the `longest` shot, whose two ends show how the clocks differ.
    """

    def __init__(self, player: Player, longest: int = 0) -> None:
        self.player, part, most = player, player.part, player.most_slots()
        if most < 2 * _SHORTEST_PERIOD:
            raise player.too_little_memory("finding the trigger delay", 2 * _SHORTEST_PERIOD)
        wanted = max(_PERIOD, 8 * part.nodes, math.ceil(30 * part.response / part.slot))
        self.chips = _legendre(min(wanted, most // 2))
        period = len(self.chips)
        self.periods = min(max(math.ceil(longest / period), 2), most // period)
        self.points = period * player.oversampling
        # Of the two signs, take the one that changes the light more.
        phase = highest_phase(player, math.pi / 3)
        self.phase = max(phase, -phase, key=lambda step: abs(math.sin(2 * part.phase + step)))

    def stage(self, name: str) -> Stage:
        points = self.periods * self.points
        return self.player.one_shot(name, self._volts(self.phase), points, self._read)

    def _volts(self, phase: float) -> Floats:
        return np.tile(self.chips, self.periods) * phase / self.player.part.radians_per_volt

    def _read(self, station: Station) -> Floats:
        """The `Timing`."""
        part, trace = self.player.part, record(station)
        responses = self._responses(trace)
        tallest = -part.gain * abs(math.sin(self.phase)) * math.expm1(-part.slot / part.response)
        if np.abs(responses).max() < _WEAK * tallest:  # the bias may make both levels alike
            other = record(station, shot(self._volts(-self.phase)))
            trace = max(trace, other, key=lambda tried: np.abs(self._responses(tried)).max())
            responses = self._responses(trace)
        self._require_prompt(trace, int(np.abs(responses[0]).argmax()))
        return np.array(self._timing(responses))

    def _timing(self, responses: Floats) -> Timing:
        early, late = map(self._arrival, responses)
        slip = (late - early + self.points / 2) % self.points - self.points / 2
        stretch = slip / ((self.periods - 2) * self.points) if abs(slip) > _LEAST_SLIP else 0.0
        if early < -2 * self.player.oversampling:  # so late that it has come round again
            raise self._no_answer()
        arrival = max(early - 1.5 * self.points * stretch, 0.0)
        return Timing(arrival, self.player.oversampling * (1 + stretch))

    def _responses(self, trace: Floats) -> Floats:
        """Of the second period, which is the first with a past, and of the last."""
        count = len(self.chips)
        periods = trace[: self.periods * self.points].reshape(self.periods, count, -1)[[1, -1]]
        spectra = np.fft.rfft(periods, axis=1) / np.fft.rfft(self.chips)[:, None]
        responses = np.fft.irfft(spectra, count, axis=1).reshape(2, -1)
        return np.asarray(responses - np.median(responses, axis=1, keepdims=True))

    def _require_prompt(self, trace: Floats, peak: int) -> None:
        """A delay of over a period looks like a short one, but leaves the first period empty."""
        ending = np.roll(np.repeat(self.chips, self.player.oversampling), peak)[-self.points // 4 :]
        ends = trace[: 2 * self.points].reshape(2, -1)[:, -len(ending) :]
        first, second = np.abs(ends @ (ending - ending.mean()))
        if first < second / 2:
            raise self._no_answer()

    def _no_answer(self) -> LightLostError:
        longest = format_quantity(self.points / 2 / self.player.record_rate, "s", 2)
        return LightLostError(
            f"the reservoir does not answer within {longest} of the trigger; {_FIX}, and that"
            " the loop does not oscillate"
        )

    def _arrival(self, response: Floats) -> float:
        part, each = self.player.part, self.player.oversampling
        size = np.abs(response)
        floor = _CLEAR * 1.5 * np.median(size) + 1e-12
        if size.max() <= floor:
            raise self._no_answer()
        # The earliest answer, since strong feedback can make an echo taller.
        order = np.arange(self.points) - self.points // 8
        first = int(np.argmax(size[order] > max(floor, _EARLIEST * size.max())))
        rise = order[first : first + 2 * each + 1]
        peak = int(rise[size[rise].argmax()])
        # Noise can move the peak along the slow tail, but not the steep edge before it.
        before = np.take(response, peak - np.arange(self.points), mode="wrap") / response[peak]
        edge = peak - int(np.argmax(before < 0.5))
        near = np.arange(edge - 2 * each, edge + 3 * each + 1)
        starts = edge + np.arange(-32 * each, 33) / 32
        elapsed = (near - starts[:, None]) / (part.response * self.player.record_rate)
        width = part.slot / part.response
        shapes = np.exp(-np.maximum(elapsed - width, 0)) - np.exp(-np.maximum(elapsed, 0))
        match = np.abs(shapes @ np.take(response, near, mode="wrap"))
        return float(starts[np.argmax(match / np.linalg.norm(shapes, axis=1))])


class Fringe(NamedTuple):
    """The loop rests at x = gain sin²(μ x + θ + phase) over `dark` while the input holds θ."""

    gain: float
    phase: float
    dark: float


class Staircase:
    """Levels across the modulator's fringe, each held until the loop has settled."""

    def __init__(self, player: Player, levels: int = 4) -> None:
        self.player, part = player, player.part
        reach = highest_phase(player, math.pi / 2 * (1 - 1 / levels))
        self.phases = np.linspace(-reach, reach, levels)
        self.hold = part.nodes * math.ceil(min(1.5 * part.steps_to_forget(1e-3), _LONGEST_HOLD))
        self.volts = np.repeat(self.phases / part.radians_per_volt, self.hold)

    def stage(self, name: str, timing: Timing, first: Fringe | None = None) -> Stage:
        player, count = self.player, len(self.volts)
        if count > player.most_slots(timing):
            raise player.too_little_memory("the probe for drift", count)

        def read(station: Station) -> Floats:
            return np.array(self.fringe(timing.cut(record(station), count), first))

        return player.one_shot(name, self.volts, timing.points(count), read)

    def fringe(self, slots: Floats, first: Fringe | None = None) -> Fringe:
        """Raises if it has under half of the `first` one's light."""
        part = self.player.part
        levels = slots.reshape(-1, self.hold)[:, -max(self.hold // 3, 1) :].mean(axis=1)
        angle = 2 * (self.phases + part.feedback * (levels - part.dark))
        terms = np.column_stack((np.ones(len(angle)), -np.cos(angle), np.sin(angle)))
        middle, cosine, sine = np.linalg.lstsq(terms, levels)[0]
        half = math.hypot(cosine, sine)
        if first and 2 * half < first.gain / 2:
            raise LightLostError(
                f"the light is lost: the probe reads {2 * half:.3g} V, under half of the"
                f" {first.gain:.3g} V expected; {_FIX}, or correct the bench's reservoir.gain"
            )
        return Fringe(2 * half, math.atan2(sine, cosine) / 2, float(middle - half))


def stored_timing(store: Records, stage: str = "alignment") -> Timing:
    return Timing(*store.readings(stage).values[0].tolist())


def stored_fringe(store: Records, stage: str) -> Fringe:
    return Fringe(*store.readings(stage).values[0].tolist())


def phase_change(phase: float, since: float) -> float:
    """The fringe repeats every π."""
    return (phase - since + math.pi / 2) % math.pi - math.pi / 2
