"""`driver: manual`: a part set by hand, by someone who is asked and whose answer is recorded."""

import math
import os
import queue
import threading
import time
from contextlib import suppress
from typing import Any

from hil.clock import Clock
from hil.errors import InstrumentError
from hil.parts import Part
from hil.roles import ROLES, Identity, Instrument
from hil.streams import to_stderr
from hil.units import format_quantity, parse_quantity

TOLERANCE = 0.02  # a hand-set value may differ this much from the one that was planned for
OFF_PATIENCE = 60.0  # wall seconds; switching off must not wait for someone who has gone home


class _Keyboard:
    """Reads lines in a thread, so that the run keeps beating and can be stopped meanwhile."""

    def __init__(self) -> None:
        self.lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.waiting = False

    def read(self, clock: Clock, patience: float) -> str | None:
        if not self.waiting:
            self.waiting = True
            threading.Thread(target=self._read_line, daemon=True).start()
        give_up = time.monotonic() + patience
        while time.monotonic() < give_up:
            clock.tick()
            with suppress(queue.Empty):
                line = self.lines.get(timeout=0.05)
                self.waiting = False
                return line.decode(errors="replace").strip() if line else None
        return None

    def _read_line(self) -> None:
        line = b""
        # Unbuffered: a thread blocked in `sys.stdin` makes Python abort on exit.
        with suppress(OSError), os.fdopen(0, "rb", buffering=0, closefd=False) as stream:
            line = stream.readline(1000)
        self.lines.put(line)


_KEYBOARD = _Keyboard()


class Manual(Instrument):
    def __init__(self, name: str, part: Part, clock: Clock) -> None:
        super().__init__(name, part, clock)
        self.answers: dict[str, Any] = {}

    def connect(self) -> Identity:
        return Identity("set by hand", self.role)

    def get(self, setting: str) -> Any:
        return self.answers.get(setting)

    def set(self, setting: str, value: Any) -> None:
        if self.answers.get(setting) == value:
            return
        self.answers.pop(setting, None)
        if isinstance(value, bool):
            request = f"Switch the {self.name}'s {setting} {'ON' if value else 'OFF'}"
            self._ask(f"{request}, then press Enter.", math.inf if value else OFF_PATIENCE)
            self.answers[setting] = value
        else:
            self.answers[setting] = self._ask_for_number(setting, value)

    def _ask_for_number(self, setting: str, value: float) -> float:
        unit = self.settings[setting].unit
        wanted = format_quantity(value, unit, digits=6)
        prompt = f"Set the {self.name}'s {setting} to {wanted}. Press Enter, or type what it reads."
        while answer := self._ask(prompt):
            try:
                actual = float(answer) if unit == "rad" else parse_quantity(answer, wanted)
            except ValueError as error:
                to_stderr(str(error))
                continue
            if abs(actual - value) <= TOLERANCE * value:
                return actual
            to_stderr(f"The run was planned for {wanted}. For {answer}, stop and change the files.")
        return value

    def _ask(self, prompt: str, patience: float = math.inf) -> str:
        to_stderr(prompt)
        answer = _KEYBOARD.read(self.clock, patience)
        if answer is None:
            raise InstrumentError(f"{self.name}: it is set by hand, and nobody answered: {prompt}")
        return answer


def manual(name: str, part: Part, clock: Clock) -> Instrument:
    kind: type[Manual] = type(f"Manual{name.title()}", (Manual, ROLES[part.role]), {})
    return kind(name, part, clock)
