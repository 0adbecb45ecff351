"""A copy of a run in memory, so that slow work on it never holds the run's database."""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hil.api import as_dataset
from hil.errors import HilError
from hil.experiment import Analysis
from hil.job import Job
from hil.records import Chunk, Memory
from hil.store import Store

if TYPE_CHECKING:
    import xarray


class Progress(NamedTuple):
    stage: str
    number: int  # of the stage, from 1
    done: int
    blocks: int


class Snapshot(Memory):
    """`earlier`, a snapshot of the same run, lends what its experiment has already worked out."""

    def __init__(self, folder: Path, earlier: "Snapshot | None" = None) -> None:
        # No transaction, which would lock a resume out. Readings are only appended and the status
        # is read first, so the copy holds at least what its status promises.
        with Store.open(folder) as store:
            self.status = store.status()
            self._facts = store.facts() | {"status": self.status}
            self.events = store.events()
            still_going = earlier is not None and earlier.status == self.status == "running"
            self.job: Job = earlier.job if earlier and still_going else Job.stored(store)
            fetched = {name: _fetched(store.chunks(name)) for name in store.stage_names()}
            last_time = store.last_time()
        super().__init__({name: list(chunks) for name, chunks in fetched.items()})
        self._last_time = last_time
        self.name = folder.resolve().name

    def facts(self) -> dict[str, Any]:
        return self._facts

    def analysis(self) -> Analysis:
        """The stored result of a finished run; for any other, that of the readings so far."""
        if self.status == "finished":
            return Analysis(self._facts["metrics"], {}, self._facts["details"])
        return self.job.experiment.analyze(self)

    def dataset(self, analysis: Analysis | None = None) -> "xarray.Dataset":
        """What `hil.load` gives, or would give if `analysis` were stored."""
        experiment, facts = copy(self.job.experiment), self._facts | {"events": self.events}
        if analysis is not None:
            experiment.inputs = experiment.inputs | analysis.arrays
            facts |= {"metrics": analysis.metrics, "details": analysis.details}
        return as_dataset(experiment, self, facts)

    def progress(self) -> Progress | None:
        """Of the first stage that is not complete."""
        if self.status != "finished":
            with suppress(HilError):
                for number, stage in enumerate(self.job.experiment.stages(self), 1):
                    if (done := self.done(stage.name)) < stage.count:
                        return Progress(stage.name, number, done, stage.count)
        return None


def _fetched(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Taking the first chunk runs the query; the others can be unpacked with the store closed."""
    return chain(list(islice(chunks, 1)), chunks)
