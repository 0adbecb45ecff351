"""The thread that holds a session's bench: it serves the calls, and watches between them.

Signals only reach the main thread, so none can cut an exchange or the shutdown short.
"""

import atexit
import math
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from hil.backend import Backend
from hil.errors import HilError, InputError, UnsafeError
from hil.guard.on_failure import report_failure
from hil.interrupts import Interrupted
from hil.limits import Limits
from hil.orchestrator import AUDIT_INTERVAL
from hil.station import Station
from hil.streams import to_stderr

Result = TypeVar("Result")
Request = tuple[Callable[[Station], Any], Future[Any]]

_TICK = 0.05  # wall seconds


class Keeper:
    def __init__(self, backend: Backend, limits: Limits) -> None:
        self._backend, self._limits = backend, limits
        self._requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        self._ended: Future[None] = Future()
        self._failure: BaseException | None = None
        self._reported = False
        self._stop: BaseException | None = None  # for the next tick to raise
        self._audit_due = -math.inf
        self._hooks = ExitStack()
        atexit.register(self.close)
        self._hooks.callback(atexit.unregister, self.close)
        _on_ctrl_c(self._interrupt, self._hooks)
        threading.Thread(target=self._keep, name="hil session", daemon=True).start()

    @property
    def has_ended(self) -> bool:
        return self._ended.done()

    def call(self, action: Callable[[Station], Result]) -> Result:
        outcome: Future[Any] = Future()
        with self.interruptible():
            self._requests.put((action, outcome))
            while not (outcome.done() or self.has_ended):
                # With a timeout, since on Windows no signal ends a wait that has none.
                wait([outcome, self._ended], _TICK, "FIRST_COMPLETED")
        if outcome.done():
            result: Result = outcome.result()
            return result
        self.close()
        because = f" ({self._failure})" if self._failure else ""
        raise HilError(f"the bench is closed{because}; open it again")

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Ctrl-C inside goes on its way only once the bench is safe."""
        try:
            yield
        except KeyboardInterrupt as error:
            self._interrupt()
            self.close(error)
            raise

    def close(self, cause: BaseException | None = None) -> None:
        """End the session. `cause` is an error that the caller is already raising."""
        if cause is not None:
            self._stop = self._stop or _AbandonedError()
        self._requests.put(None)
        while not self.has_ended:
            with suppress(KeyboardInterrupt):
                wait([self._ended], _TICK)
        self._hooks.close()
        failure, reported, self._reported = self._failure, self._reported, True
        if failure is None or reported or getattr(failure, "by_the_user", False):
            return
        if isinstance(failure, Interrupted):  # as such, it would end the caller's whole program
            raise HilError(f"the session was {failure}")
        if not isinstance(cause, KeyboardInterrupt) or isinstance(failure, UnsafeError):
            raise failure

    def _interrupt(self) -> None:
        self._stop = self._stop or Interrupted("SIGINT")

    def _stop_if_asked(self) -> None:
        if self._stop:
            raise self._stop

    def _keep(self) -> None:
        backend, connected = self._backend, False
        try:
            with Station.open(backend, self._limits, to_stderr, self._stop_if_asked) as station:
                connected = True
                self._serve(station)
        except _AbandonedError:
            pass
        except BaseException as error:
            self._failure = error
        finally:
            failure = self._failure
            alarm = backend.real and connected and not getattr(failure, "by_the_user", False)
            if failure and alarm:  # the next call may be hours away
                to_stderr(f"hil: the session has ended: {failure}")
            self._ended.set_result(None)
        if failure and alarm:
            report_failure(backend.bench, None, str(failure), to_stderr)

    def _serve(self, station: Station) -> None:
        while True:
            try:
                request = self._requests.get(timeout=_TICK)
            except queue.Empty:
                self._watch(station)
                continue
            self._watch(station)
            if request is None:
                return
            action, outcome = request
            try:
                outcome.set_result(action(station))
            except InputError as error:
                outcome.set_exception(error)

    def _watch(self, station: Station) -> None:
        clock = station.clock
        clock.tick()
        while clock.decide("audit", clock.now() >= self._audit_due):
            station.audit()
            clock.tick()
            self._audit_due = clock.now() + AUDIT_INTERVAL * getattr(clock, "speed", 1.0)


class _AbandonedError(Exception):
    """The caller is leaving with an error of its own."""

    def __str__(self) -> str:
        return "its caller failed"


def _on_ctrl_c(react: Callable[[], None], hooks: ExitStack) -> None:
    """Hear of Ctrl-C in the user's own code too, and leave its usual effect as it is."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is not None:  # a notebook resets the signal's handler for every cell

        def after_cell(result: Any) -> None:
            if isinstance(getattr(result, "error_in_exec", None), KeyboardInterrupt):
                react()

        shell.events.register("post_run_cell", after_cell)
        hooks.callback(shell.events.unregister, "post_run_cell", after_cell)
        return
    before = signal.getsignal(signal.SIGINT)
    if not callable(before) or threading.current_thread() is not threading.main_thread():
        return

    def handler(number: int, frame: Any) -> None:
        react()
        before(number, frame)

    def restore() -> None:
        with suppress(ValueError):  # only the main thread may
            if signal.getsignal(signal.SIGINT) is handler:
                signal.signal(signal.SIGINT, before)

    signal.signal(signal.SIGINT, handler)
    hooks.callback(restore)
