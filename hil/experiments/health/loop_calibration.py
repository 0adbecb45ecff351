"""Calibrating a delay loop."""

import math
from collections.abc import Iterator

import numpy as np

from hil.bench import Bench
from hil.errors import HilError
from hil.experiment import Metrics, Variable
from hil.experiments.health.loop_probes import DARK_POINTS, LoopProbes
from hil.experiments.health.procedure import Estimate, Procedure
from hil.experiments.reservoir.capture_probes import stored_timing
from hil.records import Records
from hil.steps import Stage
from hil.units import format_quantity

WORST_MISFIT = 0.2  # of the response's own deviation
_UNITS = {
    "delay": "s",
    "feedback": "rad/V",
    "response": "s",
    "gain": "V",
    "phase": "rad",
    "v_pi": "V",
    "dark": "V",
}


class LoopCalibration(Procedure):
    def __init__(self, bench: Bench) -> None:
        self.probes = LoopProbes(bench)

    def stages(self, store: Records) -> Iterator[Stage]:
        return self.probes.stages(store)

    def variables(self, store: Records) -> dict[str, Variable]:
        player = self.probes.player
        drive = np.repeat(self.probes.volts, player.oversampling)
        response = np.full(len(drive), np.nan)
        if self.is_complete(store):
            response = store.readings("response").values[0]
        return {
            "time": Variable(("time",), np.arange(len(drive)) / player.record_rate, "s"),
            "drive": Variable(("time",), drive, "V"),
            "response": Variable(("time",), response, "V"),
        }

    def is_complete(self, store: Records) -> bool:
        return bool(store.done("response"))

    def estimates(self, store: Records) -> tuple[list[Estimate], Metrics]:
        fit = self.probes.fit(store)
        if fit.residual > WORST_MISFIT * fit.measured.std():
            raise HilError(
                "the response is not that of a delay loop near the stated one, so nothing was"
                " written; check the bench's reservoir.delay, response and v_pi, and that the"
                " loop does not oscillate"
            )
        unseen = {} if fit.sees_response else {"response": "too fast; raise reservoir.oversampling"}
        if not fit.sees_echo:
            unseen |= dict.fromkeys(("delay", "feedback"), "no echo comes round the loop")
        estimates = []
        for name, unit in _UNITS.items():
            value, spread = getattr(fit.found, name), getattr(fit.uncertainty, name)
            if name in unseen:
                estimates.append(Estimate(name, unit, note=unseen[name]))
                continue
            if name == "gain":
                value, spread = value / self.probes.player.light, spread / self.probes.player.light
            text = f"{value:.6f}" if "rad" in unit else format_quantity(value, unit, 6)
            estimates.append(Estimate(name, unit, value, spread, {f"reservoir.{name}": text}))
        return [*estimates, *self._digitizer(store, fit.found.late)], {"residual_v": fit.residual}

    def agreement(self, metrics: Metrics) -> str:
        residual = format_quantity(metrics["residual_v"], "V", 2)
        return f"The fitted loop matches the averaged response to {residual} rms."

    def _digitizer(self, store: Records, late: float) -> Iterator[Estimate]:
        rate, noise = self.probes.player.record_rate, self.probes.noise(store)
        delay = max(stored_timing(store).arrival / rate + late, 0.0)
        written = {"instruments.digitizer.delay": format_quantity(delay, "s", 6)}
        note = "for the twin; each run finds it again"
        yield Estimate("trigger_delay", "s", delay, 1 / (32 * rate), written, note)
        written = {"instruments.digitizer.noise": format_quantity(noise, "V")}
        yield Estimate("digitizer_noise", "V", noise, noise / math.sqrt(2 * DARK_POINTS), written)
