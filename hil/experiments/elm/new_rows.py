"""Rows measured as earlier training rows were: at their amplifier power, and at their gain."""

from collections.abc import Iterator

from hil.errors import InputError
from hil.experiment import Analysis, Arrays, Variable
from hil.experiments.elm.comb_steps import CombSteps
from hil.experiments.elm.encoding import Floats
from hil.experiments.elm.rows import Measured, RowExperiment
from hil.records import Records
from hil.steps import Stage


class NewRows(RowExperiment):
    """Its inputs also hold the encoded `training_rows` and, unless empty, their `reference`."""

    def read_inputs(self) -> Arrays:
        raise InputError("a run of hil.CombTransformer starts from Python alone; call it again")

    def training_rows(self) -> Floats:
        return self.inputs["training_rows"]

    @property
    def reading(self) -> CombSteps:
        return self.steps

    @property
    def _stage(self) -> str:
        return str(self.inputs.get("stage", "new rows"))

    def stages(self, store: Records) -> Iterator[Stage]:
        yield self.steps.dark_stage(self.launch, self.typical)
        yield self.row_stage(store, self._stage, self.reading)

    def new_rows(self, store: Records) -> Measured:
        measured, then = self.measured(store, self._stage, self.reading), self.inputs["reference"]
        if not (len(measured.reference) and then.size and self.protocol.measurement.correct_drift):
            return measured
        return measured._replace(power=measured.power * (then.sum() / measured.reference[0].sum()))

    def signal(self, store: Records) -> Floats:
        return self.new_rows(store).power

    def variables(self, store: Records) -> dict[str, Variable]:
        if self.reading is not self.steps:
            return self.row_variables(self.new_rows(store), "sum")
        return self.line_variables() | self.row_variables(self.new_rows(store), "line")

    def analyze(self, store: Records) -> Analysis:
        return Analysis({"rows": len(self.order)})
