"""The bench's time. Every wait goes through a clock, so that the bench is watched while waiting."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_TICK = 0.05  # wall seconds between looks at the watchers


class Clock(ABC):
    """Seconds of bench time.

    `watchers` run at each tick and may raise to end the wait. `pulse` hears at each tick that the
    program is alive, and for how many wall seconds it may now be silent.
    """

    def __init__(self) -> None:
        self.watchers: list[Callable[[], None]] = []
        self.pulse: Callable[[float], None] = lambda silence: None
        # Whatever depends on wall time and causes traffic asks here, so that it can be replayed.
        self.decide: Callable[[str, bool], bool] = lambda what, is_due: is_due

    @abstractmethod
    def now(self) -> float: ...

    @abstractmethod
    def sleep_until(self, moment: float) -> None: ...

    @abstractmethod
    def restart_at(self, moment: float) -> None:
        """Make the present read as `moment`, so that a resumed run's times follow on."""

    def sleep(self, seconds: float) -> None:
        self.sleep_until(self.now() + seconds)

    def tick(self) -> None:
        self.pulse(0.0)
        for watcher in self.watchers:
            watcher()

    @contextmanager
    def watched_by(self, *watchers: Callable[[], None]) -> Iterator[None]:
        """Replace the watchers for a while; with none, nothing can end a wait early."""
        before, self.watchers = self.watchers, list(watchers)
        try:
            yield
        finally:
            self.watchers = before


class WallClock(Clock):
    """Real time, or a multiple of it in front of emulators that run at the same `speed`."""

    def __init__(self, speed: float = 1.0) -> None:
        super().__init__()
        self.speed = speed
        self.restart_at(0.0)

    def now(self) -> float:
        return (time.perf_counter() - self._origin) * self.speed

    def sleep_until(self, moment: float) -> None:
        while self.now() < moment:
            self.tick()
            time.sleep(min(max(moment - self.now(), 0.0) / self.speed, _TICK))

    def restart_at(self, moment: float) -> None:
        self._origin = time.perf_counter() - moment / self.speed


class VirtualClock(Clock):
    """Time that passes only by waiting, and at once."""

    def __init__(self) -> None:
        super().__init__()
        self._now = 0.0

    def now(self) -> float:
        return self._now

    def sleep_until(self, moment: float) -> None:
        if moment > self._now:
            self._now = moment
            self.tick()

    def restart_at(self, moment: float) -> None:
        self._now = moment
