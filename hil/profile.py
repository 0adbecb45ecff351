"""What a programmable spectral filter is told to do."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

BLOCKED = math.inf


class Band(NamedTuple):
    low: float
    high: float
    attenuation: float
    phase: float
    port: int


class Profile(NamedTuple):
    """Adjoining bands, each with an attenuation (dB), a phase (rad) and an output port (from 1).

    Band i runs from `edges[i]` up to `edges[i + 1]`, in Hz of optical frequency. Light outside
    all of them goes to port 1 with attenuation `outside`. `BLOCKED` attenuation passes nothing.
    """

    edges: tuple[float, ...] = ()
    attenuation: tuple[float, ...] = ()
    phase: tuple[float, ...] = ()
    port: tuple[int, ...] = ()
    outside: float = BLOCKED

    @classmethod
    def slots(
        cls,
        first: float,
        spacing: float,
        attenuation: Sequence[float],
        *,
        phase: Sequence[float] | None = None,
        port: Sequence[int] | None = None,
        outside: float = BLOCKED,
    ) -> "Profile":
        """Equal slots, `spacing` wide, the lowest of them centred on `first`."""
        count = len(attenuation)
        return cls(
            tuple(first + (index - 0.5) * spacing for index in range(count + 1)),
            tuple(attenuation),
            (0.0,) * count if phase is None else tuple(phase),
            (1,) * count if port is None else tuple(port),
            outside,
        )

    def bands(self) -> Iterator[Band]:
        return map(Band, self.edges, self.edges[1:], self.attenuation, self.phase, self.port)

    def at(self, frequency: float) -> Band:
        """The band that holds `frequency`; outside them all, an unbounded one."""
        index = bisect_right(self.edges, frequency) - 1
        if not 0 <= index < len(self.attenuation):
            return Band(-math.inf, math.inf, self.outside, 0.0, 1)
        low, high = self.edges[index : index + 2]
        return Band(low, high, self.attenuation[index], self.phase[index], self.port[index])

    def fault(self, ports: int) -> str | None:
        """Why a filter with this many ports cannot take the profile, if it cannot."""
        count = len(self.attenuation)
        if not len(self.phase) == len(self.port) == count == max(len(self.edges) - 1, 0):
            return "needs one attenuation, phase and port for each band"
        if not (self.outside >= 0 and min(self.attenuation, default=0) >= 0):
            return "has a negative attenuation"
        if math.isnan(sum(self.attenuation)) or not math.isfinite(sum(self.edges + self.phase)):
            return "holds a value that is not a number"
        if list(self.edges) != sorted(self.edges):
            return "has edges that do not ascend"
        if count and not 1 <= min(self.port) <= max(self.port) <= ports:
            return f"uses a port outside 1 to {ports}"
        return None


BLOCK_ALL = Profile()
PASS_ALL = Profile(outside=0.0)
