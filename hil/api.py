"""The commands as Python functions."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hil import comparison, planning, runs
from hil.catalog import PathLike
from hil.errors import InputError
from hil.experiment import Experiment
from hil.interrupts import deferred_signals
from hil.job import Job, Overrides
from hil.off_switch import switch_off
from hil.prediction import prediction_job
from hil.records import Records
from hil.runs import Result
from hil.store import FORMAT_VERSION, Store
from hil.sweeps.experiment import Sweep
from hil.sweeps.farm import Workers

if TYPE_CHECKING:
    import xarray


def run(
    protocol: PathLike,
    *,
    bench: PathLike | None = None,
    backend: str | None = None,
    set: Overrides | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    transcript: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Result:
    """Do what `hil run` does. A run that does not finish is stored, and its error raised."""
    job, folder = Job.load(protocol, bench, set, seed), Path(out) if out else None
    chosen, farm = job.backend(backend, transcript), Workers(workers, scheduler)
    return runs.start(job, chosen, folder, runs.Audience(), workers=farm).or_raise()


def plan(
    protocol: PathLike,
    *,
    bench: PathLike | None = None,
    set: Overrides | None = None,
    seed: int | None = None,
) -> planning.Plan:
    """A run's duration, powers and breaches, from a dry run on the simulated twin."""
    return planning.plan(Job.load(protocol, bench, set, seed))


def resume(
    run: PathLike,
    *,
    bench: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Result:
    """Measure what a run still lacks. `bench` supplies new addresses, and nothing else."""
    return runs.resume(Path(run), runs.Audience(), bench, Workers(workers, scheduler)).or_raise()


def predict(
    run: PathLike,
    data: PathLike,
    *,
    backend: str | None = None,
    bench: PathLike | None = None,
    out: PathLike | None = None,
) -> Result:
    """Do what `hil predict` does. `hil.load` of the result has the `prediction` of each row."""
    job, folder = prediction_job(run, data, bench, backend), Path(out) if out else None
    return runs.start(job, job.backend(backend), folder, runs.Audience()).or_raise()


def off(bench: PathLike, *, set: Overrides | None = None) -> list[str]:
    """End any run on a real bench and switch it off. Returns the instruments confirmed off.

    `bench` may also be a protocol or a run's folder.
    """
    with deferred_signals():
        return switch_off(bench, set or {})


def analyze(run: PathLike, *, set: Overrides | None = None) -> Result:
    """Score a run's stored readings again, with no light. The run is not changed."""
    return runs.analyze(Path(run), set or {})


def compare(run: PathLike, other: PathLike | None = None) -> comparison.Comparison:
    """Set a run against its simulated twin, or another run."""
    return comparison.compare(Path(run), Path(other) if other else None)


def load(run: PathLike, point: int | None = None) -> "xarray.Dataset":
    """A run's readings, with units. A run that was cut, or is going, gives what there is.

    A sweep gives its metrics, or all the readings of the `point` with that number.
    """
    with Store.open(Path(run)) as store, store.transaction():
        facts = store.facts() | {"status": store.status(), "events": store.events()}
        return as_dataset(Job.stored(store).experiment, store, facts, point)


def report(run: PathLike, *, out: PathLike | None = None) -> Path:
    """Write a run's page, and its figures in a folder beside it. Returns the page's path."""
    from hil.reports.writing import write_report

    return write_report(Path(run), Path(run if out is None else out))


def export(
    run: PathLike, file: PathLike, *, point: int | None = None, force: bool = False
) -> list[Path]:
    """Write a run to a .nc or .csv file, replacing one only with `force`. Returns those written."""
    from hil.reports.exporting import write_export

    return write_export(Path(run), Path(file), force, point)


def as_dataset(
    experiment: Experiment, records: Records, facts: Mapping[str, Any], point: int | None = None
) -> "xarray.Dataset":
    """The facts and metrics become attributes, in forms that netCDF can hold."""
    import xarray

    if point is not None:
        if not (isinstance(experiment, Sweep) and 0 <= point < experiment.grid.size):
            raise InputError(f"this run is not a sweep with a point {point}")
        scores = experiment.scores.get(int(point), {})
        facts = {**facts, "point": int(point), "metrics": scores, "details": None}
        experiment, records = experiment.point(experiment.grid.index(int(point)), records)
    variables, facts = experiment.variables(records), {**facts, **experiment.attributes()}
    attributes = facts.pop("metrics", {}) | {"format_version": FORMAT_VERSION}
    for key, value in facts.items():
        if value is not None:
            attributes[key] = json.dumps(value) if isinstance(value, dict | list | bool) else value
    attributes = {key: value for key, value in attributes.items() if key not in variables}
    return xarray.Dataset(
        {
            name: (dims, values, {"units": units} if units else {})
            for name, (dims, values, units) in variables.items()
        },
        attrs=attributes,
    )
