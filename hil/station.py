"""An open bench: the one door through which settings reach instruments."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from hil.backend import Backend
from hil.controls import Controls, ask
from hil.errors import InstrumentError, LightLostError, LinkError, UnsafeError
from hil.light import EMISSION, MASK, PUMP, SEQUENCED, LightSequence
from hil.limits import Limits
from hil.roles import Identity, Instrument
from hil.safe_state import make_safe
from hil.steps import Changes

Notify = Callable[[str], None]


class Station:
    def __init__(
        self, backend: Backend, instruments: dict[str, Instrument], limits: Limits, notify: Notify
    ) -> None:
        self.backend = backend
        self.clock = backend.clock
        self.instruments = instruments
        self.notify = notify
        self.controls = Controls(instruments, self.clock, limits)
        self.light = LightSequence(self.controls)
        self.identities: dict[str, Identity] = {}

    @classmethod
    @contextmanager
    def open(
        cls, backend: Backend, limits: Limits, notify: Notify, *watchers: Callable[[], None]
    ) -> Iterator["Station"]:
        """Connect every instrument. However the block ends, the bench is made safe."""
        with ExitStack() as stack:
            station = cls(backend, stack.enter_context(backend.open()), limits, notify)
            for instrument in station.instruments.values():
                stack.callback(instrument.close)
            if station.light.amplifier:
                watchers = (*watchers, station.light.watch_seed)
            stack.enter_context(station.clock.watched_by(*backend.watchers(), *watchers))
            station._connect()
            stack.push(lambda kind, error, trace: station._leave(error))
            yield station

    def apply(self, changes: Changes) -> None:
        """Make the settings in a safe order. `controls.settle` then waits for them."""
        controls = self.controls
        if not SEQUENCED.isdisjoint(changes):
            self.light.apply(changes)
            return
        if MASK in changes and controls.values.get(PUMP):
            self.light.check_carrier(changes[MASK])
        for key, value in changes.items():
            controls.set(key, value)

    def audit(self) -> None:
        """Raise if a setting changed behind our back: by a reboot, an interlock or a hand."""
        changed = self.controls.changed()
        for name, setting in changed:
            # Someone may have switched it off for a reason, so it is not switched on again. Only
            # a source of no light, whose other settings show that it rebooted, is.
            alone = sum(other == name for other, _ in changed) == 1
            switched = alone and setting in self.instruments[name].safe_state
            if switched or (name, setting) in (EMISSION, PUMP):
                raise LightLostError(f"the {name} was switched from outside, or by its interlock")
        for name, setting in changed:
            error = LinkError(f"{name}: its {setting} changed by itself")
            error.instrument = name
            raise error

    def reconnect(self, name: str) -> bool:
        """Reopen an instrument's link. Returns whether it is known to have kept its settings."""
        controls = self.controls
        identity = ask(name, self.instruments[name].connect)
        if identity != self.identities[name]:
            raise InstrumentError(f"{name}: now answers as {identity}, not {self.identities[name]}")
        kept = any(key[0] == name for key in controls.reported) and not controls.changed(name)
        if not kept:
            controls.forget(name)
        return kept

    def make_safe(self, besides: str | None = None) -> dict[str, str]:
        """Switch off everything that is connected; `besides` names one that is out of reach."""
        names = [name for name in self.identities if name != besides]
        if besides == "amplifier":
            names.remove("laser")
        problems = make_safe({name: self.instruments[name] for name in names}, self.clock, names)
        for name in names:
            for setting, value in self.instruments[name].safe_state.items():
                self.controls.reported.pop((name, setting), None)
                self.controls.values.pop((name, setting), None)
                if name not in problems:
                    self.controls.values[name, setting] = value
        return problems

    def snapshot(self) -> dict[str, dict[str, Any]]:
        """Each setting as it was sent and as the instrument reports it."""
        return {
            ".".join(key): {"set": value, "reported": self.controls.reported.get(key)}
            for key, value in self.controls.values.items()
        }

    def _connect(self) -> None:
        sources = [key for key in (PUMP, EMISSION) if key[0] in self.instruments]
        lit = False
        try:
            for key in sources:
                self.identities[key[0]] = ask(key[0], self.instruments[key[0]].connect)
                if self.controls.get(key):
                    self.notify(f"the {key[0]} was found on; switching it off")
                    lit = True
        except LinkError as error:
            error.args = (f"{error}; whether its light is on is unknown",)
            raise
        finally:
            if lit:
                self._leave(None)
        for name, instrument in self.instruments.items():
            if name not in self.identities:
                self.identities[name] = ask(name, instrument.connect)

    def _leave(self, error: BaseException | None) -> None:
        problems = self.make_safe()
        if problems:
            raise UnsafeError(problems.values(), error)
