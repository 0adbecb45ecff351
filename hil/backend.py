"""What stands behind the roles: a simulation, emulators or the real instruments."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ClassVar

from hil.bench import Bench
from hil.clock import Clock
from hil.roles import Instrument


class Backend(ABC):
    """Makes a bench's instruments. It is built without any I/O."""

    name: ClassVar[str]
    real: ClassVar[bool] = False  # whether it can switch real light on

    clock: Clock

    def __init__(self, bench: Bench, seed: int) -> None:
        self.bench = bench
        self.seed = seed

    @abstractmethod
    @contextmanager
    def open(self) -> Iterator[dict[str, Instrument]]:
        """Provide the instruments by name, not yet connected."""

    def begin_block(self, key: int) -> None:  # noqa: B027
        """Hear which block starts, so that simulated noise can depend on that alone."""

    def watchers(self) -> list[Callable[[], None]]:
        """Checks of its own for the clock to make while the bench is open."""
        return []
