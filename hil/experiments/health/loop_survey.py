"""The checks of a delay loop. The margins are our choice."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from hil.bench import Bench
from hil.errors import NotMeasuredError
from hil.experiments.health.findings import Quantity
from hil.experiments.health.loop_probes import LoopProbes
from hil.experiments.health.survey import Survey
from hil.experiments.reservoir.capture_probes import phase_change, stored_fringe, stored_timing
from hil.records import Records
from hil.steps import Stage, Step

DARK_MARGIN = 0.02  # of the gain
NOISE_MARGIN = 0.5  # of the stated noise
GAIN_MARGIN = 0.1  # of each one's stated value
RESPONSE_MARGIN = 0.1
V_PI_MARGIN = 0.04
FEEDBACK_MARGIN = 0.2
MISFIT_MARGIN = 0.005  # of the gain
BIAS_MARGIN = 0.1  # rad
DELAY_MARGIN = 0.5  # of a node's time
JITTER_MARGIN = 0.25
WATCHED = 10.0  # seconds, for drift
BIAS_DRIFT_MARGIN = 0.02  # rad
LIGHT_DRIFT_MARGIN = 1.0  # per cent


class LoopSurvey(Survey):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self.probes = LoopProbes(bench)
        self.part, player = self.probes.part, self.probes.player
        points = min(1000, player.most_slots())
        self.dark, self.lit = (player.setup(points, player.widest, lit) for lit in (False, True))
        self.light = [name for name in ("laser",) if name in bench.instruments]
        self.light += ["modulator", "photodiode"]

    def stages(self, store: Records) -> Iterator[Stage]:
        yield from self.probes.stages(store)
        again = self.probes.staircase.stage("fringe again", stored_timing(store))
        yield replace(again, block=lambda _: (Step({}, False, WATCHED), *again.block(0)))
        yield self.probes.pulse.stage("alignment again")

    def quantities(self, store: Records) -> Iterator[Quantity]:
        for estimate in (self._darkness, self._constants, self._steadiness):
            with suppress(NotMeasuredError):
                yield from estimate(store)

    def _darkness(self, store: Records) -> Iterator[Quantity]:
        suspects = ["photodiode", "digitizer"]
        margin = DARK_MARGIN * self.part.gain
        yield Quantity("level at rest", self.probes.level(store), "V", margin, suspects)
        stated = self.probes.player.digitizer.noise
        margin = NOISE_MARGIN * stated or float("inf")
        yield Quantity("noise", self.probes.noise(store), "V", margin, suspects, True, stated)

    def _constants(self, store: Records) -> Iterator[Quantity]:
        part, fit = self.part, self.probes.fit(store)
        found, drive = fit.found, ["generator", "modulator"]
        yield Quantity("height of the fringe", found.gain, "V", GAIN_MARGIN * part.gain, self.light)
        yield Quantity("bias", found.phase, "rad", BIAS_MARGIN, ["modulator"])
        yield Quantity("half-wave voltage", found.v_pi, "V", V_PI_MARGIN * part.v_pi, drive)
        margin = max(RESPONSE_MARGIN * part.response, 0.0 if fit.sees_response else fit.step)
        yield Quantity("response time", found.response, "s", margin, ["loop", "photodiode"])
        margin = max(FEEDBACK_MARGIN * abs(part.feedback), 0.005 / part.gain)
        yield Quantity("feedback", found.feedback, "rad/V", margin, ["loop"])
        if fit.sees_echo:
            margin = max(DELAY_MARGIN * part.slot, 5 * fit.uncertainty.delay)
            yield Quantity("delay of the loop", found.delay, "s", margin, ["loop"])
        margin = MISFIT_MARGIN * part.gain + self.probes.player.digitizer.noise
        suspects = [*drive, "loop", "digitizer"]
        yield Quantity("departure from the model", fit.residual, "V", margin, suspects, True)

    def _steadiness(self, store: Records) -> Iterator[Quantity]:
        probes = self.probes
        first, last = stored_fringe(store, "fringe"), stored_fringe(store, "fringe again")
        change = phase_change(last.phase, first.phase)
        yield Quantity(
            f"bias drift in {WATCHED:g} s", change, "rad", BIAS_DRIFT_MARGIN, ["modulator"]
        )
        change = 100 * (last.gain / first.gain - 1)
        yield Quantity(f"light drift in {WATCHED:g} s", change, "%", LIGHT_DRIFT_MARGIN, self.light)
        # What a run finds once must hold for all its shots, to their ends.
        timings = stored_timing(store), stored_timing(store, "alignment again")
        start = timings[1].arrival - timings[0].arrival
        end = start + probes.longest * (timings[1].pitch - timings[0].pitch)
        jitter, margin = max(abs(start), abs(end)), JITTER_MARGIN * self.part.slot
        yield Quantity(
            "timing from shot to shot",
            jitter / probes.player.record_rate,
            "s",
            margin,
            ["generator", "digitizer"],
            one_sided=True,
        )
