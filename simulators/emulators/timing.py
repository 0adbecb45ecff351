"""The bench's clock as emulator threads see it."""

import threading

from hil.clock import Clock, WallClock


class RackClock(Clock):
    """Tells another clock's time, but never runs its watchers, which belong to the run's thread.

    Waiting in wall time lets go of the rack's lock, so that the other instruments keep answering.
    """

    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self.lock = threading.RLock()
        self.changed = threading.Condition(self.lock)
        self._clock = clock
        self._stopped = False

    def now(self) -> float:
        return self._clock.now()

    def sleep_until(self, moment: float) -> None:
        with self.changed:
            if isinstance(self._clock, WallClock):
                while not self._stopped and (left := moment - self.now()) > 0:
                    self.changed.wait(left / self._clock.speed)
            elif moment > self.now():
                self._clock.restart_at(moment)

    def restart_at(self, moment: float) -> None:
        self._clock.restart_at(moment)

    def stop(self) -> None:
        """End every wait, now and from now on."""
        with self.changed:
            self._stopped = True
            self.changed.notify_all()
