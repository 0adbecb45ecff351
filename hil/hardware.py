"""The `hardware` back-end: real drivers at the bench file's addresses, under a watchdog."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from hil.bench import MANUAL, Bench, driver_class
from hil.clock import Clock, WallClock
from hil.errors import InputError
from hil.guard.leash import Leash
from hil.manual import manual
from hil.parts import Part
from hil.roles import ROLES, Instrument
from hil.safe_state import make_safe
from hil.transcripts_recorder import RecordedBackend


def _real_instrument(name: str, part: Part, clock: Clock) -> Instrument:
    if part.driver == MANUAL:
        return manual(name, part, clock)
    driver = driver_class(part)
    if driver is None:
        raise InputError(f"{name}: no driver, so it exists only in simulation; start from comb-lab")
    if driver.needs_address and not part.address:
        raise InputError(f"{name}: no address; fill in instruments.{name}.address in a bench file")
    return driver(name, part, clock)


def _real_instruments(parts: Mapping[str, Part], clock: Clock) -> dict[str, Instrument]:
    instruments, problems = {}, []
    for name, part in parts.items():
        try:
            instruments[name] = _real_instrument(name, part, clock)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    return instruments


def wall_clock(bench: Bench) -> WallClock:
    return WallClock(bench.emulated.speed if bench.emulated else 1.0)


class HardwareBackend(RecordedBackend):
    name = "hardware"
    real = True

    def __init__(self, bench: Bench, seed: int) -> None:
        super().__init__(bench, seed)
        self.clock = wall_clock(bench)
        self.instruments = _real_instruments(bench.instruments, self.clock)
        self.leash = Leash(bench)
        self.clock.pulse = self.leash.beat

    @contextmanager
    def open(self) -> Iterator[dict[str, Instrument]]:
        with self.leash, self.recorded(self.instruments):
            yield self.instruments

    def watchers(self) -> list[Callable[[], None]]:
        return [self.leash.check]

    def begin_run(self, folder: Path) -> None:
        self.leash.run = folder
        super().begin_run(folder)


class Switchboard:
    """Reaches the instruments that can be switched off, from outside a run."""

    def __init__(self, bench: Bench, faults: Mapping[str, str] | None = None) -> None:
        """`faults` says why a source is missing from the bench."""
        self.clock = wall_clock(bench)
        parts = {n: part for n, part in bench.instruments.items() if ROLES[part.role].safe_state}
        self.by_hand = [name for name, part in parts.items() if part.driver == MANUAL]
        wired = {name: part for name, part in parts.items() if name not in self.by_hand}
        self.faults = dict(faults or {})
        self.instruments: dict[str, Instrument] = {}
        for name, part in wired.items():
            try:
                self.instruments[name] = _real_instrument(name, part, self.clock)
            except InputError as error:
                if not bench.has_addresses:
                    raise
                self.faults[name] = str(error)

    def make_safe(self) -> dict[str, str]:
        try:
            problems = make_safe(self.instruments, self.clock, unreachable=self.faults)
        finally:
            for instrument in self.instruments.values():
                instrument.close()
        return problems | {name: f"{name}: switch it off by hand" for name in self.by_hand}

    def worth_retrying(self, problems: Mapping[str, str]) -> bool:
        return any(name in problems for name in self.instruments)
