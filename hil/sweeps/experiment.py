"""A sweep is an experiment whose stages are those of another, once for each point."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hil.backend import Backend, Twin
from hil.bench import Bench
from hil.errors import InputError, NotMeasuredError
from hil.experiment import Analysis, Arrays, Experiment, Metrics, Variable
from hil.job import Job
from hil.plotting import Plot
from hil.records import Memory, Prefixed, Records
from hil.reports.sweep_plots import sweep_curves
from hil.steps import Stage
from hil.store import Store
from hil.streams import columns
from hil.sweeps.axes import AVERAGED, LENGTH, read_axes
from hil.sweeps.grid import Grid, Index

if TYPE_CHECKING:
    import xarray

MAX_STACKED_POINTS = 2_000  # past either, `hil.load` gives readings one point at a time
MAX_STACKED_VALUES = 50_000_000
_SHOWN_POINTS = 12
_SHOWN_METRICS = 5
_CHECKED_VALUES = 50  # of an axis before the run; the rest are checked when their turn comes


class Sweep(Experiment):
    def __init__(self, job: Job, inputs: Arrays | None = None) -> None:
        inner, axes = job.experiment_type, read_axes(job.protocol_file)
        analysis = {n for n, axis in enumerate(axes) if inner.is_analysis_key(axis.key)}
        if inner.input_keys is None:
            reread = {n for n, axis in enumerate(axes) if not axis.is_under(("bench", "repeat"))}
        else:
            reread = {n for n, axis in enumerate(axes) if axis.is_under(inner.input_keys)}
        files = (job.protocol_file, job.bench_file, job.folders)
        self.grid = Grid(*files, axes, frozenset(analysis), frozenset(reread - analysis))
        super().__init__(job, inputs)
        self._inputs_by_prefix: dict[str, Arrays] = defaultdict(dict)
        for name, array in self.inputs.items():
            prefix, _, own = name.partition("/")
            self._inputs_by_prefix[f"{prefix}/"][own] = array
        # Scores are stored under the protocol that gave them, since `hil analyze` may change it.
        written = json.dumps(job.facts()["protocol"], default=lambda array: array.tolist())
        self._scores_prefix = f"scores-{hashlib.sha256(written.encode()).hexdigest()[:12]}/"
        self.scores: dict[int, Metrics] = {
            int(number): metrics
            for array in self._inputs_by_prefix[self._scores_prefix].values()
            for number, metrics in json.loads(array.item()).items()
        }

    def read_inputs(self) -> Arrays:
        grid = self.grid
        return {
            grid.inputs_prefix(index) + name: array
            for index in grid.varying(grid.first, sorted(grid.inputs))
            for name, array in grid.job(index, None).experiment.inputs.items()
        }

    def inputs_of(self, index: Index) -> Arrays:
        return self._inputs_by_prefix[self.grid.inputs_prefix(index)]

    def point(self, index: Index, store: Records) -> tuple[Experiment, Records]:
        """One point's experiment, and its part of the records."""
        job = self.grid.job(index, self.inputs_of(index))
        return job.experiment, Prefixed(store, self.grid.readings_prefix(index))

    def begun(self, store: Store) -> list[Index]:
        """The points that have readings of their own, in the order that they got them."""
        numbers = dict.fromkeys(name.partition("/")[0] for name in store.stage_names())
        return [self.grid.index(int(number)) for number in numbers]

    def keep(self, scores: dict[int, Metrics]) -> Arrays:
        """Take in these points' metrics, and return what must be stored to keep them."""
        self.scores |= scores
        if not scores:
            return {}
        return {f"{self._scores_prefix}{min(scores)}": np.array(json.dumps(scores).encode())}

    def benches(self) -> Iterator[Bench]:
        for number, axis in enumerate(self.grid.axes):
            if axis.key.startswith("bench."):
                for index in self.grid.varying(self.grid.first, [number]):
                    yield self.grid.job(index, {}).bench
        yield self.grid.job(self.grid.first, {}).bench

    def preflight(self, backend: Backend) -> None:
        grid = self.grid
        for number, axis in enumerate(grid.axes):
            indices = list(grid.varying(grid.first, [number]))
            stride = -(-len(indices) // _CHECKED_VALUES)
            experiments = [
                self.point(index, Memory())[0] for index in (*indices[::stride], indices[-1])
            ]
            for experiment in experiments:
                with experiment.job.blaming_the_protocol():
                    experiment.preflight(backend)
            if axis.key.startswith("bench.") and len(indices) > 1 and not isinstance(backend, Twin):
                self._require_settable(axis.key, experiments[0], experiments[-1])

    def _require_settable(self, key: str, *ends: Experiment) -> None:
        first, last = ({**end.bench.presets(), **next(end.stages(Memory())).setup} for end in ends)
        if first == last or key.endswith(".offset"):
            fix = (
                "add 'spool: {driver: manual}' to its instruments"
                if key == LENGTH
                else "use --backend sim"
            )
            message = f"no instrument of this bench can set it; {fix}"
            raise InputError(self.job.protocol_file.describe(("sweep", key), message))

    def stages(self, store: Records) -> Iterator[Stage]:
        for index in self.grid.measurements():
            experiment, own = self.point(index, store)
            for stage in experiment.stages(own):
                name = self.grid.readings_prefix(index) + stage.name
                yield replace(stage, name=name, setup={**experiment.bench.presets(), **stage.setup})

    def variables(self, store: Records) -> dict[str, Variable]:
        grid = self.grid
        dims = tuple(axis.name for axis in grid.axes)
        variables = {axis.name: Variable((axis.name,), *axis.coordinate()) for axis in grid.axes}
        variables["point"] = Variable(dims, np.arange(grid.size).reshape(grid.shape))
        variables |= {
            name: Variable(dims, values) for name, values in self._metric_arrays().items()
        }
        if grid.size <= MAX_STACKED_POINTS and self.job.experiment_type.swept_variables:
            variables = self._stacked(store, dims) | variables
        return variables

    def attributes(self) -> dict[str, Any]:
        return {"axes": [axis.name for axis in self.grid.axes]}

    def analyze(self, store: Records) -> Analysis:
        grid, new = self.grid, {}
        for measurement in self.begun(store) if isinstance(store, Store) else grid.measurements():
            for index in grid.analyses(measurement):
                if grid.number(index) not in self.scores:
                    with suppress(NotMeasuredError):
                        experiment, own = self.point(index, store)
                        if all(
                            own.done(stage.name) == stage.count for stage in experiment.stages(own)
                        ):
                            new[grid.number(index)] = experiment.analyze(own).metrics
        arrays = self.keep(new)
        if not self.scores:
            raise NotMeasuredError("no point of this sweep is complete yet")
        ranked = self._ranked()
        metrics = ranked[0]["metrics"] | {"points": len(self.scores)}
        return Analysis(metrics, arrays, {"leading_points": ranked})

    def summary(self, analysis: Analysis) -> list[str]:
        points, ranking = analysis.details["leading_points"], self._first.ranking
        names = list(points[0]["metrics"])
        ranking = ranking if ranking and ranking[0] in names else None
        main = ranking[0] if ranking else names[0]
        related = [name for name in names if name.endswith(main)]
        shown = (related if ranking or len(related) > 1 else names)[:_SHOWN_METRICS]
        rows = [(*points[0]["at"], *shown)] + [
            (*point["at"].values(), *(f"{point['metrics'][name]:.4g}" for name in shown))
            for point in points
        ]
        order = f"the best by {ranking[0]}, picked on these same scores" if ranking else "the first"
        averaged = [axis.name for axis in self.grid.axes if axis.key in AVERAGED]
        mean = f", as means over {' and '.join(averaged)}" if averaged else ""
        heading = f"{analysis.metrics['points']:.0f} of {self.grid.size} points; {order}{mean}:"
        return [heading, *columns(rows), "The figures of `hil report` have them all."]

    def plots(self, data: "xarray.Dataset") -> Iterator[Plot]:
        axes, inner = self.attributes()["axes"], self._first
        yield from sweep_curves(data, axes, inner.ranking)
        if all(name in data for name in inner.swept_variables):
            yield from inner.sweep_plots(data, axes)

    @property
    def _first(self) -> Experiment:
        return self.point(self.grid.first, Memory())[0]

    def _metric_arrays(self) -> dict[str, NDArray[np.float64]]:
        arrays: dict[str, NDArray[np.float64]] = defaultdict(
            lambda: np.full(self.grid.shape, np.nan)
        )
        for number, metrics in self.scores.items():
            for name, value in metrics.items():
                arrays[name].flat[number] = value
        return dict(arrays)

    def _ranked(self) -> list[dict[str, Any]]:
        """The leading points, each with its metrics averaged over seeds and repeats."""
        axes, ranking = self.grid.axes, self._first.ranking
        over = tuple(n for n, axis in enumerate(axes) if axis.key in AVERAGED)
        means = {
            name: np.ma.masked_invalid(values).mean(axis=over, keepdims=True).filled(np.nan)
            for name, values in self._metric_arrays().items()
        }
        name, sign = ranking if ranking and ranking[0] in means else (next(iter(means)), 0)
        known = np.flatnonzero(np.isfinite(means[name]))
        leading = known[np.argsort(-sign * means[name].flat[known], kind="stable")][:_SHOWN_POINTS]
        return [
            {
                "at": {
                    axis.key: str(axis.values[position])
                    for axis, position in zip(
                        axes, np.unravel_index(flat, means[name].shape), strict=True
                    )
                    if axis.key not in AVERAGED
                },
                "metrics": {key: float(values.flat[flat]) for key, values in means.items()},
            }
            for flat in leading
        ]

    def _stacked(self, store: Records, dims: tuple[str, ...]) -> dict[str, Variable]:
        """The swept variables that have one shape at every point, with their coordinates."""
        grid, wanted = self.grid, self.job.experiment_type.swept_variables
        stacked: dict[str, Variable] = {}
        coordinates: dict[str, Variable] = {}
        unfit: set[str] = set()
        for index in grid.varying(grid.first, range(len(dims))):
            experiment, own = self.point(index, store)
            try:
                variables = experiment.variables(own)
            except NotMeasuredError:
                continue
            for name in (variables.keys() & wanted) - unfit:
                own_dims, values, units = variables[name]
                if name not in stacked and values.size * grid.size <= MAX_STACKED_VALUES:
                    blank = np.full(
                        grid.shape + values.shape, np.nan, np.result_type(values, float)
                    )
                    stacked[name] = Variable(dims + own_dims, blank, units)
                    coordinates |= {dim: variables[dim] for dim in own_dims if dim in variables}
                if name in stacked and stacked[name].values.shape[len(dims) :] == values.shape:
                    stacked[name].values[index] = values
                else:
                    unfit.add(name)
        stacked = {name: variable for name, variable in stacked.items() if name not in unfit}
        used = {dim for variable in stacked.values() for dim in variable.dims}
        return {dim: coordinates[dim] for dim in used & coordinates.keys()} | stacked
