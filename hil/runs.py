"""Carrying a job through: check it, measure, analyse, and record how it ended."""

import platform
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

from hil.backend import Backend
from hil.errors import HilError, InputError, NotMeasuredError
from hil.experiment import Metrics
from hil.interrupts import deferred_signals, immediate_signals
from hil.job import Job, Overrides, choose_backend
from hil.limits import Limits
from hil.orchestrator import Progress, measure
from hil.station import Station
from hil.store import Store, require_vacant, timestamp

RUNS_FOLDER = Path("runs")
_RECORDED_PACKAGES = ("photonic-hil", "numpy", "numba", "scikit-learn")


@dataclass(frozen=True)
class Result:
    """How a run ended. It can be passed wherever the run's folder is wanted."""

    run: Path
    backend: str
    status: str
    metrics: Metrics = field(default_factory=dict)
    summary: list[str] = field(default_factory=list, repr=False)
    error: BaseException | None = None

    def __fspath__(self) -> str:
        return str(self.run)


def to_stderr(text: str) -> None:
    with suppress(OSError, ValueError):  # the terminal may be gone
        print(text, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Audience:
    """Who hears about a run while it goes."""

    notify: Callable[[str], None] = to_stderr
    progress: Progress | None = None


def start(job: Job, backend_name: str | None, out: Path | None, audience: Audience) -> Result:
    backend = choose_backend(backend_name, job.bench, job.protocol.seed)
    if out is not None:
        require_vacant(out)
    _preflight(job)
    facts = job.facts() | {"backend": backend.name}
    with Store.create(out or _new_folder(job), facts, job.experiment.inputs) as store:
        return _carry_out(job, backend, store, audience)


def analyze(folder: Path, overrides: Overrides) -> Result:
    """Score a run's readings again. The run is not changed."""
    with Store.open(folder) as store:
        job = Job.stored(store)
        allowed = job.experiment_type.analysis_keys
        for key in overrides:
            if not any(f"{key}.".startswith(f"{prefix}.") for prefix in allowed):
                raise InputError(
                    f"--set {key}: only a new run can change that; analysis can change "
                    + (", ".join(allowed) or "nothing")
                )
        experiment = job.with_values(overrides).experiment
        with store.transaction():
            metrics, status = experiment.analyze(store).metrics, store.status()
        backend = store.facts()["backend"]
        return Result(folder.resolve(), backend, status, metrics, experiment.summary(metrics))


def _preflight(job: Job) -> None:
    """Refuse what can be seen to be impossible before anything is set or written."""
    limits = Limits(job.bench)
    with Store.create(None, {}, {}) as nothing, job.blaming_the_protocol():
        limits.check_changes(job.bench.presets())
        with suppress(NotMeasuredError):
            for stage in job.experiment.stages(nothing):
                limits.check_changes(stage.setup)
                for step in (*stage.reference, *(stage.block(0) if stage.count else ())):
                    limits.check_changes(step.changes)


def _new_folder(job: Job) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{Path(job.protocol_file.name).stem}"
    for attempt in count(1):
        folder = RUNS_FOLDER / (stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except OSError as error:
            if not folder.exists():
                raise InputError(f"cannot create {folder}: {error.strerror}; use --out") from None
        else:
            break
    return folder


def _carry_out(job: Job, backend: Backend, store: Store, audience: Audience) -> Result:
    assert store.folder
    folder, experiment = store.folder.resolve(), job.experiment

    def notify(text: str) -> None:
        audience.notify(text)
        with suppress(HilError):
            store.log("notice", text)

    try:
        with (
            deferred_signals() as stop_if_asked,
            job.blaming_the_protocol(),
            Station.open(backend, Limits(job.bench), notify, stop_if_asked) as station,
        ):
            identities = {name: found._asdict() for name, found in station.identities.items()}
            with store.transaction():
                store.put_facts({"instruments": identities, "versions": _versions()})
                store.log("connected", identities)
            measure(station, experiment.stages(store), store, audience.progress)
        with immediate_signals():
            metrics, arrays = experiment.analyze(store)
        with store.transaction():
            store.put_arrays(arrays)
            _end(store, "finished", metrics=metrics)
    except (Exception, KeyboardInterrupt) as error:
        status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
        with suppress(HilError):  # on a full disk it stays unended, which reads as interrupted
            _end(store, status, error=str(error))
        return Result(folder, backend.name, status, error=error)
    return Result(folder, backend.name, "finished", metrics, experiment.summary(metrics))


def _end(store: Store, status: str, **outcome: Any) -> None:
    with store.transaction():
        store.put_facts({"status": status, "ended": timestamp(), "error": None} | outcome)
        store.log(status, outcome)


def _versions() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in _RECORDED_PACKAGES}
    return versions | {"python": platform.python_version(), "system": platform.system()}
