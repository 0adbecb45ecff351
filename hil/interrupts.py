"""Signals as requests to stop, honoured between exchanges so that none can cut a shutdown short."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")


class Interrupted(KeyboardInterrupt):
    """A signal asked the run to stop."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"stopped by {cause}")
        self.by_the_user = cause == "SIGINT"  # who then needs no message about it


@contextmanager
def handled_by(handler: Callable[[str], None]) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for name in _SIGNALS:
                number = getattr(signal, name, None)
                # Under nohup a hang-up is ignored on purpose: the run is meant to outlive it.
                if number and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
                    before = signal.signal(number, lambda n, _: handler(signal.Signals(n).name))
                    stack.callback(signal.signal, number, before or signal.SIG_DFL)
        yield


@contextmanager
def deferred_signals() -> Iterator[Callable[[], None]]:
    """Provide a clock watcher that raises `Interrupted` once a signal has come."""
    received: list[str] = []

    def watcher() -> None:
        if received:
            raise Interrupted(received[0])

    with handled_by(received.append):
        yield watcher


@contextmanager
def immediate_signals() -> Iterator[None]:
    """Raise `Interrupted` at once, for work that no light depends on."""

    def stop(name: str) -> None:
        raise Interrupted(name)

    with handled_by(stop):
        yield
