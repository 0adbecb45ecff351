"""Drive a reservoir with a series, filter its nodes, and fit a ridge readout to the result."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hil.backend import Backend
from hil.errors import InputError, NotMeasuredError
from hil.experiment import Analysis, Arrays, Experiment, Metrics, Variable
from hil.experiments.reservoir import banks, plots, scoring
from hil.experiments.reservoir.capture import Capture, Scale
from hil.experiments.reservoir.filtering import DESIGN, SAMPLES, Bank, Pass
from hil.experiments.reservoir.protocol import MAX_COLUMNS, MAX_STATES, ReservoirProtocol
from hil.experiments.reservoir.readout import LEAST_RIDGE, Floats, Rows, factorise
from hil.experiments.reservoir.scoring import FEATURES, Score, Task
from hil.experiments.reservoir.series import read_series
from hil.fir import FirDesign, Term
from hil.job import Job
from hil.limits import Limits
from hil.plotting import Plot
from hil.records import Records
from hil.roles import ROLES
from hil.samples import Samples
from hil.steps import Block, Stage, Step

if TYPE_CHECKING:
    import xarray

DESIGN_FORMAT = 1
_DELAYS = 100
_CHOOSING_ROWS = 20_000  # the last of the training rows, on which a bank is chosen
_HEADINGS = {
    "test_error": "test error",
    "train_error": "training error",
    "test_nmse": "test NMSE",
    "capacity": "memory capacity",
    "rank": "rank",
}


class Reservoir(Experiment):
    protocol: ReservoirProtocol
    protocol_type = ReservoirProtocol
    origins = {DESIGN: "filters", ("generator", "waveform"): "data"}
    compared: str | None = "state"
    input_keys = ("data", "capacity.measure", "seed")
    ranking = ("test_error", -1)
    analysis_keys = ("filters", "readout")

    def __init__(self, job: Job, inputs: Arrays | None = None) -> None:
        super().__init__(job, inputs)
        self.input, self.warmup = self.inputs["input"], int(self.inputs["spans"][0, 0])
        self.capture = None if "states" in self.inputs else Capture(job, {"series": self.input})
        self.nodes = self.capture.nodes if self.capture else self.inputs["states"].shape[1]
        self.compared = "state" if self.capture else None  # a recording has no twin
        self.columns = self.nodes * self.protocol.filters.per_node
        self.tasks = self._tasks()
        self._check_sizes()

    def read_inputs(self) -> Arrays:
        return read_series(self.job)

    def _tasks(self) -> list[Task]:
        spans, tasks = [range(*span) for span in self.inputs["spans"].tolist()], []
        if "target" in self.inputs:
            tasks.append(Task("target", spans[0], spans[1], self.inputs["target"]))
        if len(spans) > 2 * len(tasks):
            delays = self.protocol.capacity.delays or min(_DELAYS, max(self.warmup, 1))
            tasks.append(Task("memory", spans[-2], spans[-1], self.input, delays))
        return tasks

    def _check_sizes(self) -> None:
        filters, error = self.protocol.filters, self.job.protocol_file.error
        size = f"{self.nodes} nodes make {self.columns:,} weights"
        if self.columns > MAX_COLUMNS:
            raise error("filters.count", f"{size}, and the limit is {MAX_COLUMNS:,}")
        if (rows := len(self.tasks[0].train)) <= self.columns:
            fix = "train on more rows, or use fewer filters"
            raise error("filters.count", f"{size}, too many for {rows:,} training rows; {fix}")
        if len(self.input) * self.nodes > MAX_STATES:
            states = f"{len(self.input):,} steps of {self.nodes} nodes"
            raise error("data", f"{states} are over the limit of {MAX_STATES:,} values")
        if filters.stride and filters.bank != "stride":
            raise error("filters.stride", "is for 'bank: stride' alone; set that, or remove this")
        needed = max((filters.per_node - 1) * (filters.stride or 1), self.tasks[-1].delays)
        if needed > self.warmup:
            raise error("data.warmup", f"{self.warmup} rows do not cover a lag of {needed}")

    def preflight(self, backend: Backend) -> None:
        super().preflight(backend)
        if "fir" in self.bench.instruments:
            Limits(self.bench).check(DESIGN, Bank(self._plain_design(), self.bench).loaded)

    def stages(self, store: Records) -> Iterator[Stage]:
        if self.capture:
            yield from self.capture.stages(store)
        dark = {
            (name, setting): value
            for name, part in self.bench.instruments.items()
            for setting, value in ROLES[part.role].safe_state.items()
        }
        states = _States(self, store)
        # Stored, because a search may end otherwise on the computer that resumes the run.
        written = b"" if store.done("design") else self._written(self._choose(states.values))
        yield Stage("design", dark, 1, lambda _: [Step({})], lambda *_: np.array(written))
        if "fir" in self.bench.instruments:
            bank = Bank(_stored_design(store)[0], self.bench)
            for task in self.tasks:
                yield states.filter_stage(task, bank, dark)

    def _plain_design(self) -> FirDesign:
        """The design, or one of its size if that is still to be chosen."""
        filters = self.protocol.filters
        if filters.bank == "bessel":
            return banks.bessel_bank(self.nodes, filters.per_node)
        return banks.stride_bank(self.nodes, filters.per_node, filters.stride or 1)

    @property
    def _searches(self) -> bool:
        filters = self.protocol.filters
        return filters.bank != "bessel" and filters.count > 0 and not filters.stride

    def _choose(self, states: Floats) -> FirDesign:
        """From the training rows alone."""
        if not self._searches:
            return self._plain_design()
        task, count = self.tasks[0], self.protocol.filters.count
        rows = task.train[-max(_CHOOSING_ROWS, 5 * self.columns) :]
        seen = states[rows.start - self._longest_lag() : rows.stop], task.targets(rows)
        ridge = self.protocol.readout.ridge or LEAST_RIDGE
        if self.protocol.filters.bank == "greedy":
            return banks.greedy_bank(*seen, count, ridge)
        return banks.stride_bank(self.nodes, count, banks.best_stride(*seen, count, ridge))

    def _longest_lag(self) -> int:
        """Within the warm-up, and within the memory of the bench's FIR bank."""
        least, limits = self.protocol.filters.count - 1, Limits(self.bench)
        longest = min(self.warmup, max(banks.GREEDY_LAGS[-1], least * banks.STRIDES[-1]))
        while "fir" in self.bench.instruments and longest > least:
            if limits.allows(DESIGN, banks.stride_bank(self.nodes, 2, longest)):
                break
            longest -= 1
        return longest

    def _asked(self) -> dict[str, Any]:
        """All that the design depends on, besides the readings."""
        ridge = self.protocol.readout.ridge if self._searches else None
        return self.protocol.filters.model_dump() | {"ridge": ridge}

    def _written(self, design: FirDesign) -> bytes:
        content = {"format": DESIGN_FORMAT, "asked": self._asked(), "columns": design.columns}
        return json.dumps(content).encode()

    def _bank(self, states: "_States") -> tuple[Bank, bool]:
        """The protocol's bank, and whether the run's own FIR bank has worked out its sums."""
        store = states.store
        if store.done("design"):
            design, asked = _stored_design(store)
            if asked == self._asked():
                counts = {f"filter {t.name}": len(t.passes(self.columns)) for t in self.tasks}
                is_filtered = all(store.done(name) == count for name, count in counts.items())
                return Bank(design, self.bench), is_filtered
        return Bank(self._choose(states.values), self.bench), False

    def _score(self, task: Task, bank: Bank, is_filtered: bool, states: "_States") -> Score:
        if is_filtered:
            rows = task.merged(states.store.readings(f"filter {task.name}").values, self.columns)
        else:
            rows = task.factorised(lambda part: states.filtered(bank, part), self.columns)
        return scoring.score(task, *rows, self.protocol.readout.ridge)

    def _controls(self, task: Task, states: Floats) -> Iterator[Score]:
        both: tuple[tuple[Rows, Rows], ...] = (
            task.factorised(lambda rows: states[rows.start : rows.stop], self.nodes),
            task.factorised(
                lambda rows: banks.lagged(self.input, rows, self.columns), self.columns
            ),
        )
        return (scoring.score(task, *rows, self.protocol.readout.ridge) for rows in both)

    def analyze(self, store: Records) -> Analysis:
        states = _States(self, store)
        bank, is_filtered = self._bank(states)
        scores = {
            task.name: [
                self._score(task, bank, is_filtered, states),
                *self._controls(task, states.values),
            ]
            for task in self.tasks
        }
        metrics: Metrics = {}
        for index, prefix in enumerate(FEATURES):
            for found in scores.values():
                for name, value in found[index].metrics.items():
                    metrics.setdefault(prefix + name, value)  # the rank is the first task's
        arrays = {}
        if "memory" in scores:
            arrays["recall"] = np.array([found.recall for found in scores["memory"]])
        details = {
            "ridge": scores[self.tasks[0].name][0].readout.ridge,
            "longest_lag": bank.history,
            "filtered_by": "fir" if is_filtered else "host",
        }
        return Analysis(metrics, arrays, details)

    def summary(self, analysis: Analysis) -> list[str]:
        filters, task, details = self.protocol.filters, self.tasks[0], analysis.details
        origin = "" if self.capture else f", recorded in {self.protocol.data.source},"
        bank = f"a {filters.bank} bank of {filters.count} a node".replace("bessel", "Bessel")
        where = "the bench's FIR bank" if details["filtered_by"] == "fir" else "this computer"
        weights = (self.columns, self.nodes, self.columns)
        return [
            *scoring.table(analysis.metrics, _HEADINGS, weights),
            f"{self.nodes} nodes{origin} with {bank if filters.count else 'no filters'}: lags up"
            f" to {details['longest_lag']}, worked out by {where}.",
            f"Trained on {len(task.train):,} rows with a ridge of {details['ridge']:.2g}, and"
            f" tested on {len(task.test):,} later ones.",
        ]

    def variables(self, store: Records) -> dict[str, Variable]:
        states, steps = _States(self, store), len(self.input)
        part = np.zeros(steps, np.int8)
        for number, (start, stop) in enumerate(self.inputs["spans"], 1):
            part[start:stop] = number
        variables = {
            "state": Variable(("step", "node"), states.so_far, "V" if self.capture else "1"),
            "step": Variable(("step",), np.arange(steps)),
            "node": Variable(("node",), np.arange(self.nodes)),
            "input": Variable(("step",), self.input, "1"),
            "part": Variable(("step",), part),
        }
        if "target" in self.inputs:
            target = np.full(steps, np.nan)
            target[: len(self.inputs["target"])] = self.inputs["target"]
            variables["target"] = Variable(("step",), target)
        with suppress(NotMeasuredError):
            variables |= self._fitted_variables(states)
        if "node_names" in self.inputs:
            variables["node_name"] = Variable(("node",), self.inputs["node_names"])
        return variables | (self.capture.variables(store) if self.capture else {})

    def _fitted_variables(self, states: "_States") -> dict[str, Variable]:
        bank, is_filtered = self._bank(states)
        table = bank.design.table(fixed_point=False)
        column = np.repeat(np.arange(self.columns), np.diff(table.starts))
        terms = {"column": column, "node": table.channel, "lag": table.lag, "tap": table.tap}
        variables = {f"term_{name}": Variable(("term",), each) for name, each in terms.items()}
        for task in self.tasks:
            found = self._score(task, bank, is_filtered, states)
            if task.delays:
                recall = self.inputs.get("recall")
                if recall is None:
                    others = (each.recall for each in self._controls(task, states.values))
                    recall = np.array([found.recall, *others])
                variables["features"] = Variable(("features",), np.array([*FEATURES.values()]))
                variables["delay"] = Variable(("delay",), np.arange(1, task.delays + 1))
                variables["recall"] = Variable(("features", "delay"), recall, "1")
                continue
            prediction = np.full(len(self.input), np.nan)
            for rows in task.passes(self.columns):
                fit = found.readout.predict(states.filtered(bank, rows))
                prediction[rows.start : rows.stop] = fit[:, 0]
            variables["prediction"] = Variable(("step",), prediction)
            variables["weight"] = Variable(("column",), found.readout.weights[:, 0])
            variables["offset"] = Variable((), np.array(found.readout.offset[0]))
        return variables

    def plots(self, data: "xarray.Dataset") -> Iterator[Plot]:
        return plots.run_plots(data)

    def sweep_plots(self, data: "xarray.Dataset", axes: list[str]) -> Iterator[Plot]:
        return plots.against_nodes(data, axes, ("test_error", "rank", "capacity"))


