"""The run's end of its link to the watchdog."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from hil.bench import Bench
from hil.errors import HilError, UnsafeError
from hil.forking import keep_from_children
from hil.guard.locks import BusyError, InstrumentLocks, describe_this_process
from hil.interrupts import Interrupted

HANG = 3.0  # wall seconds without a beat, after which the watchdog ends the run
_MARGIN = 1.0  # on top of a silence that the run announces
_RELAY_INTERVAL = 0.2
_DEAF = 10.0  # without an answer, after which the watchdog counts as lost
_ROUND_OFF = 5.0  # for the watchdog to unlock and exit


class Leash:
    """Starts the watchdog, which takes the locks, and passes the run's beats on to it.

    The run loop calls `beat`. A thread only relays whether the last beat still holds, so a loop
    that hangs and a process that freezes are both found out.
    """

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.locks = InstrumentLocks(bench)
        self.run: Path | None = None  # where the watchdog leaves its log
        self._leaving = threading.Event()
        self._relay = threading.Thread(target=self._relay_beats, daemon=True)
        self._stop_requested = False

    def __enter__(self) -> Self:
        detached: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
            detached = {"creationflags": flags}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "hil.guard.watchdog"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.isatty(2) else subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            text=True,
            **detached,
        )
        keep_from_children(self.process.stdin, self.process.stdout)
        holder = describe_this_process()
        reply = self._exchange({"bench": self.bench.written, "pid": os.getpid(), "holder": holder})
        if reply != "":
            self._hang_up()
            if reply is None:
                raise HilError("the watchdog did not start, so no light was switched on")
            raise BusyError(reply)
        self._answered = time.monotonic()
        self.beat(0.0)
        self._relay.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._leaving.set()
        self._relay.join(_ROUND_OFF)
        if self._relay.is_alive():
            self.process.kill()
        unsafe = isinstance(error, UnsafeError)
        self._exchange({"end": "unsafe" if unsafe else "safe"})
        self._hang_up(0.0 if unsafe else _ROUND_OFF)  # if unsafe, the watchdog goes on trying

    def beat(self, silence: float) -> None:
        self._deadline = time.monotonic() + max(HANG, silence + _MARGIN)

    def check(self) -> None:
        """A clock watcher."""
        if self._stop_requested:
            raise Interrupted("`hil off`, or a signal to the watchdog")
        if time.monotonic() - self._answered > _DEAF:
            raise HilError("the watchdog is gone, so the run cannot go on unguarded")

    def _relay_beats(self) -> None:
        while True:
            beating = time.monotonic() < self._deadline
            if self._exchange({"beating": beating, "run": self.run}) is None:
                self._answered = -float("inf")
                return
            self._answered = time.monotonic()
            self._stop_requested = self.locks.stop_requested()
            if self._leaving.wait(_RELAY_INTERVAL):
                return

    def _exchange(self, message: dict[str, Any]) -> str | None:
        """The watchdog's answer: empty if all is well, and None if it is gone."""
        assert self.process.stdin and self.process.stdout
        try:
            print(json.dumps(message, default=str), file=self.process.stdin, flush=True)
            return str(json.loads(self.process.stdout.readline()))
        except (OSError, ValueError):
            return None

    def _hang_up(self, wait: float = _ROUND_OFF) -> None:
        for pipe in (self.process.stdin, self.process.stdout):
            with suppress(OSError):
                assert pipe
                pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(wait)
