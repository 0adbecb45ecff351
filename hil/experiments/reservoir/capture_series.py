"""One input series as shots that fit the instruments, with a loop's bias held steady."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import HilError, InputError
from hil.experiments.reservoir.capture_player import (
    MOST_POINTS,
    Floats,
    Player,
    Timing,
    Window,
    record,
    shot,
)
from hil.experiments.reservoir.capture_probes import Fringe, Staircase, phase_change
from hil.station import Station
from hil.steps import Block, Stage

# What to store of one section's (time, node) states. It may use the station's FIR bank.
Keep = Callable[[Station, Floats, int], NDArray[Any]]

FORGOTTEN = 1e-13  # what a block's overlap leaves of its different start, on an ideal bench
FORGOTTEN_IN_NOISE = 1e-7  # and on a loop
LIGHT_TOLERANCE = 0.002  # a smaller change is the probe's own scatter
_TRIES = 4


class HeldBias:
    """Each shot ends in a probe, and an offset on the next one takes the drift back."""

    def __init__(self, staircase: Staircase, first: Fringe) -> None:
        self.staircase, self.first, self.part = staircase, first, staircase.player.part
        self.lead, self.tail = staircase.hold, len(staircase.volts)  # the lead settles the offset
        self.drift = 0.0

    def around(self, volts: Floats) -> Floats:
        shifted = np.pad(volts, (self.lead, 0)) - self.drift / self.part.radians_per_volt
        return np.concatenate((shifted, self.staircase.volts))

    def accept(self, slots: Floats) -> Floats | None:
        """The input's slots as at the first probe's light; None if the bias was off."""
        gain, phase, _ = self.staircase.fringe(slots[-self.tail :], self.first)
        drift = phase_change(phase, self.first.phase)
        error = abs(phase_change(drift, self.drift))
        if error > self.part.bias_tolerance / 2:
            self.drift = drift
        if error > self.part.bias_tolerance:
            return None
        slots, light = slots[self.lead : -self.tail], gain / self.first.gain
        if abs(light - 1) > LIGHT_TOLERANCE:
            return self.first.dark + (slots - self.first.dark) / light
        return slots


class Series:
    """Each section is played as shots of `length` steps, which begin at `starts` and overlap."""

    def __init__(
        self, player: Player, inputs: Floats, mask: Floats, timing: Timing, bias: HeldBias | None
    ) -> None:
        self.player, self.mask, self.timing, self.bias = player, mask, timing, bias
        self.sections, self.nodes = np.atleast_2d(inputs), player.part.nodes
        besides = bias.lead + bias.tail if bias else 0
        self.starts, self.length = self._divide(besides)
        self.slots = self.length * self.nodes + besides

    def stage(self, name: str, window: Window, keep: Keep | None) -> Stage:
        """A block is one shot or, with `keep`, one whole section."""
        each = 1 if keep else len(self.starts)

        def read(station: Station, block: int) -> NDArray[Any]:
            states = self._states(station, *divmod(block, each))
            return keep(station, self._completed(station, block, states), block) if keep else states

        return Stage(
            name,
            self.player.setup(self.timing.points(self.slots), window),
            len(self.sections) * each,
            lambda block: self._shot(*divmod(block, each)),
            read,
            batch=max(MOST_POINTS // self.slots, 1),
        )

    def join(self, pieces: Floats, states: Floats) -> None:
        """Fill in the states of as many pieces as there are, each without its overlap."""
        filled = 0
        for start, piece in zip(self.starts, pieces, strict=False):
            states[filled : start + self.length] = piece[filled - start :]
            filled = start + self.length

    def _divide(self, besides: int) -> tuple[list[int], int]:
        steps, part = self.sections.shape[1], self.player.part
        most = (self.player.most_slots(self.timing) - besides) // self.nodes
        if steps <= most:
            return [0], steps
        overlap = part.washout
        if overlap is None:
            needed = part.steps_to_forget(FORGOTTEN_IN_NOISE if self.bias else FORGOTTEN)
            if math.isinf(needed):
                raise InputError(
                    f"a series of {steps:,} steps must run in blocks, but this reservoir may never"
                    " forget how a block began; state the bench's reservoir.washout, in steps"
                )
            overlap = math.ceil(needed)
        if most <= overlap:
            slots = (overlap + 1) * self.nodes + besides
            raise self.player.too_little_memory(f"a block that overlaps by {overlap} steps", slots)
        count = math.ceil((steps - overlap) / (most - overlap))
        stride = math.ceil((steps - overlap) / count)
        length = overlap + stride
        return [min(index * stride, steps - length) for index in range(count)], length

    def _shot(self, section: int, piece: int) -> Block:
        start = self.starts[piece]
        volts = (self.sections[section, start : start + self.length, None] * self.mask).ravel()
        return shot(self.bias.around(volts) if self.bias else volts)

    def _states(self, station: Station, section: int, piece: int, fired: bool = True) -> Floats:
        for attempt in range(_TRIES):
            steps = () if fired and not attempt else self._shot(section, piece)
            slots = self.timing.cut(record(station, steps), self.slots)
            accepted = self.bias.accept(slots) if self.bias else slots
            if accepted is not None:
                return accepted.reshape(-1, self.nodes)
        raise HilError(
            "the modulator's bias moves by more than the bench's reservoir.bias_tolerance from one"
            " shot to the next; let the bench warm up, or raise that tolerance"
        )

    def _completed(self, station: Station, section: int, first: Floats) -> Floats:
        if len(self.starts) == 1:
            return first
        later = [self._states(station, section, n, False) for n in range(1, len(self.starts))]
        states = np.empty((self.sections.shape[1], self.nodes))
        self.join(np.array([first, *later]), states)
        return states
