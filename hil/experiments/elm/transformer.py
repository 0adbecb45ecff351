"""The comb's hidden layer as a scikit-learn transformer."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from hil import runs
from hil.catalog import PathLike
from hil.errors import InputError
from hil.experiment import Arrays
from hil.experiments.elm.encoding import Floats, db_floor, line_features
from hil.experiments.elm.new_rows import NewRows
from hil.experiments.elm.protocol import Readout
from hil.experiments.elm.rows import Measured, measuring_order
from hil.job import Job
from hil.store import Store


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
        power: str | float = "0.27 W",
        depth: float = 1.0,
        length: str | float | None = None,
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
        # Each call draws its own noise. Were it repeated, a model could learn a row's position.
        self.calls_ = np.random.default_rng(self.seed)
        self.preprocessing_ = self._job().protocol.preprocessing(rows)
        self.training_rows_ = self.preprocessing_.transform(rows)
        self.reference_ = self._measure(rows[:1], np.empty(0))[0].reference[0]
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        measured, readout = self._measure(rows, self.reference_)
        return line_features(measured.power, readout.feature, db_floor(self.reference_))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[Any]:
        check_is_fitted(self)
        lines = len(self.reference_)
        return np.array([f"line{line - lines // 2:+d}" for line in range(lines)], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = True  # a bench has noise
        return tags

    def _job(self) -> Job:
        values: dict[str, object] = {
            "data.source": "an array",
            "comb.power": _with_unit(self.power, "W"),
            "comb.depth": self.depth,
            "encoding.scheme": self.scheme,
            "encoding.scaling": self.scaling,
            "encoding.components": self.components,
            "readout.lines": self.lines,
            "readout.feature": self.feature,
        }
        if self.length is not None:
            values["bench.fiber.length"] = _with_unit(self.length, "m")
        job = Job.for_bench("elm-transform", self.bench, values | dict(self.set or {}), self.seed)
        if job.protocol.sweep:
            raise InputError("a transformer cannot sweep; vary its parameters with GridSearchCV")
        return job

    def _measure(self, rows: Floats, reference: Floats) -> tuple[Measured, Readout]:
        template = self._job()
        inputs: Arrays = {
            "stage": np.array(f"new rows {self.calls_.integers(2**32)}"),  # keys the noise
            "training_rows": self.training_rows_,
            "reference": reference,
            "features": rows,
            "encoded": self.preprocessing_.transform(rows),
            "order": measuring_order(template.protocol, len(rows)),
        }
        job = Job(template.protocol_file, template.bench_file, template.folders, inputs)
        experiment, backend = job.experiment, job.backend(self.backend)
        assert isinstance(experiment, NewRows)
        if not backend.real:
            with job.blaming_the_protocol():
                return experiment.new_rows(job.simulate(backend)), job.protocol.readout
        result = runs.start(job, backend, None, runs.Audience()).or_raise()
        assert result.run
        with Store.open(result.run) as store:
            return experiment.new_rows(store), job.protocol.readout


def _with_unit(value: str | float, unit: str) -> str:
    return value if isinstance(value, str) else f"{float(value)!r} {unit}"
