"""The commands as Python functions."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from hil import runs
from hil.job import Job, Overrides
from hil.runs import Result
from hil.store import FORMAT_VERSION, Store

if TYPE_CHECKING:
    import xarray

PathLike = str | os.PathLike[str]


def run(
    protocol: PathLike,
    *,
    bench: PathLike | None = None,
    backend: str | None = None,
    set: Overrides | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
) -> Result:
    """Do what `hil run` does. A run that does not finish is stored, and its error raised."""
    job = Job.load(os.fspath(protocol), os.fspath(bench) if bench else None, set, seed)
    return _finished(runs.start(job, backend, Path(out) if out else None, runs.Audience()))


def analyze(run: PathLike, *, set: Overrides | None = None) -> Result:
    """Score a run's stored readings again, with no light. The run is not changed."""
    return runs.analyze(Path(run), set or {})


def load(run: PathLike) -> "xarray.Dataset":
    """A run's readings, with units. A run that was cut, or is going, gives what there is."""
    import xarray

    with Store.open(Path(run)) as store, store.transaction():
        variables = Job.stored(store).experiment.variables(store)
        facts = store.facts()
        facts.update(status=store.status(), events=store.events())
    attributes = facts.pop("metrics", {}) | {"format_version": FORMAT_VERSION}
    for key, value in facts.items():
        if value is not None:
            attributes[key] = json.dumps(value) if isinstance(value, dict | list | bool) else value
    return xarray.Dataset(
        {
            name: (dims, values, {"units": units} if units else {})
            for name, (dims, values, units) in variables.items()
        },
        attrs=attributes,
    )


def _finished(result: Result) -> Result:
    if result.error is not None:
        result.error.add_note(f"The run so far is in {result.run}")
        raise result.error
    return result
