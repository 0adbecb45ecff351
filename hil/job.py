"""A protocol joined to its bench, checked and ready for any back-end."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from hil import catalog
from hil.backend import Backend
from hil.bench import Bench
from hil.catalog import PathLike
from hil.documents import MAX_DEPTH, Document
from hil.errors import InputError, LimitError
from hil.experiment import Arrays, Experiment
from hil.limits import Limits
from hil.orchestrator import measure
from hil.records import Memory
from hil.station import Station
from hil.steps import Stage
from hil.store import Store
from hil.sweeps.axes import flatten

Overrides = Mapping[str, object]
_BENCH_PREFIX = "bench."
NOT_STORED = "0000"  # stands for a password in a stored run, which may be published


class Folders(NamedTuple):
    """Where relative paths start: those in the protocol's file, and those in options."""

    protocol: Path
    working: Path


def split_overrides(overrides: Overrides) -> tuple[dict[str, object], dict[str, object]]:
    """Those for the protocol, and those for the bench without their prefix."""
    for_bench = {key: value for key, value in overrides.items() if key.startswith(_BENCH_PREFIX)}
    return (
        {key: value for key, value in overrides.items() if key not in for_bench},
        {key.removeprefix(_BENCH_PREFIX): value for key, value in for_bench.items()},
    )


def read_bench(name: PathLike, overrides: Overrides) -> Document:
    """A bench file or shipped bench. The keys of `overrides` may start with `bench.` or not."""
    path = catalog.locate("bench", name)
    return change_bench(_with_base(Document.read(path), path.parent), overrides)


def change_bench(document: Document, overrides: Overrides) -> Document:
    values = {key.removeprefix(_BENCH_PREFIX): value for key, value in overrides.items()}
    return document.with_values(values, f"--set {_BENCH_PREFIX}")


def bench_of(protocol: Document, named: object, folder: Path) -> Document:
    """The bench that a protocol in `folder` names, or has written in place."""
    if isinstance(named, dict):
        return _with_base(protocol.section("bench"), folder)
    return _bench_named_in(protocol, "bench", named, folder, 0)


def _bench_named_in(
    document: Document, key: str, name: object, folder: Path, depth: int
) -> Document:
    try:
        if not isinstance(name, str) or depth > MAX_DEPTH:
            raise InputError("expected one bench's file or name, which does not lead back here")
        path = catalog.locate("bench", name, Path() if document.is_option((key,)) else folder)
    except InputError as error:
        raise document.error(key, str(error)) from None
    return _with_base(Document.read(path), path.parent, depth + 1)


def _with_base(document: Document, folder: Path, depth: int = 0) -> Document:
    """A bench, completed from the one that its `base` key names."""
    data = dict(document.data)
    if "base" not in data:
        return document
    base = _bench_named_in(document, "base", data.pop("base"), folder, depth)
    return replace(document, data=data).over(base)


def choose_backend(
    name: str | None, bench: Bench, seed: int, transcript: PathLike | None = None
) -> Backend:
    if name is None and bench.has_addresses:
        raise InputError(
            "this bench has addresses, so say what is meant: --backend hardware to use the real"
            " instruments, or --backend sim for a dry run"
        )
    backend: Backend = catalog.load_plugin("backend", name or "sim")(bench, seed)
    if transcript is not None:
        backend.play(Path(transcript))
    return backend


