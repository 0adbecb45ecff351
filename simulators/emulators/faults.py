"""Which replies of an emulator go wrong, and how."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hil.errors import InputError
from hil.schema import suggest

FAULTS = ("late", "partial", "garbled", "missing", "dropped", "reboot")


def check_kind(kind: str) -> str:
    if kind not in FAULTS:
        raise InputError(f"unknown fault '{kind}'; {suggest(kind, FAULTS)}")
    return kind


@dataclass
class _Injection:
    kind: str
    after: int
    count: int


class Faults:
    """Injected faults in their order, and random ones at `rate` a reply."""

    def __init__(self, seed: str, rate: float, kinds: Sequence[str]) -> None:
        self.random = random.Random(seed)
        self.rate, self.kinds = rate, kinds
        self.delivered: Counter[str] = Counter()
        self._injected: list[_Injection] = []

    def inject(self, kind: str, after: int, count: int) -> None:
        if after < 0 or count < 1:
            raise InputError(f"a fault needs after >= 0 and count >= 1, not {after} and {count}")
        self._injected.append(_Injection(check_kind(kind), after, count))

    def clear(self) -> None:
        self._injected.clear()

    def draw(self) -> str | None:
        """The fault that strikes the next reply, if any."""
        kind = self._next_injected() if self._injected else None
        if kind is None and self.rate and self.random.random() < self.rate:
            kind = self.random.choice(self.kinds)
        if kind:
            self.delivered[kind] += 1
        return kind

    def _next_injected(self) -> str | None:
        due = next((entry for entry in self._injected if entry.after <= 0), None)
        for entry in self._injected:
            entry.after -= 1
        if due is None:
            return None
        due.count -= 1
        self._injected = [entry for entry in self._injected if entry.count]
        return due.kind
