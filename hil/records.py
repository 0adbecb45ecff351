"""Where the orchestrator puts readings and an experiment finds them, on disk or not."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from hil.errors import NotMeasuredError
from hil.readings import Readings

Chunk = tuple[int, Readings | None]  # how many blocks stand after it, and its readings if any


class Records(ABC):
    @abstractmethod
    def append(self, stage: str, done: int, readings: Readings | None = None) -> None:
        """Add readings, after which the stage's first `done` blocks stand."""

    @abstractmethod
    def chunks(self, stage: str) -> Iterable[Chunk]: ...

    @abstractmethod
    def done(self, stage: str) -> int: ...

    @abstractmethod
    def last_time(self) -> float:
        """The bench's time at the latest reading."""

    def facts(self) -> dict[str, Any]:
        return {}

    def log(self, kind: str, content: Any) -> None:  # noqa: B027
        """Note an event."""

    def readings(self, stage: str) -> Readings:
        parts: list[Readings] = []
        standing = 0
        for done, readings in self.chunks(stage):
            if readings is not None:
                parts.append(readings)
            elif done < standing:
                parts = [Readings.join(parts).before(done)]
            standing = done
        if not parts:
            raise NotMeasuredError(f"the run has no readings of its stage '{stage}' yet")
        return parts[0] if len(parts) == 1 else Readings.join(parts)


class Memory(Records):
    def __init__(self, stages: dict[str, list[Chunk]] | None = None) -> None:
        self.stages = stages or {}
        self._last_time = 0.0

    def append(self, stage: str, done: int, readings: Readings | None = None) -> None:
        self.stages.setdefault(stage, []).append((done, readings))
        if readings is not None:
            self._last_time = float(readings.time.max(initial=self._last_time))

    def chunks(self, stage: str) -> list[Chunk]:
        return self.stages.get(stage, [])

    def done(self, stage: str) -> int:
        return self.stages[stage][-1][0] if stage in self.stages else 0

    def last_time(self) -> float:
        return self._last_time


class Prefixed(Records):
    """The stages whose names start with `prefix`, for one experiment inside another."""

    def __init__(self, whole: Records, prefix: str) -> None:
        self.whole, self.prefix = whole, prefix

    def append(self, stage: str, done: int, readings: Readings | None = None) -> None:
        self.whole.append(self.prefix + stage, done, readings)

    def chunks(self, stage: str) -> Iterable[Chunk]:
        return self.whole.chunks(self.prefix + stage)

    def done(self, stage: str) -> int:
        return self.whole.done(self.prefix + stage)

    def last_time(self) -> float:
        return self.whole.last_time()

    def facts(self) -> dict[str, Any]:
        return self.whole.facts()
