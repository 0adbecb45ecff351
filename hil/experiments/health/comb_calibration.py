"""Calibrating a comb bench: measure through the roles, then fit the twin to those readings."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from hil.errors import LightLostError, NotMeasuredError
from hil.experiment import Metrics, Variable
from hil.experiments.health.comb_fit import CombFit, share_out_loss
from hil.experiments.health.comb_probes import DEPTH, NO_MONITOR, CombProbes
from hil.experiments.health.procedure import BenchValues, Estimate, Procedure
from hil.experiments.health.protocol import CalibrationProtocol
from hil.job import Job
from hil.limits import Limits
from hil.records import Records
from hil.steps import Block, Stage, Step
from hil.units import decibels

SURVEY_POWER = 0.02
DEPTHS = (0.6, 1.2, 1.8, 2.4)  # times the comb's depth
ROWS = 84
LINES = range(-4, 5)


class CombCalibration(Procedure):
    def __init__(self, job: Job, protocol: CalibrationProtocol) -> None:
        self.job, self.bench, self.protocol = job, job.bench, protocol
        comb = self.protocol.comb
        gentle = comb.model_copy(update={"power": min(comb.power, SURVEY_POWER)})
        self.probes = CombProbes(self.bench, Limits(self.bench), gentle)

    def stages(self, store: Records) -> Iterator[Stage]:
        probes = self.probes
        probes.found = dict.fromkeys(probes.found, 0.0)
        yield probes.dark_stage()
        if "amplifier" in self.bench.instruments:
            yield probes.monitor_stage()
        for name in (probes.selector, "encoder"):
            for stage in probes.limits.if_allowed(probes.scan_stage(name), {}):
                yield stage
                self._require_light(store, stage.name)
                probes.found[name] = probes.position(store, name)
        lines = [probes.line(line) for line in LINES]
        depths = [probes.within(DEPTH, self.protocol.comb.depth * factor) for factor in DEPTHS]
        yield probes.stage(
            "depths", {}, [{DEPTH: depth} | line for depth in depths for line in lines]
        )
        self._require_light(store, "depths")
        yield Stage("mixing", probes.lit, ROWS, self._mixing_row)

    def _require_light(self, store: Records, stage: str) -> None:
        if self.probes.light(store, stage).max() <= 30 * store.readings("dark").values[:, 0].std():
            raise LightLostError("no light reaches the detector; find it with `hil align`")

    def _mixing_row(self, index: int) -> Block:
        """A random mask, at a power that rises to the comb's: γ and β2 show in the mixing."""
        probes, comb = self.probes, self.protocol.comb
        field = np.random.default_rng([self.protocol.seed, index]).uniform(0.1, 1, len(LINES))
        field[len(LINES) // 2] = np.interp(field[len(LINES) // 2], (0, 1), (0.7, 1))
        state = {
            probes.source: probes.within(probes.source, comb.power * (1 + 3 * index // ROWS) / 3),
            DEPTH: probes.within(DEPTH, comb.depth * (1.0, 1.5)[index % 2]),
            **probes.mask(
                [line - 0.5 for line in (*LINES, LINES.stop)],
                (-20 * np.log10(field) + 0.0).tolist(),
            ),
        }
        first, *rest = (probes.line(line) for line in LINES)
        return [Step(state | first), *map(Step, rest)]

    def variables(self, store: Records) -> dict[str, Variable]:
        power = np.empty((0, len(LINES)))
        with suppress(NotMeasuredError):
            power = self.probes.light(store, "mixing").reshape(-1, len(LINES))
        return {
            "line": Variable(("line",), np.array(LINES)),
            "power": Variable(("row", "line"), power, "W"),
        }

    def is_complete(self, store: Records) -> bool:
        return store.done("mixing") == ROWS

    def estimates(self, store: Records) -> tuple[list[Estimate], Metrics]:
        estimates = list(self._direct(store))
        known = {key: text for estimate in estimates for key, text in estimate.bench_values.items()}
        stages = [stage for stage in self.stages(store) if stage.detector == "detector"]
        fit = CombFit(self.job, known, self.probes, stages, store)
        return estimates + fit.estimates(), {"residual_db": fit.residual}

    def agreement(self, metrics: Metrics) -> str:
        return f"The fitted twin matches the readings to {metrics['residual_db']:.2f} dB rms."

    def _direct(self, store: Records) -> Iterator[Estimate]:
        """What needs no fit."""
        dark = store.readings("dark").values[:, 0]
        noise = float(dark.std(ddof=1))
        for name, value, count in (
            ("dark", float(dark.mean()), len(dark)),
            ("noise", noise, 2 * len(dark)),
        ):
            written: BenchValues = {f"instruments.detector.{name}": f"{value * 1e9:.4g} nW"}
            yield Estimate(f"detector_{name}", "W", value, noise / count**0.5, written)
        parts = self.bench.instruments
        if "amplifier" not in parts:
            return
        seed = float(store.readings("amplifier input").values[0])
        if seed == NO_MONITOR:
            yield Estimate("seed_loss", "dB", note="the amplifier has no input monitor")
            return
        loss = decibels(parts["laser"].power / seed)
        stated = {f"instruments.{name}.loss": parts[name].loss for name in ("modulator", "encoder")}
        written = share_out_loss(stated, loss - sum(stated.values()))
        note = "modulator and encoder together; as good as the amplifier's monitor, taken as 0.2 dB"
        yield Estimate("seed_loss", "dB", loss, 0.2, written, note)
