"""The share of a simulated sweep that one worker does at a time."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hil.backend import Twin
from hil.experiment import Arrays, Metrics
from hil.job import Job, choose_backend
from hil.readings import Readings
from hil.records import Memory
from hil.sweeps.axes import LENGTH
from hil.sweeps.experiment import Sweep
from hil.sweeps.grid import Grid, Index

_TAPS = 64  # lengths in one pass


class Task(NamedTuple):
    grid: Grid
    measurements: Sequence[Index]  # they differ in the fibre's length alone
    inputs: Arrays


class Outcome(NamedTuple):
    stages: dict[str, tuple[int, Readings]]
    scores: dict[int, Metrics]


def remaining_tasks(sweep: Sweep) -> Iterator[Task]:
    """Tasks depend on the protocol alone, so neither workers nor a resume can change the noise."""
    grid = sweep.grid
    length = next((n for n, axis in enumerate(grid.axes) if axis.key == LENGTH), None)
    if not sweep.job.experiment_type.tappable or "spool" in sweep.bench.instruments:
        length = None
    for first in grid.measurements(besides=length):
        together = list(grid.varying(first, [] if length is None else [length]))
        for start in range(0, len(together), _TAPS):
            if grid.number(together[start]) not in sweep.scores:
                yield Task(grid, together[start : start + _TAPS], sweep.inputs_of(first))


def perform(task: Task) -> Outcome:
    grid, outcome = task.grid, Outcome({}, {})
    jobs = [grid.job(index, task.inputs) for index in task.measurements]
    simulator = _SharedPasses(
        [job.bench.fiber.length for job in jobs] if len(jobs) > 1 else [],
        grid.number(task.measurements[0]),
    )
    for measurement, job in zip(task.measurements, jobs, strict=True):
        with job.blaming_the_protocol():
            records = simulator(job)
        for stage in records.stages:
            name = grid.readings_prefix(measurement) + stage
            outcome.stages[name] = (records.done(stage), records.readings(stage))
        for index in grid.analyses(measurement):
            point = job if index == measurement else grid.job(index, task.inputs)
            point.simulator = simulator
            outcome.scores[grid.number(index)] = point.experiment.analyze(records).metrics
    return outcome


class _SharedPasses:
    """Simulates a job, or a control made from it, once for all lengths and analyses."""

    def __init__(self, lengths: list[float], point: int) -> None:
        self.lengths, self.point = sorted(lengths), point
        self.passes: dict[str, Memory] = {}

    def __call__(self, job: Job) -> Memory:
        tapped = bool(self.lengths) and job.bench.fiber.length in self.lengths
        what = json.dumps(
            job.what_is_measured(besides=[LENGTH] * tapped), default=str, sort_keys=True
        )
        if what not in self.passes:
            seed = np.random.SeedSequence([job.protocol.seed, self.point]).generate_state(1)
            twin = choose_backend("sim", job.bench, int(seed[0]))
            assert isinstance(twin, Twin)
            if tapped:
                twin.tap(self.lengths)
            self.passes[what] = job.simulate(twin)
        records = self.passes[what]
        if not tapped:
            return records
        tap, one = self.lengths.index(job.bench.fiber.length), Memory()
        for stage in records.stages:
            readings = records.readings(stage)
            one.append(
                stage, records.done(stage), readings._replace(values=readings.values[:, tap])
            )
        return one
