"""The comb's hidden layer as a scikit-learn transformer."""

import json
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from hil import runs
from hil.catalog import PathLike
from hil.experiment import Arrays
from hil.experiments.elm.encoding import Floats, Preprocessing
from hil.experiments.elm.fitting import Linear
from hil.experiments.elm.predict import Prediction
from hil.experiments.elm.rows import Measured, measuring_order
from hil.experiments.elm.trained import DB_FLOOR, Trained
from hil.job import Job
from hil.store import Store

_IN_MEMORY = "an array"


class CombTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns rows into the features of the comb's lines, on any bench and back-end.

    The parameters are an ELM protocol's, and `set` takes any other as `--set` does. `fit` learns
    the scaling and the PCA, and measures one reference, to which every `transform` is scaled.
    On hardware, each call is planned, guarded and stored as a run.
    """

    def __init__(
        self,
        bench: PathLike = "comb-ideal",
        backend: str | None = None,
        power: str = "0.27 W",
        depth: float = 1.0,
        length: str | None = None,
        scheme: str = "asym",
        scaling: str = "feature",
        components: int | str | None = None,
        lines: int = 9,
        feature: str = "amplitude",
        seed: int = 0,
        set: Mapping[str, object] | None = None,
    ) -> None:
        self.bench, self.backend, self.seed, self.set = bench, backend, seed, set
        self.power, self.depth, self.length = power, depth, length
        self.scheme, self.scaling, self.components = scheme, scaling, components
        self.lines, self.feature = lines, feature

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        rows = validate_data(self, X, dtype=np.float64)
        protocol = self._job().protocol
        self.preprocessing_ = Preprocessing.fit(
            rows, components=protocol.components(rows.shape[1]), scaling=protocol.scaling
        )
        self.training_rows_ = self.preprocessing_.transform(rows)
        lines = protocol.readout.lines
        unchanged = Linear(np.zeros(lines), np.eye(lines), np.zeros(lines))
        blank = Trained("power", 0.0, unchanged, np.empty(0), np.empty(0))
        reference = self._measure(rows[:1], blank).reference[0]
        self.lines_ = blank._replace(
            feature=protocol.readout.feature, floor=DB_FLOOR * reference.max(), reference=reference
        )
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        return self.lines_.features(self._measure(rows, self.lines_).power)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[Any]:
        check_is_fitted(self)
        return self._names(self.lines_).astype(object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = True  # a bench has noise
        return tags

    def _job(self) -> Job:
        values: dict[str, object] = {
            "data.source": _IN_MEMORY,
            "predict": json.dumps({"run": _IN_MEMORY, "source": _IN_MEMORY}),
            "comb.power": self.power,
            "comb.depth": self.depth,
            "encoding.scheme": self.scheme,
            "encoding.scaling": self.scaling,
            "encoding.components": self.components,
            "readout.lines": self.lines,
            "readout.feature": self.feature,
        }
        if self.length is not None:
            values["bench.fiber.length"] = self.length
        return Job.for_bench("elm-predict", self.bench, values | dict(self.set or {}), self.seed)

    def _measure(self, rows: Floats, trained: Trained) -> Measured:
        template = self._job()
        inputs: Arrays = {
            **self.preprocessing_.arrays(),
            **trained.arrays(),
            "classes": self._names(trained),
            "trained_on": np.array(self.backend or "sim"),
            "training_rows": self.training_rows_,
            "features": rows,
            "encoded": self.preprocessing_.transform(rows),
            "order": measuring_order(template.protocol, len(rows)),
        }
        job = Job(template.protocol_file, template.bench_file, template.folders, inputs)
        experiment, backend = job.experiment, job.backend(self.backend)
        assert isinstance(experiment, Prediction)
        if not backend.real:
            with job.blaming_the_protocol():
                return experiment.new_rows(job.simulate(backend))
        result = runs.start(job, backend, None, runs.Audience()).or_raise()
        assert result.run
        with Store.open(result.run) as store:
            return experiment.new_rows(store)

    @staticmethod
    def _names(trained: Trained) -> NDArray[Any]:
        lines = len(trained.model.offset)
        return np.array([f"line{line - lines // 2:+d}" for line in range(lines)])