def _stored_design(store: Records) -> tuple[FirDesign, dict[str, Any]]:
    content = json.loads(store.readings("design").values[0].item())
    if content["format"] > DESIGN_FORMAT:
        raise InputError(
            f"this run's filters have format {content['format']}; upgrade photonic-hil"
        )
    columns = tuple(tuple(Term(*term) for term in column) for column in content["columns"])
    return FirDesign(columns), content["asked"]


class _States:
    """A run's node states, read when first needed, and their passes through a bank."""

    def __init__(self, experiment: Reservoir, store: Records) -> None:
        self.inputs, self.capture, self.store = experiment.inputs, experiment.capture, store

    @cached_property
    def so_far(self) -> Floats:
        return self.capture.states(self.store, "series") if self.capture else self.inputs["states"]

    @cached_property
    def values(self) -> Floats:
        if np.isnan(self.so_far[-1]).any():
            raise NotMeasuredError("the reservoir has not run through the whole series yet")
        return self.so_far

    @cached_property
    def _scale(self) -> Scale | None:
        return self.capture.scale(self.store) if self.capture else None

    def _pass(self, bank: Bank, rows: range) -> Pass:
        return bank.one_pass(self.values[rows.start - bank.history : rows.stop], self._scale)

    def filtered(self, bank: Bank, rows: range) -> Floats:
        return self._pass(bank, rows).on_host()[bank.history :]

    def filter_stage(self, task: Task, bank: Bank, setup: dict[Any, Any]) -> Stage:
        """Of each pass it stores a QR factor, which is all that the readout needs of the sums."""
        name, passes = f"filter {task.name}", task.passes(bank.columns)
        if self.store.done(name) < len(passes):
            self._pass(bank, passes[0])  # reads the states now, while the bench is watched

        def block(index: int) -> Block:
            # A copy, since the bank would keep all the states alive through a view.
            return [Step({SAMPLES: Samples(self._pass(bank, passes[index]).samples.copy())})]

        def reduce(sums: NDArray[Any], blocks: NDArray[Any]) -> Floats:
            rows = passes[blocks[0]]
            features = self._pass(bank, rows).features(sums[0])[bank.history :]
            return factorise(features, task.targets(rows))[None]

        setup = setup | {DESIGN: bank.loaded}
        return Stage(name, setup, len(passes), block, "fir", reduce=reduce, batch=1)