class Job:
    def __init__(
        self,
        protocol_file: Document,
        bench_file: Document,
        folders: Folders | None = None,
        inputs: Arrays | None = None,
    ) -> None:
        self.protocol_file, self.bench_file = protocol_file, bench_file
        self.folders = folders or Folders(Path.cwd(), Path.cwd())
        named = _experiment_type(protocol_file)
        self.protocol: Any = protocol_file.validate(named.protocol_type)
        self.experiment_type = named.variant(self.protocol)
        self.bench = bench_file.validate(Bench)
        self._inputs = inputs
        self.simulator: Callable[[Job], Memory] | None = None  # in a sweep, one that shares work

    @classmethod
    def load(
        cls,
        protocol: PathLike,
        bench: PathLike | None = None,
        overrides: Overrides | None = None,
        seed: int | None = None,
    ) -> "Job":
        for_protocol, for_bench = split_overrides(overrides or {})
        path = catalog.locate("protocol", protocol)
        document = Document.read(path).with_values(for_protocol)
        if seed is not None:
            document = document.with_values({"seed": seed}, "--")
        document = flatten(document, pinned=[*(overrides or ()), *["seed"] * (seed is not None)])
        if bench is not None:
            document = document.with_values({"bench": Path(bench).as_posix()}, "--", literal=True)
        named = document.validate(_experiment_type(document).protocol_type).bench
        return cls(
            document,
            change_bench(bench_of(document, named, path.parent), for_bench),
            Folders(path.parent.resolve(), Path.cwd()),
        )

    @classmethod
    def for_bench(
        cls, experiment: str, bench: PathLike, overrides: Overrides | None, seed: int | None = None
    ) -> "Job":
        """An experiment on the bench itself, whose protocol is all defaults."""
        for_protocol, for_bench = split_overrides(overrides or {})
        data = {"experiment": experiment, "bench": Path(bench).as_posix(), "seed": seed or 0}
        return cls(
            Document(experiment, data).with_values(for_protocol), read_bench(bench, for_bench)
        )

    @classmethod
    def stored(cls, store: Store, drivers: bool = False) -> "Job":
        """The job that made a run, with the inputs it had then.

        Without `drivers`, the bench keeps its roles alone, so a run opens on any computer.
        """
        facts = store.facts()
        origins = {tuple(path): origin for path, origin in facts["options"]}
        bench = Document(facts["bench_name"], facts["bench"])
        for name, role in {} if drivers else facts["roles"].items():
            plain: Overrides = {"role": role, "driver": None, "options": {}}
            bench = bench.with_values({f"instruments.{name}.{k}": v for k, v in plain.items()})
        protocol = Document(facts["protocol_name"], facts["protocol"], origins)
        return cls(protocol, bench, Folders(*map(Path, facts["folders"])), store.arrays())

    @cached_property
    def experiment(self) -> Experiment:
        if not self.protocol.sweep:
            return self.experiment_type(self, self._inputs)
        from hil.sweeps.experiment import Sweep

        return Sweep(self, self._inputs)

    def backend(self, name: str | None, transcript: PathLike | None = None) -> Backend:
        return choose_backend(name, self.bench, self.protocol.seed, transcript)

    def facts(self) -> dict[str, Any]:
        origins = self.protocol_file.origins
        return {
            "experiment": self.protocol.experiment,
            "protocol": _without_passwords(self.protocol_file.data),
            "protocol_name": self.protocol_file.name,
            "bench": _without_passwords(self.bench_file.data),
            "bench_name": self.bench_file.name,
            "roles": {name: part.role for name, part in self.bench.instruments.items()},
            "options": [item for item in origins.items() if self.protocol_file.is_option(item[0])],
            "folders": list(map(str, self.folders)),
            "seed": self.protocol.seed,
        }

    def path(self, key: str, written: str) -> Path:
        """A path that the protocol gives under `key`."""
        from_option = self.protocol_file.is_option(tuple(key.split(".")))
        return (self.folders.working if from_option else self.folders.protocol) / written

    def with_values(self, overrides: Overrides) -> "Job":
        """The same job, on the same inputs, with other values."""
        for_protocol, for_bench = split_overrides(overrides)
        job = Job(
            self.protocol_file.with_values(for_protocol),
            change_bench(self.bench_file, for_bench),
            self.folders,
            self.experiment.inputs,
        )
        job.simulator = self.simulator
        return job

    def what_is_measured(self, besides: Iterable[str] = ()) -> tuple[object, object]:
        """The protocol and bench, without these keys and those that only the analysis uses."""
        blank = dict.fromkeys((*self.experiment_type.analysis_keys, *besides))
        for_protocol, for_bench = split_overrides(blank)
        protocol = self.protocol_file.with_values(for_protocol)
        return protocol.data, self.bench_file.with_values(for_bench).data

    def twin(self) -> "Job":
        """This job with no chance in it, and nothing that would stop its simulation halfway."""
        return self.with_values(self.bench.calm())

    def with_addresses_of(self, other: Document) -> "Job":
        """The same job, with the instruments wherever the bench `other` has them.

        Their passwords come along, since a run does not store them, and so does `on_failure`.
        """
        bench = other.validate(Bench)
        for name in self.bench.instruments.keys() | bench.instruments.keys():
            then, now = (each.instruments.get(name) for each in (self.bench, bench))
            if not (then and now and str(then.driver).lower() == str(now.driver).lower()):
                raise InputError(f"{other.name}: its {name} is not the run's; start a new run")
        changes: dict[str, object] = {
            f"bench.{key}": other.data.get(key) for key in ("emulated", "on_failure")
        }
        for name, part in bench.instruments.items():
            at = f"bench.instruments.{name}."
            changes[at + "address"] = json.dumps(part.address)
            if "password" in part.options:
                changes[at + "options.password"] = json.dumps(part.options["password"])
        return self.with_values(changes)

    @contextmanager
    def blaming_the_protocol(self) -> Iterator[None]:
        """Say which line of the protocol asked for a setting that is refused."""
        try:
            yield
        except LimitError as error:
            raise self.locate(error) from None

    def locate(self, error: LimitError) -> LimitError:
        key = self.experiment_type.origins.get(error.key) if error.key else None
        if key is None:
            return LimitError(f"{self.bench_file.name}: {error}")
        return LimitError(self.protocol_file.describe(tuple(key.split(".")), str(error)))

    def simulate(
        self,
        backend: Backend | None = None,
        limits: Limits | None = None,
        stages: Iterable[Stage] | None = None,
    ) -> Memory:
        """Run on the simulated twin, and return the readings."""
        if self.simulator and not (backend or limits or stages):
            return self.simulator(self)
        records, backend = Memory(), backend or self.backend("sim")
        with Station.open(backend, limits or Limits(self.bench), lambda notice: None) as station:
            measure(station, stages or self.experiment.stages(records), records)
        return records


def _without_passwords(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    return {
        key: NOT_STORED if key == "password" and value else _without_passwords(value)
        for key, value in data.items()
    }


def _experiment_type(document: Document) -> type[Experiment]:
    name = document.data.get("experiment")
    if not isinstance(name, str):
        known = ", ".join(catalog.plugins("experiment"))
        raise document.error("experiment", f"this key is required; add it, with one of: {known}")
    try:
        kind = catalog.load_plugin("experiment", name)
    except InputError as error:
        raise document.error("experiment", str(error)) from None
    if not (isinstance(kind, type) and issubclass(kind, Experiment)):
        raise document.error("experiment", f"'{name}' must derive from hil.experiment.Experiment")
    return kind
