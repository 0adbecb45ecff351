"""Encode each row on the comb, read the lines behind the fibre, and train a readout on them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hil.datasets import BUILT_IN, load_dataset
from hil.drift import relative_gain
from hil.errors import InputError, NotMeasuredError
from hil.experiment import Analysis, Arrays, Experiment, Variable
from hil.experiments.elm import scoring
from hil.experiments.elm.comb_steps import COMB_ORIGINS, CombSteps, launch_power, require_comb_parts
from hil.experiments.elm.encoding import Preprocessing, masks
from hil.experiments.elm.protocol import MAX_LINES, ElmProtocol
from hil.job import Job
from hil.records import Records
from hil.steps import Key, Stage

Floats = NDArray[np.float64]

_LINEAR_TWIN = "linear_twin_power"


class Elm(Experiment):
    protocol: ElmProtocol
    protocol_type = ElmProtocol
    origins: ClassVar[Mapping[Key, str]] = COMB_ORIGINS
    compared = "power"
    input_keys = ("data", "encoding.components", "encoding.scaling", "measurement.order", "seed")
    swept_variables = ("power",)
    tappable = True
    ranking = ("accuracy", 1)
    analysis_keys = (
        *(f"readout.{key}" for key in ("feature", "model", "alpha", "standardize")),
        "readout.splits",
        "readout.test_fraction",
        "measurement.correct_drift",
    )

    def __init__(self, job: Job, inputs: Arrays | None = None) -> None:
        require_comb_parts(job)
        super().__init__(job, inputs)
        self.order = self.inputs["order"]
        self.masks = masks(self.inputs["encoded"], self.protocol.encoding.scheme)
        self.launch = launch_power(self.protocol.comb, self.masks)
        compensate = bool(self.bench.calibrated and self.protocol.measurement.compensate_crosstalk)
        self.steps = CombSteps(
            self.bench,
            self.protocol.comb,
            self.masks.shape[1],
            self.protocol.readout.lines,
            compensate,
        )

    def read_inputs(self) -> Arrays:
        data, encoding, file = self.protocol.data, self.protocol.encoding, self.job.protocol_file
        source = data.source.lower()
        if source not in BUILT_IN:
            source = str(self.job.path("data.source", data.source))
        try:
            dataset = load_dataset(source, target=data.target, ignore=data.ignore)
        except InputError as error:
            raise file.error("data.source", str(error)) from None
        try:
            preprocessing = Preprocessing.fit(
                dataset.features, components=encoding.components, scaling=encoding.scaling
            )
        except InputError as error:
            raise file.error("encoding.components", str(error)) from None
        encoded = preprocessing.transform(dataset.features)
        if encoded.shape[1] > MAX_LINES // 2:
            message = f"at most {MAX_LINES // 2} values fit on the comb; set this to keep fewer"
            raise file.error("encoding.components", message)
        order = np.arange(len(encoded))
        if self.protocol.measurement.order == "shuffled":
            # A stream of its own, so that the order says nothing about the readout's splits.
            np.random.default_rng([self.protocol.seed, 1]).shuffle(order)
        return {
            "features": dataset.features,
            "feature_names": np.array(dataset.feature_names),
            "labels": dataset.labels,
            "classes": np.array(dataset.classes),
            "encoded": encoded,
            "order": order,
            **{f"preprocessing.{name}": array for name, array in preprocessing.arrays().items()},
        }

    def stages(self, store: Records) -> Iterator[Stage]:
        steps, typical = self.steps, self.masks.mean(axis=0)
        yield steps.dark_stage(self.launch, typical)
        least = 0.0
        with suppress(NotMeasuredError):  # the stage can be checked before the dark is measured
            least = steps.least_reference(store.readings("dark"))
        yield Stage(
            "rows",
            steps.setup(self.launch, typical),
            len(self.order),
            lambda index: steps.block(self.masks[self.order[index]], backwards=not index % 2),
            reference=steps.block(typical),
            interval=self.protocol.measurement.reference_every,
            least_reference=least,
        )

    def variables(self, store: Records) -> dict[str, Variable]:
        steps, samples = self.steps, len(self.order)
        line = np.arange(steps.lines) - steps.lines // 2
        power, raw = np.full((2, samples, steps.lines), np.nan)
        time, reference_time = np.full(samples, np.nan), np.empty(0)
        dark_power, reference_power = np.full(steps.lines, np.nan), np.empty((0, steps.lines))
        with suppress(NotMeasuredError):
            dark, readings = store.readings("dark").values.mean(axis=0), store.readings("rows")
            rows = readings.blocks().grouped(steps.triggers)
            references = readings.references().grouped(steps.triggers)
            references = references._replace(values=references.values - dark)
            corrected = rows.values - dark
            if self.protocol.measurement.correct_drift:
                corrected /= relative_gain(rows, references)[:, :, None]
            sample, backwards = self.order[rows.block], rows.block % 2 == 0
            power[sample] = steps.unmixed(steps.by_line(corrected, backwards))
            raw[sample] = steps.by_line(rows.values, backwards)
            time[sample], reference_time = rows.time[:, 0], references.time[:, 0]
            dark_power = steps.by_line(np.tile(dark, (1, steps.triggers, 1)))[0]
            reference_power = steps.by_line(references.values)
        return {
            "sample": Variable(("sample",), np.arange(samples)),
            "line": Variable(("line",), line),
            "power": Variable(("sample", "line"), power, "W"),
            "raw_power": Variable(("sample", "line"), raw, "W"),
            "label": Variable(("sample",), self.inputs["classes"][self.inputs["labels"]]),
            "encoded": Variable(("sample", "component"), self.inputs["encoded"], "1"),
            "time": Variable(("sample",), time, "s"),
            "line_offset": Variable(("line",), line * self.protocol.comb.spacing, "Hz"),
            "dark_power": Variable(("line",), dark_power, "W"),
            "reference_power": Variable(("reference", "line"), reference_power, "W"),
            "reference_time": Variable(("reference",), reference_time, "s"),
            "launch_power": Variable((), np.array(self.launch), "W"),
        }

    def signal(self, store: Records) -> Floats:
        return self.variables(store)["power"].values

    def analyze(self, store: Records) -> Analysis:
        power = self.signal(store)
        twin = self.inputs.get(self._twin_name())
        if twin is None:
            twin = self.linear_twin()
        measured = np.isfinite(power).all(axis=1)
        metrics = scoring.score_with_controls(
            self.protocol.readout,
            self.protocol.seed,
            labels=self.inputs["labels"][measured],
            power=power[measured],
            linear_twin=twin[measured],
            encoded=self.inputs["encoded"][measured],
        )
        return Analysis(metrics, {self._twin_name(): twin})

    def summary(self, analysis: Analysis) -> list[str]:
        metrics = analysis.metrics
        fitted = "Scaling" if self.protocol.encoding.components is None else "PCA and scaling"
        return [
            *scoring.table(metrics),
            f"Mean ± deviation over {self.protocol.readout.splits} random splits of"
            f" {metrics['rows']:.0f} rows. {fitted} used all rows, but no labels.",
        ]

    def _twin_name(self) -> str:
        return _LINEAR_TWIN + ("" if self.protocol.measurement.correct_drift else "_uncorrected")

    def linear_twin(self) -> Floats:
        """What this bench would read with no Kerr effect, in the fibre or the amplifier."""
        changes = {"bench.fiber.gamma": "0 /(W km)", "bench.instruments.detector.range": "null"}
        if "amplifier" in self.bench.instruments:
            changes["bench.instruments.amplifier.gamma"] = "0 /(W km)"
        twin = self.job.with_values(changes)
        return twin.experiment.variables(twin.simulate())["power"].values
