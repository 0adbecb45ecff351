"""The measurements of a delay loop that a check and a calibration share."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from hil.bench import Bench, driver_class
from hil.experiments.health.loop_fit import LoopFit
from hil.experiments.reservoir.capture_player import Floats, Player, Timing, record
from hil.experiments.reservoir.capture_probes import (
    Pulse,
    Staircase,
    highest_phase,
    stored_fringe,
    stored_timing,
)
from hil.records import Records
from hil.station import Station
from hil.steps import Stage

DARK_POINTS = 20_000
_PERIOD = 4000  # slots of random levels, at least
_AVERAGED_POINTS = 2**19


class LoopProbes:
    def __init__(self, bench: Bench) -> None:
        self.player = player = Player(bench)
        self.part = part = player.part
        self.longest = min(_AVERAGED_POINTS // player.oversampling, player.most_slots())
        self.pulse, self.staircase = Pulse(player, self.longest), Staircase(player)
        # Levels that last about as long as the loop takes to follow them show the most.
        hold = max(round(part.response / part.slot / 2), 1)
        period = min(max(_PERIOD, 16 * part.nodes, 100 * hold), player.most_slots() // 4)
        reach = highest_phase(player, 3 * math.pi / 8)
        levels = np.random.default_rng(0).uniform(-reach, reach, period // hold + 1)
        self.volts = np.repeat(levels / part.radians_per_volt, hold)[:period]

    def stages(self, store: Records) -> Iterator[Stage]:
        player = self.player
        points = min(DARK_POINTS, player.most_slots())
        lit = "laser" not in player.bench.instruments  # with no say in the light, it stays on
        yield player.one_shot("dark", np.zeros(0), points, self._moments, lit=lit)
        level = self.level(store)  # noise is measured at the span that runs use
        window = player.fitted(level - self.part.gain / 2, level + self.part.gain / 2)
        yield player.one_shot("noise", np.zeros(0), points, self._moments, window, lit)
        yield self.pulse.stage("alignment")
        timing = stored_timing(store)
        yield self.staircase.stage("fringe", timing)
        periods = max(min(self.longest, player.most_slots(timing)) // len(self.volts), 3)
        if periods * len(self.volts) > player.most_slots(timing):
            raise player.too_little_memory("measuring the loop", periods * len(self.volts))
        gain, _, dark = stored_fringe(store, "fringe")
        # With Vπ or the feedback not as stated, the staircase may have misjudged the fringe.
        low = min(dark - gain / 10, self.part.dark)
        high = max(dark + 1.1 * gain, self.part.dark + self.part.gain)
        yield player.one_shot(
            "response",
            np.tile(self.volts, periods),
            timing.points(periods * len(self.volts)),
            lambda station: self._mean_period(record(station), timing, periods),
            player.fitted(low, high),
        )

    def level(self, store: Records) -> float:
        return float(store.readings("dark").values[0, 0])

    def noise(self, store: Records) -> float:
        """The digitizer's, less what its rounding adds."""
        low, high = self.player.fitted(0.0, self.part.gain)
        bits = self.player.digitizer.bits
        rounding = ((high - low) / 2**bits) ** 2 / 12 if bits else 0.0
        return math.sqrt(max(float(store.readings("noise").values[0, 1]) ** 2 - rounding, 0.0))

    def fit(self, store: Records) -> LoopFit:
        response = store.readings("response").values[0]
        return LoopFit(self.part, self.volts, response, stored_fringe(store, "fringe"))

    def _mean_period(self, trace: Floats, timing: Timing, periods: int) -> Floats:
        """At the start of each of a slot's parts, over the periods that have a past."""
        each = self.player.oversampling
        points = len(self.volts) * each
        where = timing.arrival + np.arange(points, periods * points) * timing.pitch / each
        resampled = np.interp(where, np.arange(len(trace)), trace)
        return np.asarray(resampled.reshape(-1, points).mean(axis=0))

    def _moments(self, station: Station) -> Floats:
        """The mean, and the deviation as it is before a driver's interpolation lessens it."""
        trace, part = record(station), self.player.digitizer
        driver: Any = driver_class(part)
        gain = 1.0
        if hasattr(driver, "sampling"):
            model = driver("digitizer", part, station.clock)
            gain = model.sampling(len(trace), self.player.record_rate).noise_gain
        return np.array((trace.mean(), trace.std() / gain))
