"""New rows through the bench of a finished run, with its preprocessing and its weights."""

from collections.abc import Mapping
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
from hil.experiments.elm.new_rows import NewRows
from hil.experiments.elm.protocol import ElmProtocol
from hil.experiments.elm.rows import measuring_order
from hil.experiments.elm.trained import Trained, decide
from hil.records import Records
from hil.runs import describe_backend
from hil.schema import Section
from hil.store import Store
from hil.tables import Table, read_table
from hil.units import decibels

FILE = "predictions.csv"
CHANGED_BENCH = 0.5  # dB, in a reading of the reference, once the overall gain is taken out
MANY_CLIPPED = 0.1  # of the values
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


class Prediction(NewRows):
    protocol: PredictProtocol
    protocol_type = PredictProtocol

    def read_inputs(self) -> Arrays:
        keys = self.protocol.predict
        with Store.open(self.job.path("predict.run", keys.run)) as store:
            stored, facts = store.arrays(), store.facts()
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
            "trained_on": np.array(describe_backend(facts["backend"], facts["emulators"])),
            "reference": stored["readout.reference"],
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
            column = table.find(self.protocol.data.target or "")
            try:
                inputs["labels"] = _truth(table, column, stored["classes"])
            except InputError as error:
                inputs["unscored"] = np.array(str(error).partition(", ")[2])
        return inputs

    @cached_property
    def trained(self) -> Trained:
        return Trained.from_arrays(self.inputs)

    @cached_property
    def reading(self) -> CombSteps:
        transmissions = self.trained.transmissions
        return self.steps.summing(transmissions) if transmissions.size else self.steps

    def variables(self, store: Records) -> dict[str, Variable]:
        variables, classes = super().variables(store), self.inputs["classes"]
        outputs = self.trained.outputs(variables["power"].values)
        variables["outputs"] = Variable(("sample", "output"), outputs)
        predicted = decide(outputs)
        if classes.size:
            variables["output"] = Variable(("output",), classes)
            predicted = np.where(np.isnan(variables["time"].values), "", classes[predicted])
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
            f"Predicted {metrics['rows']:.0f} rows, with weights from"
            f" {self.inputs['trained_on']}; {metrics['clipped']:.0f} values were clipped"
            " to [0, 1]."
        ]
        for name in {"accuracy", "r2"} & metrics.keys():
            value, low, high = (metrics[name + end] for end in ("", "_low", "_high"))
            lines.append(
                f"Against the file's own target: {name} {value:.4f} ({low:.4f} to {high:.4f})"
            )
        if "unscored" in self.inputs:
            lines.append(f"Not scored against the file's own target: {self.inputs['unscored']}")
        if metrics["clipped"] > MANY_CLIPPED * self.inputs["encoded"].size:
            lines.append("THESE ROWS ARE UNLIKE THE TRAINING ROWS; check their units and columns.")
        if (change := metrics["reference_change_db"]) > CHANGED_BENCH:
            lines.append(
                f"THE BENCH HAS CHANGED: its reference differs by {change:.1f}"
                " dB from the training run's. Train again before you trust these predictions."
            )
        return lines


def _truth(table: Table, column: int, classes: NDArray[Any]) -> NDArray[Any]:
    """A class that the training never saw gets the number after the last."""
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
