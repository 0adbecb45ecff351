"""What stands behind the roles: a simulation, emulators or the real instruments."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, NamedTuple

from hil.bench import Bench
from hil.clock import Clock
from hil.errors import InputError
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

    def begin_run(self, folder: Path) -> None:  # noqa: B027
        """Hear where the run is stored."""

    def play(self, transcript: Path) -> None:
        """Take the transcript to replay."""
        raise InputError("a transcript is only for --backend replay")

    def record(self, transcript: Path) -> None:
        """Once open, take the file for all its wire traffic, that so far included."""
        raise InputError("only the hardware and emulated back-ends have traffic to record")


class Exposure(NamedTuple):
    """Optical power at a part's input, in W."""

    total: float
    line: float
    least: float  # the lowest total while the part is in use


class Twin(Backend):
    """A back-end that can tell what a run would do to the parts."""

    @abstractmethod
    def tap(self, lengths: Sequence[float]) -> None:
        """Give each reading a first axis, for a fibre of each of these ascending lengths."""

    @abstractmethod
    def begin_survey(self) -> None:
        """Note every state that the bench passes through from now on."""

    @abstractmethod
    def exposure(self) -> dict[str, Exposure]:
        """The extremes over those states, taking a filter in transit to pass everything."""


class Emulation(Backend):
    """A back-end whose emulators other programs can use."""

    @abstractmethod
    @contextmanager
    def serve(self) -> Iterator[dict[str, str]]:
        """Serve in real time, or at the bench's `emulated.speed`, and provide the addresses."""
