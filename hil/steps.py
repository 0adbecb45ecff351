"""An experiment's work as data: stages of blocks of steps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

if TYPE_CHECKING:
    from hil.station import Station

Key = tuple[str, str]  # instrument, setting
Changes = Mapping[Key, Any]


class Step(NamedTuple):
    """Make these settings, wait until all have settled, then trigger the stage's detector."""

    changes: Changes
    trigger: bool = True
    after: float | None = None  # wait this long instead, settled or not


Block = Sequence[Step]


@dataclass(frozen=True)
class Stage:
    """Numbered blocks, each the unit of commit, retry and resume.

    A block may rely on `setup` and on its own steps, never on the block before it. After every
    `interval` blocks, and at both ends, `reference` is measured.
    """

    name: str
    setup: Changes
    count: int
    block: Callable[[int], Block]
    # An instrument's name, or a function that gives a reading from the station and block number.
    detector: "str | Callable[[Station, int], Any]" = "detector"
    reference: Block = ()
    interval: int = 1000
    least_reference: float = 0.0  # a reference that sums to less means that there is no light
    # For bulky readings: what to keep of the (trigger, ...) values, given each one's block number;
    # and how many blocks may wait for a commit.
    reduce: Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]] | None = None
    batch: int = 1_000_000
