"""Carrying a job through: check it, measure, analyse, and record how it ended."""

import platform
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil import firmware
from hil.backend import Backend, Twin
from hil.catalog import PathLike
from hil.errors import HilError, InputError, LimitError
from hil.experiment import Analysis, Metrics
from hil.guard.on_failure import report_failure
from hil.interrupts import deferred_signals, immediate_signals
from hil.job import Job, Overrides, read_bench
from hil.limits import Limits
from hil.orchestrator import WORKING_SILENCE, Progress, measure
from hil.planning import Plan, plan
from hil.roles import EMULATED_SERIAL, Identity
from hil.station import Station
from hil.store import Store, require_vacant, timestamp
from hil.streams import to_stderr
from hil.sweeps.experiment import Sweep
from hil.sweeps.farm import Workers, farm_out
from hil.units import format_duration

ALL_CORES = Workers()
RUNS_FOLDER = Path("runs")
_RECORDED_PACKAGES = ("photonic-hil", "numpy", "numba", "scikit-learn")


@dataclass(frozen=True)
class Result:
    """How a run ended. It can be passed wherever the run's folder is wanted."""

    run: Path | None  # None if it ended before anything was stored
    backend: str
    status: str
    metrics: Metrics = field(default_factory=dict)
    summary: list[str] = field(default_factory=list, repr=False)
    emulators: bool = False  # whether the hardware's addresses were emulators'
    error: BaseException | None = None
    details: dict[str, Any] = field(default_factory=dict, repr=False)

    def as_json(self) -> dict[str, Any]:
        ending = {"backend": self.backend, "status": self.status, "metrics": self.metrics}
        flag = {"emulators": True} if self.emulators else {}
        return {"run": self.run and str(self.run), **ending, **flag, **self.details}

    def or_raise(self) -> "Result":
        if self.error is not None:
            if self.run:
                self.error.add_note(f"The run so far is in {self.run}")
            raise self.error
        return self

    def __fspath__(self) -> str:
        return str(self.run)


@dataclass(frozen=True)
class Audience:
    """Who hears about a run while it goes."""

    notify: Callable[[str], None] = to_stderr
    progress: Progress | None = None


def describe_backend(backend: str, emulators: bool) -> str:
    return f"the {backend} back-end" + (", at the addresses of emulators" if emulators else "")


def start(
    job: Job,
    backend: Backend,
    out: Path | None,
    audience: Audience,
    keep: bool = True,
    workers: Workers = ALL_CORES,
) -> Result:
    """Without `keep`, nothing is written."""
    if out is not None:
        require_vacant(out)
    return _Session(job, backend, audience, out=out, keep=keep).carry_out(workers)


def resume(
    folder: Path, audience: Audience, bench: PathLike | None = None, workers: Workers = ALL_CORES
) -> Result:
    """Measure what a run still lacks. `bench` supplies new addresses."""
    with Store.open(folder, write=True) as store:
        facts = store.facts()
        if facts["status"] == "finished":
            return _result(
                store, Job.stored(store), Analysis(facts["metrics"], {}, facts["details"])
            )
        job, real = Job.stored(store, drivers=True), facts["backend"] == "hardware"
        if bench is not None:
            today = read_bench(bench, {})
            job = job.with_addresses_of(today)
            if real:  # the run must also be safe on the bench as this file has it
                _require_sound(plan(Job(job.protocol_file, today, job.folders, store.arrays())))
        elif real:
            require_passwords(job)
        if all(folder.is_dir() for folder in job.folders):
            _require_same_inputs(job)
        else:
            audience.notify(
                "the run's project folder is gone; going on with the data that it stored"
            )
        return _Session(job, job.backend(facts["backend"]), audience, store=store).carry_out(
            workers
        )


def require_passwords(job: Job) -> None:
    for name, part in job.bench.instruments.items():
        if part.options.get("password"):
            raise InputError(f"the {name}'s password is not stored; give --bench FILE")


def analyze(folder: Path, overrides: Overrides) -> Result:
    """Score a run's readings again. The run is not changed."""
    with Store.open(folder) as store:
        job = Job.stored(store)
        for key in overrides:
            if not job.experiment_type.is_analysis_key(key) or key in (job.protocol.sweep or ()):
                raise InputError(
                    f"--set {key}: only a new run can change that; analysis can change "
                    + (", ".join(job.experiment_type.analysis_keys) or "nothing")
                )
        job = job.with_values(overrides)
        with store.transaction():
            return _result(store, job, job.experiment.analyze(store))


def _result(store: Store, job: Job, analysis: Analysis, files: Sequence[Path] = ()) -> Result:
    facts = store.facts()
    heading = [job.protocol.description] if job.protocol.description else []
    if not store.stage_names() and not job.protocol.sweep:
        heading.append("Nothing was measured or simulated: the data came from files.")
    written = [f"Written: {path}" for path in files]
    return Result(
        store.folder and store.folder.resolve(),
        facts["backend"],
        store.status(),
        analysis.metrics,
        [*heading, *job.experiment.summary(analysis), *written],
        facts["emulators"],
        details=analysis.details,
    )


