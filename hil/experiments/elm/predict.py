"""New rows through the bench of a finished run, with its preprocessing and its weights."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.datasets import class_name
from hil.errors import InputError, NotMeasuredError
from hil.experiment import Analysis, Arrays, Metrics, Variable, Writable
from hil.experiments.elm import heldout
from hil.experiments.elm.comb_steps import CombSteps
from hil.experiments.elm.encoding import Floats, Preprocessing
from hil.experiments.elm.protocol import ElmProtocol
from hil.experiments.elm.rows import Measured, RowExperiment, measuring_order
from hil.experiments.elm.trained import Trained, decide
from hil.records import Records
from hil.schema import Section
from hil.steps import Stage
from hil.store import Store
from hil.tables import Table, read_table
from hil.units import decibels

FILE = "predictions.csv"
CHANGED_BENCH = 0.5  # dB, in a reading of the reference, once the overall gain is taken out
_VISIBLE = 1e-4  # of the reference's strongest reading; weaker ones are mostly noise
_COPIED = "column."


class Predict(Section):
    run: str
    source: str


class PredictProtocol(ElmProtocol):
    predict: Predict


class _Sheet(NamedTuple):
    columns: Mapping[str, Any]

    def write(self, path: Path) -> None:
        from hil.reports.tables import write_csv

        write_csv(self.columns, path)


class Prediction(RowExperiment):
    protocol: PredictProtocol
    protocol_type = PredictProtocol

    def read_inputs(self) -> Arrays:
        keys = self.protocol.predict
        with Store.open(self.job.path("predict.run", keys.run)) as store:
            stored, backend = store.arrays(), store.facts()["backend"]
        if "readout.weights" not in stored:
            raise InputError(f"{keys.run} has no trained readout; finish it with hil resume")
        table = read_table(self.job.path("predict.source", keys.source))
        features = table.numbers([table.find(name) for name in stored["feature_names"].tolist()])
        kept = {
            name: array
            for name, array in stored.items()
            if name == "classes" or name.startswith(("preprocessing.", "readout."))
        }
        encoded = Preprocessing.from_arrays(stored).transform(features)
        inputs = kept | {
            "trained_on": np.array(backend),
            "training_rows": stored["encoded"][~stored["held_out"]],
            "features": features,
            "encoded": encoded,
            "order": measuring_order(self.protocol, len(encoded)),
            _COPIED + ("line" if table.delimiter else "row"): np.array(table.lines),
        }
        for name in (*stored["identifiers"].tolist(), *self.protocol.data.ignore):
            with suppress(InputError):
                inputs[_COPIED + name] = np.array(table.cells(table.find(name)))
        with suppress(InputError):  # new rows need no target
            inputs["labels"] = _truth(table, self.protocol.data.target or "", stored["classes"])
        return inputs

    def training_rows(self) -> Floats:
        return self.inputs["training_rows"]

    @cached_property
    def trained(self) -> Trained:
        return Trained.from_arrays(self.inputs)

    @cached_property
    def reading(self) -> CombSteps:
        transmissions = self.trained.transmissions
        return self.steps.summing(transmissions) if transmissions.size else self.steps

    def stages(self, store: Records) -> Iterator[Stage]:
        yield self.steps.dark_stage(self.launch, self.typical)
        yield self.row_stage(store, "new rows", self.reading)

    def new_rows(self, store: Records) -> Measured:
        """The readings, at the gain that the bench had when it was trained."""
        measured, then = self.measured(store, "new rows", self.reading), self.trained.reference
        if not (len(measured.reference) and then.size and self.protocol.measurement.correct_drift):
            return measured
        return measured._replace(power=measured.power * (then.sum() / measured.reference[0].sum()))

    def signal(self, store: Records) -> Floats:
        return self.new_rows(store).power

    def variables(self, store: Records) -> dict[str, Variable]:
        measured, classes = self.new_rows(store), self.inputs["classes"]
        variables = self.row_variables(measured, "line" if self.reading is self.steps else "sum")
        if self.reading is self.steps:
            variables |= self.line_variables()
        outputs = self.trained.outputs(measured.power)
        variables["outputs"] = Variable(("sample", "output"), outputs)
        predicted = decide(outputs)
        if classes.size:
            variables["output"] = Variable(("output",), classes)
            predicted = np.where(np.isnan(measured.time), "", classes[predicted])
        return variables | {"prediction": Variable(("sample",), predicted)}

    def analyze(self, store: Records) -> Analysis:
        measured, inputs = self.new_rows(store), self.inputs
        if np.isnan(measured.time).any():
            raise NotMeasuredError("not every row is measured yet; resume the run")
        predicted = decide(self.trained.outputs(measured.power))
        metrics: Metrics = {}
        if "labels" in inputs and inputs["classes"].size:
            metrics = heldout.class_scores(inputs["labels"], predicted, len(inputs["classes"]) + 1)
        elif "labels" in inputs:
            metrics = heldout.number_scores(inputs["labels"], predicted)
        metrics |= {
            "rows": len(predicted),
            "clipped": Preprocessing.from_arrays(inputs).clipped(inputs["features"]),
            "reference_change_db": _change(self.trained.reference, measured.reference[0]),
        }
        return Analysis(metrics, {"predicted": predicted})

    def files(self, analysis: Analysis) -> Mapping[str, Writable]:
        inputs = self.inputs | analysis.arrays
        columns = {k.removeprefix(_COPIED): v for k, v in inputs.items() if k.startswith(_COPIED)}
        classes, predicted = inputs["classes"], inputs["predicted"]
        name = f"predicted {self.protocol.data.target or 'class'}"
        return {FILE: _Sheet(columns | {name: classes[predicted] if classes.size else predicted})}

    def summary(self, analysis: Analysis) -> list[str]:
        metrics = analysis.metrics
        lines = [
            f"Predicted {metrics['rows']:.0f} rows, with weights from the"
            f" {self.inputs['trained_on']} back-end; {metrics['clipped']:.0f} values were clipped"
            " to [0, 1]."
        ]
        for name in {"accuracy", "r2"} & metrics.keys():
            value, low, high = (metrics[name + end] for end in ("", "_low", "_high"))
            lines.append(
                f"Against the file's own target: {name} {value:.4f} ({low:.4f} to {high:.4f})"
            )
        if (change := metrics["reference_change_db"]) > CHANGED_BENCH:
            lines.append(
                f"THE BENCH HAS CHANGED: its reference differs by {change:.1f}"
                " dB from the training run's. Train again before you trust these predictions."
            )
        return lines


def _truth(table: Table, target: str, classes: NDArray[Any]) -> NDArray[Any]:
    """A class that the training never saw gets the number after the last."""
    column = table.find(target)
    if not classes.size:
        return table.numbers([column])[:, 0]
    try:
        cells = list(map(class_name, table.numbers([column])[:, 0].tolist()))
    except InputError:
        cells = table.text(column)
    known = {name.casefold(): label for label, name in enumerate(classes.tolist())}
    return np.array([known.get(cell.casefold(), len(known)) for cell in cells])


def _change(then: Floats, now: Floats) -> float:
    """The largest change of a visible reading's share of the reference, in dB."""
    if not then.size:
        return 0.0
    visible = then > _VISIBLE * then.max()
    ratio = np.maximum(
        now / now.sum() / (then / then.sum()), 1e-9, where=visible, out=np.ones_like(then)
    )
    return decibels(float(max(ratio.max(), 1 / ratio.min())))
