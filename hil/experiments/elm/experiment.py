"""Encode each row on the comb, read the lines behind the fibre, and train a readout on them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hil.datasets import BUILT_IN, Dataset, load_dataset
from hil.errors import InputError, NotMeasuredError
from hil.experiment import Analysis, Arrays, Experiment, Variable
from hil.experiments.elm import heldout, scoring
from hil.experiments.elm.encoding import Floats, Preprocessing
from hil.experiments.elm.protocol import ElmProtocol
from hil.experiments.elm.rows import RowExperiment, measuring_order
from hil.experiments.elm.trained import Examples, Trained
from hil.job import Job
from hil.plotting import Plot
from hil.records import Records

if TYPE_CHECKING:
    import xarray

_LINEAR_TWIN = "linear_twin_power"


class Elm(RowExperiment):
    input_keys = (
        *("data", "encoding.components", "encoding.scaling", "readout.lines", "readout.optical"),
        *("measurement.order", "seed"),
    )
    swept_variables = ("power",)
    tappable = True
    predictor = "elm-predict"
    analysis_keys = (
        *(f"readout.{key}" for key in ("feature", "model", "alpha", "standardize")),
        "readout.splits",
        "readout.test_fraction",
        "measurement.correct_drift",
    )

    def __init__(self, job: Job, inputs: Arrays | None = None) -> None:
        super().__init__(job, inputs)
        is_regression = "classes" in self.inputs and not self.inputs["classes"].size
        self.ranking = ("r2" if is_regression else "accuracy", 1)

    @classmethod
    def variant(cls, protocol: ElmProtocol) -> type[Experiment]:
        from hil.experiments.elm.optical import OpticalElm

        return OpticalElm if protocol.readout.optical else cls

    def read_inputs(self) -> Arrays:
        protocol, file, dataset = self.protocol, self.job.protocol_file, self._dataset()
        if not dataset.classes:
            self._require_regression()
        held_out = heldout.split(dataset.labels, protocol.holdout, protocol.seed)
        if protocol.holdout and min(held_out.sum(), (~held_out).sum()) < 2:
            message = f"{len(held_out)} rows are too few to train on some and score on the others"
            raise file.error("data.source", message)
        try:
            preprocessing = protocol.preprocessing(dataset.features[~held_out])
        except InputError as error:
            raise file.error("encoding.components", str(error)) from None
        encoded = preprocessing.transform(dataset.features)
        return {
            "features": dataset.features,
            "feature_names": np.array(dataset.feature_names),
            "identifiers": np.array(dataset.identifiers, dtype=str),
            "labels": dataset.labels,
            "classes": np.array(dataset.classes, dtype=str),
            "held_out": held_out,
            "encoded": encoded,
            "order": measuring_order(protocol, len(encoded)),
            **preprocessing.arrays(),
        }

    def training_rows(self) -> Floats:
        return np.asarray(self.inputs["encoded"][~self.inputs["held_out"]])

    def variables(self, store: Records) -> dict[str, Variable]:
        inputs, variables = self.inputs, super().variables(store)
        labels, classes = inputs["labels"], inputs["classes"]
        if self.protocol.holdout:
            variables["held_out"] = Variable(("sample",), inputs["held_out"])
        if classes.size:
            variables["label"] = Variable(("sample",), classes[labels])
        else:
            variables["target"] = Variable(("sample",), labels)
        if "predicted" in inputs:
            variables["predicted"] = Variable(("sample",), inputs["predicted"])
        if "confusion" in inputs:
            dims = ("true_class", "predicted_class")
            variables["confusion"] = Variable(dims, inputs["confusion"])
            variables |= {dim: Variable((dim,), classes) for dim in dims}
        return variables

    def analyze(self, store: Records) -> Analysis:
        readout, measured = self.protocol.readout, self.measured(store, "rows", self.steps)
        examples = self.examples(measured.power)
        twin = self.inputs.get(self._twin_name())
        if twin is None:
            twin = self.linear_twin()
        trained = Trained.fit(readout, examples, measured.power, measured.reference[0])
        controls = {
            "linear_twin_": scoring.readout_features(readout, twin, examples.train),
            "no_optics_": self.inputs["encoded"],
        }
        features = {"": trained.features(measured.power), **controls}
        metrics, arrays = scoring.score_each(readout, self.protocol.seed, examples, features)
        if self.protocol.holdout:
            preprocessing = Preprocessing.from_arrays(self.inputs)
            metrics["clipped"] = preprocessing.clipped(self.inputs["features"])
        return Analysis(metrics, arrays | trained.arrays() | {self._twin_name(): twin})

    def examples(self, power: Floats) -> Examples:
        """The training and held-out rows among those measured so far."""
        labels, held_out = self.inputs["labels"], self.inputs["held_out"]
        done = np.isfinite(power).all(axis=1)
        train, test = np.flatnonzero(done & ~held_out), np.flatnonzero(done & held_out)
        if len(np.unique(labels[train])) < 2 or (self.protocol.holdout and len(test) < 2):
            raise NotMeasuredError(f"{done.sum()} rows are measured so far: too few to score")
        return Examples(labels, len(self.inputs["classes"]), train, test)

    def summary(self, analysis: Analysis) -> list[str]:
        metrics, inputs = analysis.metrics, self.inputs
        has_pca = "preprocessing.projection" in inputs
        fitted = "PCA and scaling" if has_pca else "Scaling"
        lines = scoring.table(metrics)
        if self.protocol.holdout:
            tested, trained = metrics["held_out_rows"], metrics["rows"] - metrics["held_out_rows"]
            lines += [
                f"On {tested:.0f} rows held out before measuring, with 95 % intervals. {fitted}"
                f" used the other {trained:.0f} alone, as did the readout.",
                f"{metrics['clipped']:.0f} held-out values were clipped to [0, 1].",
            ]
        else:
            lines.append(
                f"Mean ± deviation over {self.protocol.readout.splits} random splits of"
                f" {metrics['rows']:.0f} rows. {fitted} used all rows, but no labels."
            )
        if has_pca:
            lines.append(
                f"{inputs['encoded'].shape[1]} components of {inputs['features'].shape[1]} features"
                f" went on the comb, with {inputs['preprocessing.explained_variance']:.0%} of"
                " their variance."
            )
        return lines + (self._how_the_table_was_read() if self.protocol.data.target else [])

    def _how_the_table_was_read(self) -> list[str]:
        inputs = self.inputs
        classes, held_out = len(inputs["classes"]), inputs["held_out"]
        learnt = f"{classes} classes" if classes else "a number"
        features = _listed(inputs["feature_names"])
        lines = [f"Learnt {self.protocol.data.target!r} as {learnt}, from {features}."]
        if classes > 10 and all(name.lstrip("-").isdigit() for name in inputs["classes"].tolist()):
            lines.append("If it is a quantity, set data.task to regression.")
        known = {row.tobytes() for row in inputs["features"][~held_out]}
        if repeats := sum(row.tobytes() in known for row in inputs["features"][held_out]):
            lines.append(
                f"{repeats} held-out rows repeat a training row, which may flatter the score."
            )
        if inputs["identifiers"].size:
            lines.append(
                f"Left out as identifiers: {_listed(inputs['identifiers'])}. Listing data.features"
                " overrides that."
            )
        return lines

    def plots(self, data: "xarray.Dataset") -> Iterator[Plot]:
        from hil.experiments.elm import plots

        return plots.run_plots(data)

    def sweep_plots(self, data: "xarray.Dataset", axes: list[str]) -> Iterator[Plot]:
        from hil.experiments.elm import plots

        return plots.sweep_plots(data, axes)

    def linear_twin(self) -> Floats:
        """What this bench would read with no Kerr effect, in the fibre or the amplifier."""
        changes = {"bench.fiber.gamma": "0 /(W km)", "bench.instruments.detector.range": "null"}
        if "amplifier" in self.bench.instruments:
            changes["bench.instruments.amplifier.gamma"] = "0 /(W km)"
        twin = self.job.with_values(changes)
        return np.asarray(twin.experiment.signal(twin.simulate()))

    def _twin_name(self) -> str:
        return _LINEAR_TWIN + ("" if self.protocol.measurement.correct_drift else "_uncorrected")

    def _dataset(self) -> Dataset:
        data = self.protocol.data
        source = data.source.lower()
        if source not in BUILT_IN:
            source = str(self.job.path("data.source", data.source))
        try:
            return load_dataset(source, **data.model_dump(exclude={"source", "holdout"}))
        except InputError as error:
            raise self.job.protocol_file.error("data.source", str(error)) from None

    def _require_regression(self) -> None:
        file, why = self.job.protocol_file, "the target is a number, not a class"
        if not self.protocol.holdout:
            raise file.error("data.holdout", f"{why}, and is scored on held-out rows; remove this")
        if self.protocol.readout.model == "logistic":
            raise file.error("readout.model", f"{why}; use linear or ridge")


def _listed(names: NDArray[np.str_]) -> str:
    shown = ", ".join(map(repr, names[:8].tolist()))
    return shown + (f" and {len(names) - 8} more" if len(names) > 8 else "")