class _Session:
    """One go at a run: its first, which creates the store once connected, or a resume."""

    def __init__(
        self,
        job: Job,
        backend: Backend,
        audience: Audience,
        out: Path | None = None,
        store: Store | None = None,
        keep: bool = True,
    ) -> None:
        self.job, self.backend, self.audience = job, backend, audience
        self.out, self.store, self.keep = out, store, keep
        self.began = False
        self.emulators = backend.real and job.bench.emulated is not None
        self.early_notices: list[str] = []

    def carry_out(self, workers: Workers) -> Result:
        self.workers = workers
        self._check()
        with deferred_signals() as stop_if_asked, ExitStack() as stack:
            try:
                return self._measure_and_analyze(stack, stop_if_asked)
            except (Exception, KeyboardInterrupt) as error:
                if isinstance(error, InputError) and not self.began:
                    raise
                return self._cut_short(error)

    def _check(self) -> None:
        """Refuse what can be seen to be impossible, before anything is set or written."""
        job = self.job
        if self.workers.scheduler and not (job.protocol.sweep and isinstance(self.backend, Twin)):
            raise InputError("--scheduler is for a protocol with a sweep, on the sim back-end")
        if job.protocol.sweep or not self.backend.real:  # otherwise the plan lists all at once
            with job.blaming_the_protocol():
                job.experiment.preflight(self.backend)
        if self.backend.real:
            expected = plan(job)
            _require_sound(expected)
            for warning in expected.warnings:
                self._notify(f"warning: {warning}")
            self._notify(f"planned: {format_duration(expected.duration_s)} for the whole run")

    def _measure_and_analyze(self, stack: ExitStack, stop_if_asked: Callable[[], None]) -> Result:
        job, experiment = self.job, self.job.experiment
        with (
            job.blaming_the_protocol(),
            Station.open(self.backend, Limits(job.bench), self._notify, stop_if_asked) as station,
        ):
            station.clock.pulse(WORKING_SILENCE)
            store = self._begin(stack, station.identities)
            progress = self.audience.progress
            if isinstance(experiment, Sweep) and isinstance(self.backend, Twin):
                with immediate_signals():
                    farm_out(experiment, store, self.workers, progress, self._notify)
            else:
                measure(station, experiment.stages(store), store, progress)
        stop_if_asked()
        with immediate_signals():
            analysis = experiment.analyze(store)
        files = []
        if store.folder:
            for name, document in experiment.files(analysis).items():
                document.write(store.folder / name)
                files.append(store.folder / name)
        with store.transaction():
            store.put_arrays(analysis.arrays)
            self._end(store, "finished", metrics=analysis.metrics)
            store.put_facts({"details": analysis.details})
        return _result(store, job, analysis, files)

    def _begin(self, stack: ExitStack, identities: dict[str, Identity]) -> Store:
        found = {name: identity._asdict() for name, identity in identities.items()}
        self.emulators |= self.backend.real and any(
            identity.serial.startswith(EMULATED_SERIAL) for identity in identities.values()
        )
        if self.store is None:
            facts = self.job.facts() | {
                "backend": self.backend.name,
                "emulators": self.emulators,
                "instruments": found,
                "versions": _versions(),
            }
            folder = self.out or _new_folder(self.job) if self.keep else None
            self.store = stack.enter_context(
                Store.create(folder, facts, self.job.experiment.inputs)
            )
        else:
            _require_same_instruments(self.store.facts()["instruments"], identities)
        for change in firmware.changes(found) if self.backend.real else ():
            self._notify(f"warning: {change}")
        self.began = True
        if self.store.folder:
            self.backend.begin_run(self.store.folder.resolve())
        with self.store.transaction():
            addresses = {"bench": self.job.facts()["bench"]}
            self.store.put_facts({"status": "running", "ended": None, "error": None} | addresses)
            self.store.log("connected", {"instruments": found, "versions": _versions()})
            for text in self.early_notices:
                self.store.log("notice", text)
        return self.store

    def _cut_short(self, error: BaseException) -> Result:
        status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
        folder = self.store.folder.resolve() if self.store and self.store.folder else None
        if self.store and self.began:
            with suppress(HilError):  # on a full disk it stays unended, which reads as interrupted
                self._end(self.store, status, error=str(error))
        if self.backend.real and not getattr(error, "by_the_user", False):
            report_failure(self.job.bench, folder, str(error), self._notify)
        return Result(folder, self.backend.name, status, emulators=self.emulators, error=error)

    def _end(self, store: Store, status: str, **outcome: Any) -> None:
        with store.transaction():
            store.put_facts({"status": status, "ended": timestamp()} | outcome)
            store.log(status, outcome)

    def _notify(self, text: str) -> None:
        self.audience.notify(text)
        if self.store and self.began:
            with suppress(HilError):
                self.store.log("notice", text)
        else:
            self.early_notices.append(text)


def _require_sound(expected: Plan) -> None:
    if expected.problems:
        lines = ["the plan for this run fails, so nothing was touched:", *expected.problems]
        raise LimitError("\n  ".join(lines))


def _require_same_inputs(job: Job) -> None:
    stored = job.experiment.inputs
    for name, array in job.experiment.read_inputs().items():
        if name not in stored or not _alike(array, stored[name]):
            fix = "restore the file, or start a new run"
            raise InputError(f"the data has changed since this run began (its {name}); {fix}")


def _alike(array: NDArray[Any], other: NDArray[Any]) -> bool:
    if array.shape != other.shape or array.dtype.kind != "f":
        return np.array_equal(array, other)
    # Derived arrays may differ in their last digits on another computer.
    return np.allclose(array, other, rtol=1e-11, atol=1e-13 * np.abs(other).max(initial=0))


def _require_same_instruments(stored: dict[str, Any], identities: dict[str, Identity]) -> None:
    for name, identity in identities.items():
        before = Identity(**stored[name])
        if identity != before:
            raise InputError(
                f"{name}: its identity has changed from '{before}' to '{identity}'; readings from"
                " the two cannot be joined, so start a new run"
            )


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


def _versions() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in _RECORDED_PACKAGES}
    return versions | {"python": platform.python_version(), "system": platform.system()}
