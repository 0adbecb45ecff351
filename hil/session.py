"""A bench driven by hand, from a script, a notebook or a test."""

import threading
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

from hil import planning
from hil.backend import Backend
from hil.bench import Bench
from hil.catalog import PathLike
from hil.controls import ask
from hil.documents import Document
from hil.errors import InputError, LimitError, UnsafeError
from hil.job import Overrides, choose_backend, read_bench
from hil.light import EMISSION
from hil.limits import Limits
from hil.roles import ROLES, Detector, Identity
from hil.session_keeper import Keeper
from hil.station import Station
from hil.steps import Changes, Key
from hil.units import parse_quantity


def open(
    bench: PathLike,
    backend: str | None = None,
    set: Overrides | None = None,
    seed: int = 0,
    transcript: PathLike | None = None,
    record: PathLike | None = None,
) -> "Session":
    """Connect to a bench, dark. `transcript` is one to replay, and `record` one to write."""
    bench_file = read_bench(bench, set or {})
    chosen = choose_backend(backend, bench_file.validate(Bench), seed, transcript)
    return Session(bench_file, chosen, None if record is None else Path(record).absolute())


class Session:
    """An open bench, with each instrument as an attribute.

    A refused setting raises an `InputError` and changes nothing. Any other failure, and Ctrl-C,
    makes the bench safe and closes the session.
    """

    def __init__(self, bench_file: Document, backend: Backend, record: Path | None = None) -> None:
        self.bench, self.backend = backend.bench, backend.name
        self._bench_file, self._is_real = bench_file, backend.real
        self._limits = Limits(self.bench)
        self._limits.check_changes(self.bench.presets())
        self._setting = threading.Lock()
        self._keeper = Keeper(backend, self._limits)

        def begin(station: Station) -> dict[str, Identity]:
            if record:
                backend.record(record)
            _apply(station, self.bench.presets())
            return dict(station.identities)

        try:
            self.identities = self._keeper.call(begin)
        except InputError as error:
            self._keeper.close(error)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._keeper.close(error)

    def __getattr__(self, name: str) -> "Handle":
        if name.startswith("_") or name not in self.bench.instruments:
            known = ", ".join(vars(self)["bench"].instruments) if "bench" in vars(self) else ""
            raise AttributeError(f"this bench has no '{name}'; its instruments are: {known}")
        return Handle(self, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.bench.instruments]

    def __repr__(self) -> str:
        state = "closed" if self.closed else "open"
        return f"<{self._bench_file.name} on {self.backend}, {state}>"

    @property
    def closed(self) -> bool:
        return self._keeper.has_ended

    def set(self, settings: Mapping[str, Any]) -> None:
        """Make settings like `{"laser.power": "10 mW"}` in the safe order, and let them settle."""
        changes = {(key := self._key(name)): self._in_si(key, x) for name, x in settings.items()}
        self._limits.check_changes(changes)
        with self._setting, self._keeper.interruptible():
            present = self._keeper.call(lambda station: dict(station.controls.values))
            self._require_known_levels(present, changes)
            if self._is_real and changes.get(EMISSION, present.get(EMISSION)):
                # In the caller's thread, so that the bench stays watched meanwhile.
                problems = planning.survey(self._bench_file, self._limits, present, changes)
                if problems:
                    raise LimitError("\n  ".join(["refused, so nothing was sent:", *problems]))
            self._keeper.call(lambda station: _apply(station, changes))

    def get(self, setting: str) -> Any:
        """A set point like `"laser.power"` as the instrument reports it, or None if it cannot."""
        key = self._key(setting)
        return self._keeper.call(lambda station: station.controls.get(key))

    def read(self, name: str = "detector") -> NDArray[Any]:
        """One reading; from a photodiode, the power in W on each port."""

        def measure(station: Station) -> NDArray[Any]:
            detector = station.instruments.get(name)
            if not isinstance(detector, Detector):
                raise InputError(f"this bench has no detector named '{name}'")
            ask(name, detector.trigger)
            reading: NDArray[Any] = ask(name, detector.fetch)[0]
            return reading

        return self._keeper.call(measure)

    def wait(self, duration: float | str) -> None:
        """Wait on the bench's clock, which takes no time where that clock is virtual."""
        seconds = _number("the wait", duration, "s")
        if not (isinstance(seconds, float) and 0 <= seconds < float("inf")):
            raise InputError(f"cannot wait for {duration!r}; give seconds, or text like '2 min'")
        self._keeper.call(lambda station: station.clock.sleep(seconds))

    def off(self) -> None:
        """Make the bench safe, and keep it open."""

        def switch_off(station: Station) -> None:
            if problems := station.make_safe():
                raise UnsafeError(problems.values())

        self._keeper.call(switch_off)

    def close(self) -> None:
        """Make the bench safe and release it. Raises a failure that no call has raised yet."""
        self._keeper.close()

    def _key(self, setting: str) -> Key:
        name, _, rest = str(setting).partition(".")
        if not rest:
            raise InputError(f"'{setting}' is no setting; write it like 'laser.power'")
        part = self.bench.instruments.get(name)
        if part is None or rest not in ROLES[part.role].settings:
            self._limits.check((name, rest), None)  # which says what there is
        return name, rest

    def _in_si(self, key: Key, value: Any) -> Any:
        setting = ROLES[self.bench.instruments[key[0]].role].settings[key[1]]
        return _number(".".join(key), value, setting.unit) if setting.kind is float else value

    def _require_known_levels(self, present: Changes, changes: Changes) -> None:
        """A source holds whatever its last user left, which no limit has been checked against."""
        known = {*present, *changes}
        for (name, switch), value in changes.items():
            role = ROLES[self.bench.instruments[name].role]
            if switch in role.safe_state and value != role.safe_state[switch]:
                unset = [key for key in role.settings if (name, key) not in known]
                if unset:
                    message = f"set the {name}'s {' and '.join(unset)} before switching it on"
                    raise LimitError(message, (name, switch))


class Handle:
    """One instrument of a session."""

    def __init__(self, session: Session, name: str) -> None:
        self._session, self.name = session, name
        self.settings = ROLES[session.bench.instruments[name].role].settings

    def __repr__(self) -> str:
        return f"<{self.name}: {self._session.identities[self.name]}; {', '.join(self.settings)}>"

    def set(self, **settings: Any) -> None:
        self._session.set({f"{self.name}.{key}": value for key, value in settings.items()})

    def get(self, setting: str) -> Any:
        return self._session.get(f"{self.name}.{setting}")

    def read(self) -> NDArray[Any]:
        return self._session.read(self.name)


def _apply(station: Station, changes: Changes) -> None:
    station.apply(changes)
    station.audit()
    station.controls.settle()


def _number(what: str, value: Any, unit: str) -> Any:
    """Text with a unit, or a number, as an SI float. The limits refuse anything else."""
    if not isinstance(value, str):
        return float(value) if isinstance(value, Real) and not isinstance(value, bool) else value
    try:
        if unit in ("rad", ""):
            return float(value.strip().removesuffix(unit))
        return parse_quantity(value, f"1 {unit}")
    except ValueError as error:
        raise InputError(f"{what}: {error}") from None
