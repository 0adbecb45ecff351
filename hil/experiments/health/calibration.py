"""`hil calibrate`: measure a bench, and find the values with which its twin predicts it."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from hil.errors import NotMeasuredError
from hil.experiment import Analysis, Arrays, Experiment, Variable
from hil.experiments.elm.comb_steps import COMB_ORIGINS
from hil.experiments.health.comb_calibration import CombCalibration
from hil.experiments.health.kinds import kind_of, not_for_this_bench
from hil.experiments.health.loop_calibration import LoopCalibration
from hil.experiments.health.procedure import Estimate, Procedure
from hil.experiments.health.protocol import CalibrationProtocol
from hil.job import Job
from hil.records import Records
from hil.steps import Key, Stage
from hil.streams import columns


class Calibration(Experiment):
    protocol: CalibrationProtocol
    protocol_type = CalibrationProtocol
    origins: ClassVar[Mapping[Key, str]] = COMB_ORIGINS

    def __init__(self, job: Job, inputs: Arrays | None = None) -> None:
        super().__init__(job, inputs)
        self.procedure: Procedure
        match kind_of(job):
            case "comb":
                self.procedure = CombCalibration(job, self.protocol)
            case "loop":
                self.procedure = LoopCalibration(self.bench)
            case _:
                raise not_for_this_bench(job, "calibrate", "comb benches and delay loops")

    def stages(self, store: Records) -> Iterator[Stage]:
        return self.procedure.stages(store)

    def variables(self, store: Records) -> dict[str, Variable]:
        return self.procedure.variables(store)

    def analyze(self, store: Records) -> Analysis:
        if not self.procedure.is_complete(store):
            raise NotMeasuredError("this calibration is not complete; finish it with `hil resume`")
        estimates, metrics = self.procedure.estimates(store)
        metrics["bench_time_s"] = store.last_time()
        for estimate in estimates:
            if estimate.value is not None and estimate.uncertainty is not None:
                metrics[estimate.name] = estimate.value
                metrics[f"{estimate.name}_uncertainty"] = estimate.uncertainty
        return Analysis(metrics, details={"estimates": [entry._asdict() for entry in estimates]})

    def summary(self, analysis: Analysis) -> list[str]:
        rows = [Estimate(**entry).row() for entry in analysis.details["estimates"]]
        return [
            *columns([("", "found", "uncertainty (1σ)", ""), *rows]),
            self.procedure.agreement(analysis.metrics),
        ]
