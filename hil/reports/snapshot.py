"""One moment of a run. Slow work on it never holds a database that the run may still write."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hil.api import as_dataset
from hil.errors import HilError
from hil.experiment import Analysis, Arrays, Experiment
from hil.job import Job
from hil.records import Records
from hil.store import DATABASE, Store
from hil.sweeps.experiment import Sweep

if TYPE_CHECKING:
    import xarray

JOURNAL = f"{DATABASE}-wal"


class Progress(NamedTuple):
    what: str
    done: int
    total: int


class _Copy(Store):
    def __init__(self, source: Store) -> None:
        super().__init__(None, "rw")
        with source._explained():
            source._db.backup(self._db)


class Snapshot:
    def __init__(self, name: str, store: Store) -> None:
        self.name, self.store = name, store
        self.facts: dict[str, Any] = store.facts() | {"events": store.events()}
        self.status: str = self.facts["status"]
        self.job = Job.stored(store)
        self.derived: Arrays = {}

    @classmethod
    @contextmanager
    def take(cls, folder: Path, derived: Arrays | None = None) -> Iterator["Snapshot"]:
        """`derived`, from an earlier snapshot of this run, spares working it out again."""
        name = folder.resolve().name
        with Store.open(folder) as store:
            status = store.status()
            if status == "finished" and not (folder / JOURNAL).exists():
                yield cls(name, store)
                return
            copy = _Copy(store)
        with copy:
            if copy.status() == "running" and status == "interrupted":
                copy.put_facts({"status": status})
            if derived and copy.status() != "finished":
                copy.put_arrays(derived | copy.arrays())
            yield cls(name, copy)

    def analyze(self) -> Analysis:
        """The stored result of a finished run. Any other is analysed, and `dataset` gains that."""
        if self.status == "finished":
            return Analysis(self.facts["metrics"], {}, self.facts["details"])
        analysis = self.job.experiment.analyze(self.store)
        self.derived = analysis.arrays
        self.job.experiment.inputs |= analysis.arrays
        self.facts |= {"metrics": analysis.metrics, "details": analysis.details}
        return analysis

    def dataset(self) -> "xarray.Dataset":
        return as_dataset(self.job.experiment, self.store, self.facts)

    def progress(self) -> Iterator[Progress]:
        experiment, store = self.job.experiment, self.store
        if self.status == "finished":
            return
        if not isinstance(experiment, Sweep):
            yield from _open_stage(experiment, store)
            return
        grid, begun = experiment.grid, experiment.begun(store)
        stage = list(_open_stage(*experiment.point(begun[-1], store))) if begun else []
        each = len(list(grid.analyses(grid.first)))
        yield Progress("Points", (len(begun) - len(stage)) * each, grid.size)
        yield from stage


def _open_stage(experiment: Experiment, records: Records) -> Iterator[Progress]:
    with suppress(HilError):
        for number, stage in enumerate(experiment.stages(records), 1):
            if (done := records.done(stage.name)) < stage.count:
                yield Progress(f"Stage {number}, {stage.name}", done, stage.count)
                return
