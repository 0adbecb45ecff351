"""A process that holds a bench's locks and makes the bench safe if its run dies or hangs.

It reads JSON lines from the run (see `leash`) and answers each with a JSON string.
"""

import json
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

from hil.bench import Bench
from hil.errors import HilError
from hil.guard.leash import HANG
from hil.guard.locks import InstrumentLocks
from hil.guard.on_failure import report_failure
from hil.hardware import Switchboard
from hil.interrupts import handled_by
from hil.store import timestamp
from hil.streams import to_stderr

LOCK_WAIT = 2.0  # outlasts another watchdog that is just finishing
PORT_RELEASE = 1.0  # a process that has just died may hold its serial ports a little longer
PERSISTENCE = 30.0  # wall seconds of trying again with an instrument that is out of reach
LOG = "watchdog.log"


class Watchdog:
    def __init__(self, bench: Bench, pid: int, pipe: BinaryIO) -> None:
        self.bench, self.pid, self.pipe = bench, pid, pipe
        self.locks = InstrumentLocks(self.bench)
        self.switchboard = Switchboard(self.bench)
        self.run: Path | None = None
        self.messages: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()

    def guard(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        ending = self._wait_for_the_end()
        if ending == "safe":
            return
        time.sleep(0.02)  # so that the run's last command reaches its instrument before ours
        problems = self._insist(PORT_RELEASE)
        if ending != "unsafe":  # otherwise the run has told the user itself
            report = f"the run {ending}; {_verdict(problems)}"
            self._log(report)
            arguments = (self.bench, self.run, report, self._log)
            threading.Thread(target=report_failure, args=arguments).start()
        if self.switchboard.worth_retrying(problems):
            # A request to stop means that `hil off` is waiting to take over.
            problems = self._insist(PERSISTENCE, until=self.locks.stop_requested)
        elif ending != "unsafe":
            return
        self._log(f"after trying again, {_verdict(problems)}")

    def _insist(self, seconds: float, until: Callable[[], bool] = lambda: False) -> dict[str, str]:
        give_up = time.monotonic() + seconds
        while True:
            problems = self.switchboard.make_safe()
            if (
                not self.switchboard.worth_retrying(problems)
                or until()
                or time.monotonic() > give_up
            ):
                return problems
            time.sleep(0.1)

    def _wait_for_the_end(self) -> str:
        while True:
            try:
                message = self.messages.get(timeout=HANG)
            except queue.Empty:
                break
            if message is None:
                return "died"
            if "end" in message:
                return str(message["end"])
            self.run = message["run"] and Path(message["run"])
            if not message["beating"]:
                break
        with suppress(OSError):
            os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        return "hung and was ended"

    def _listen(self) -> None:
        with suppress(OSError, ValueError):
            while line := self.pipe.readline():
                message = json.loads(line)
                _answer("")
                self.messages.put(message)
        self.messages.put(None)

    def _log(self, text: str) -> None:
        to_stderr(f"hil watchdog: {text}")
        if self.run:
            with suppress(OSError), (self.run / LOG).open("a", encoding="utf-8") as log:
                print(timestamp(), text, file=log)


def _verdict(problems: dict[str, str]) -> str:
    if problems:
        return "LIGHT MAY STILL BE ON: " + "; ".join(problems.values())
    return "the watchdog switched the light off"


def _answer(text: str) -> None:
    os.write(1, json.dumps(text).encode() + b"\n")


def main() -> None:
    sys.stdout = sys.stderr  # what a driver prints must not get into the dialogue
    pipe = os.fdopen(0, "rb", buffering=0)
    orders = json.loads(pipe.readline())
    with ExitStack() as stack:
        try:
            watchdog = Watchdog(Bench.model_validate(orders["bench"]), orders["pid"], pipe)
            stack.enter_context(watchdog.locks.held(orders["holder"], LOCK_WAIT))
        except HilError as error:
            _answer(str(error))
        else:
            # Told to end, it has the run stop first and guards it until then.
            stack.enter_context(handled_by(lambda name: watchdog.locks.request_stop()))
            _answer("")
            watchdog.guard()


if __name__ == "__main__":
    main()
