"""A bench's emulators, running."""

from contextlib import ExitStack
from typing import Self

from hil import catalog
from hil.bench import Bench
from hil.clock import Clock
from hil.profile import PASS_ALL

from ..instruments import simulate
from ..light_path import LightPath
from .emulator import Emulator
from .servers import open_server
from .timing import RackClock


class Rack:
    """Serves an emulator for each instrument whose driver has one, while it is entered.

    `addresses[name]` is where one listens, always on loopback or a pseudo-terminal. `twins` holds
    the simulated roles of all the bench's instruments and `path` their light; hold `lock` to touch
    either. State outlives connections, and a socket takes several clients at once.

    Faults, on `emulators[name]`:

    - `inject(kind, after=0, count=1)` lets `after` replies through and spoils the next `count`.
      Requests that get no reply are not counted. The request itself is always carried out.
        late     the reply comes 1.25 `part.timeout` + 20 ms of wall time later
        partial  it breaks off; half of the time the rest follows late
        garbled  one to three bytes are not text; on an ITLA, one bit is flipped
        missing  there is no reply
        dropped  the connection closes instead; a pseudo-terminal forgets its input
        reboot   every connection closes and the unit is as at power-on, with its light off
    - `clear_faults()` forgets those that have not struck.
    - `delivered` is a Counter, by kind, of those that have; `delivered.total()` is their number.
    - `kill()` makes it deaf and mute, with its light as it was, until `revive()`.
    - `reboot()` reboots it now.
    - `emulator: {fault_rate: 2 %, fault_kinds: late missing}` in the bench file spoils replies at
      random, from `seed`. `faults.rate` changes the rate while it runs.

    An emulator class's `config_type` is the schema of its `emulator:` mapping, and `variants()`
    yields a mapping for each model and behaviour that a driver must cope with.
    """

    def __init__(self, bench: Bench, clock: Clock, seed: int = 0) -> None:
        self._clock = RackClock(clock)
        self.lock = self._clock.lock
        self.path = LightPath(bench, self._clock, seed)
        self.twins = simulate(self.path)
        known = catalog.plugins("emulator")
        self.emulators: dict[str, Emulator] = {
            name: catalog.load_plugin("emulator", part.driver)(self.twins[name], self._clock)
            for name, part in bench.instruments.items()
            if (part.driver or "").lower() in known
        }
        self.addresses: dict[str, str] = {}
        self._running = ExitStack()

    def __enter__(self) -> Self:
        if self.emulators.keys() & {"amplifier", "detector"}:
            self._load_solver()
        if self.emulators.keys() >= {"generator", "digitizer"}:
            self.path.signal.rehearse(self.path.acting)
        with ExitStack() as running:
            for name, emulator in self.emulators.items():
                server = open_server(emulator)
                server.start()
                running.callback(server.stop)
                self.addresses[name] = server.address
            running.callback(self._clock.stop)
            self._running = running.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._running.close()

    def _load_solver(self) -> None:
        """The solver's first use can take longer than a driver waits for a reading."""
        lit = self.path.source()._replace(depth=1.0, mask=PASS_ALL, power=1e-3, pump=1e-3)
        self.path.optics.delivered([lit])
