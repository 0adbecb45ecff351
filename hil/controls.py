"""Connected instruments and what each was last set to."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from hil.clock import Clock
from hil.errors import HilError, InstrumentError, LinkError
from hil.limits import Limits
from hil.profile import Profile
from hil.roles import Action, Instrument
from hil.samples import Samples
from hil.steps import Key

Result = TypeVar("Result")


def blame(name: str, error: Exception) -> Exception:
    """The error to raise for something that went wrong inside an instrument's driver."""
    if not isinstance(error, HilError):
        kind = LinkError if isinstance(error, OSError) else InstrumentError
        cause, error = error, kind(f"{name}: its driver failed: {type(error).__name__}: {error}")
        error.__cause__ = cause
    if isinstance(error, InstrumentError):
        error.instrument = error.instrument or name
    return error


def ask(name: str, call: Callable[..., Result], *arguments: Any) -> Result:
    """Call into the driver of the instrument `name`."""
    try:
        return call(*arguments)
    except Exception as error:
        raise blame(name, error)  # noqa: B904


class Controls:
    """Sends each setting once, within the limits, and knows when all will have settled."""

    def __init__(self, instruments: Mapping[str, Instrument], clock: Clock, limits: Limits) -> None:
        self.instruments = instruments
        self.clock = clock
        self.limits = limits
        self.values: dict[Key, Any] = {}  # a key is absent while its state is unknown
        self.reported: dict[Key, Any] = {}  # what the instrument said after that value was set
        self._ready = -math.inf

    def set(self, key: Key, value: Any) -> None:
        values = self.values
        if key in values and values[key] == value:
            return
        self.limits.check(key, value)
        name, setting = key
        instrument = self.instruments[name]
        values.pop(key, None)
        self.reported.pop(key, None)
        settle = instrument.part.settle
        if settle and instrument.blocking:  # its wait counts towards the settling
            self._ready, settle = max(self._ready, self.clock.now() + settle), 0.0
        try:
            instrument.set(setting, value)
        except Exception as error:
            raise blame(name, error)  # noqa: B904
        values[key] = value
        if settle:
            self._ready = max(self._ready, self.clock.now() + settle)

    def get(self, key: Key) -> Any:
        return ask(key[0], self.instruments[key[0]].get, key[1])

    def settle(self) -> None:
        """Wait once, for the slowest of the instruments that were set."""
        if self._ready > -math.inf:
            self.clock.sleep_until(self._ready)
            self._ready = -math.inf

    def changed(self, name: str | None = None) -> list[Key]:
        """Settings that no longer read back as they first did: of one instrument, or of all."""
        changed = []
        for key, value in list(self.values.items()):
            if name in (None, key[0]) and not isinstance(value, Action | Profile | Samples):
                reported = self.get(key)
                if self.reported.setdefault(key, reported) != reported:
                    changed.append(key)
        return changed

    def forget(self, name: str) -> None:
        for known in (self.values, self.reported):
            for key in [key for key in known if key[0] == name]:
                del known[key]
