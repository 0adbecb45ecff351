"""Two waveforms that show what a delay loop is doing, whatever it is then used for."""

import math
from typing import NamedTuple

import numpy as np

from hil.errors import LightLostError
from hil.experiments.reservoir.capture_player import Floats, Player
from hil.steps import Stage

_PERIOD = 2000  # slots, at least; the trigger delay may be up to half of it
_SHORTEST_PERIOD = 100
_CLEAR = 8.0  # times the scatter, for a response to count as one
_LONGEST_HOLD = 64  # round trips
_FIX = "check the laser, the patch cords and the cables"


def _highest_phase(player: Player, wanted: float) -> float:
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
    """The response to a pulse one slot long, from two periods of a binary sequence.

    With only two levels the modulator's curve drops out, and each pulse adds to the average.
    """

    def __init__(self, player: Player, period: int = _PERIOD) -> None:
        self.player, part = player, player.part
        if player.most_slots(0) < 2 * _SHORTEST_PERIOD:
            raise player.too_little_memory("finding the trigger delay", 2 * _SHORTEST_PERIOD)
        self.chips = _legendre(min(max(period, 8 * part.nodes), player.most_slots(0) // 2))
        self.points = len(self.chips) * part.oversampling
        # Of the two signs, take the one that changes the light more.
        phase = _highest_phase(player, math.pi / 3)
        self.phase = max(phase, -phase, key=lambda step: abs(math.sin(2 * part.phase + step)))

    def stage(self, name: str) -> Stage:
        volts = np.tile(self.chips, 2) * self.phase / self.player.part.radians_per_volt
        return self.player.one_shot(name, volts, 2 * self.points, self._response)

    def _response(self, trace: Floats) -> Floats:
        period = trace[self.points : 2 * self.points].reshape(len(self.chips), -1)
        spectrum = np.fft.rfft(period, axis=0) / np.fft.rfft(self.chips)[:, None]
        response = np.fft.irfft(spectrum, len(self.chips), axis=0).ravel()
        response -= np.median(response)
        self.arrival(response)  # so that a response with nothing in it is never stored
        return response

    def arrival(self, response: Floats) -> float:
        """The trigger delay, in points of the record."""
        part, each = self.player.part, self.player.part.oversampling
        peak = int(np.abs(response).argmax())
        if abs(response[peak]) <= _CLEAR * 1.5 * np.median(np.abs(response)) + 1e-12:
            longest = self.points / 2 / self.player.record_rate
            raise LightLostError(
                f"the reservoir does not answer within {longest * 1e6:.3g} us of the trigger;"
                f" {_FIX}"
            )
        # Noise can move the peak along the slow tail, but not the steep edge before it.
        before = np.take(response / response[peak], np.arange(peak, peak - self.points, -1))
        edge = peak - int(np.argmax(before < 0.5))
        near = np.arange(edge - 2 * each, edge + 3 * each + 1)
        starts = edge + np.arange(-32 * each, 33) / 32
        elapsed = (near - starts[:, None]) / (part.response * self.player.record_rate)
        width = part.slot / part.response
        shapes = np.exp(-np.maximum(elapsed - width, 0)) - np.exp(-np.maximum(elapsed, 0))
        match = np.abs(shapes @ np.take(response, near, mode="wrap"))
        start = float(starts[np.argmax(match / np.linalg.norm(shapes, axis=1))])
        return max(start - self.points * (start > self.points - 2 * each), 0.0)

    def lag(self, response: Floats) -> int:
        """The first point of the first slot. A slot's last point has seen nothing of the next."""
        return math.floor(self.arrival(response) + 0.1) + 1


class Fringe(NamedTuple):
    """The loop rests at x = dark + gain sin²(μ x + θ + phase) while the input holds θ."""

    gain: float
    phase: float
    dark: float


class Staircase:
    """Levels across the modulator's fringe, each held until the loop has settled."""

    def __init__(self, player: Player, levels: int = 4) -> None:
        self.player, part = player, player.part
        reach = _highest_phase(player, math.pi / 2 * (1 - 1 / levels))
        self.phases = np.linspace(-reach, reach, levels)
        self.hold = part.nodes * math.ceil(min(1.5 * part.steps_to_forget(1e-3), _LONGEST_HOLD))
        self.volts = np.repeat(self.phases / part.radians_per_volt, self.hold)

    def stage(self, name: str, lag: int) -> Stage:
        player, count = self.player, len(self.volts)
        if count > player.most_slots(lag):
            raise player.too_little_memory("the probe for drift", count)
        points = lag + count * player.part.oversampling
        return player.one_shot(
            name, self.volts, points, lambda trace: self.levels(player.slots(trace, lag, count))
        )

    def levels(self, slots: Floats) -> Floats:
        return slots.reshape(-1, self.hold)[:, -max(self.hold // 3, 1) :].mean(axis=1)

    def fringe(self, levels: Floats) -> Fringe:
        angle = 2 * (self.phases + self.player.part.feedback * levels)
        terms = np.column_stack((np.ones(len(angle)), -np.cos(angle), np.sin(angle)))
        middle, cosine, sine = np.linalg.lstsq(terms, levels)[0]
        half = math.hypot(cosine, sine)
        return Fringe(2 * half, math.atan2(sine, cosine) / 2, float(middle - half))

    def require_light(self, levels: Floats, first: Fringe) -> None:
        if self.fringe(levels).gain < first.gain / 2:
            raise LightLostError(
                f"the light is lost: the probe fell under half of its first value; {_FIX}"
            )


def phase_change(phase: float, since: float) -> float:
    """The fringe repeats every π."""
    return (phase - since + math.pi / 2) % math.pi - math.pi / 2
