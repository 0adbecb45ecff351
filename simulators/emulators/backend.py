"""The `emulated` back-end: real drivers, over loopback, on emulators of the simulated bench."""

from collections.abc import Iterator
from contextlib import contextmanager

from hil import catalog
from hil.backend import Emulation
from hil.bench import MANUAL, Bench, driver_class
from hil.clock import VirtualClock, WallClock
from hil.errors import InputError
from hil.roles import ROLES, Instrument
from hil.transcripts_recorder import RecordedBackend

from .rack import Rack


class EmulatedBackend(RecordedBackend, Emulation):
    """A part with no emulator, such as one set by hand, is played by its simulated twin."""

    name = "emulated"

    def __init__(self, bench: Bench, seed: int) -> None:
        super().__init__(bench, seed)
        known = catalog.plugins("emulator")
        self.unemulated = [
            name
            for name, part in bench.instruments.items()
            if (part.driver or "").lower() not in known
        ]
        if len(self.unemulated) == len(bench.instruments):
            raise InputError("this bench has no driver with an emulator; try --bench comb-lab")
        self.clock = WallClock(bench.emulated.speed) if bench.emulated else VirtualClock()

    @contextmanager
    def open(self) -> Iterator[dict[str, Instrument]]:
        with Rack(self.bench, self.clock, self.seed) as self.rack:
            instruments: dict[str, Instrument] = dict(self.rack.twins)
            for name, address in self.rack.addresses.items():
                part = self.bench.instruments[name].model_copy(update={"address": address})
                driver = driver_class(part)
                assert driver
                instruments[name] = driver(name, part, self.clock)
            with self.recorded(instruments):
                yield instruments

    def begin_block(self, key: int) -> None:
        with self.rack.lock:
            self.rack.path.begin_block(key)

    @contextmanager
    def serve(self) -> Iterator[dict[str, str]]:
        for name in self.unemulated:
            part = self.bench.instruments[name]
            if part.driver != MANUAL or ROLES[part.role].safe_state:
                fix = "use --backend emulated, where its simulated twin stands in"
                raise InputError(
                    f"{name}: it has no emulator that another program can reach; {fix}"
                )
        self.clock = WallClock(self.bench.emulated.speed if self.bench.emulated else 1.0)
        with Rack(self.bench, self.clock, self.seed) as rack:
            with rack.lock:
                for (name, setting), value in self.bench.presets().items():
                    if name in self.unemulated:
                        rack.twins[name].set(setting, value)
            yield rack.addresses
