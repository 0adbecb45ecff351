"""From input series to node states, on any reservoir bench.

    capture = Capture(job, {"train": s, "test": t})     # each (time,) or (section, time)
    yield from capture.stages(store)                    # in Experiment.stages
    capture.states(store, "train")                      # (time, node) volts
    capture.codes(store, states)                        # int16, for a fixed-point FIR bank

Every series, and every section of one, starts from rest. Row n has seen s(0..n). A bulky task
stores only what it needs of each section:

    yield from capture.stages(store, keep=lambda station, states, section: signature(states))
    capture.kept(store, "train")                        # (sections done, ...)
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.errors import InputError, NotMeasuredError
from hil.experiment import Variable
from hil.experiments.reservoir.capture_player import (
    MOST_POINTS,
    Floats,
    Player,
    Window,
    record,
    require_reservoir,
    shot,
)
from hil.experiments.reservoir.capture_probes import Fringe, Pulse, Staircase, phase_change
from hil.fir import SAMPLE_BITS
from hil.job import Job
from hil.records import Records
from hil.station import Station
from hil.steps import Block, Stage

# What to store of one section's (time, node) states. It may use the station's FIR bank.
Keep = Callable[[Station, Floats, int], NDArray[Any]]

FORGOTTEN = 1e-13  # what a block's overlap leaves of its different start, on an ideal bench
FORGOTTEN_IN_NOISE = 1e-7  # and on a loop


class Scale(NamedTuple):
    """The one range of all nodes: volts = offset + step · code."""

    offset: float
    step: float

    def codes(self, states: Floats) -> NDArray[np.int16]:
        top = 2 ** (SAMPLE_BITS - 1)
        return np.clip(np.rint((states - self.offset) / self.step), -top, top - 1).astype(np.int16)


class _Pieces(NamedTuple):
    """A section as shots of `length` steps, which start at `starts` and overlap."""

    starts: list[int]
    length: int

    def join(self, pieces: Floats, states: Floats) -> None:
        """Fill in the states of as many pieces as there are, each without its overlap."""
        filled = 0
        for start, piece in zip(self.starts, pieces, strict=False):
            states[filled : start + self.length] = piece[filled - start :]
            filled = start + self.length


class Capture:
    def __init__(self, job: Job, series: Mapping[str, ArrayLike]) -> None:
        require_reservoir(job)
        self.series = {name: np.asarray(values, np.float64) for name, values in series.items()}
        self.player = player = Player(job.bench)
        self.part, self.nodes = player.part, player.part.nodes
        self.fixed_point = bool(getattr(job.bench.instruments.get("fir"), "fixed_point", False))
        self._is_loop = self.part.kind == "loop"
        self._mask = np.full(1, self.part.input_gain)
        if self.part.kind != "tanh":
            self._mask = self._mask * self.part.mask(job.protocol.seed) / self.part.radians_per_volt

    def stages(self, store: Records, keep: Keep | None = None) -> Iterator[Stage]:
        """Alignment and ranging where the bench needs them, then each series."""
        if self.part.kind != "tanh":
            yield self._pulse.stage("alignment")
        lag = self._lag(store)
        if self._is_loop:
            yield self._staircase.stage("probe 0", lag)
        elif self.player.digitizer.bits or self.fixed_point:
            for name in self.series:
                yield _Series(self, name, lag, _extremes).stage(f"range of {name}")
        window, probes = self._find_window(store), 0
        for name in self.series:
            series = _Series(self, name, lag, keep, window)
            if not self._is_loop:
                yield series.stage(name)
                continue
            first = self._fringe(store, 0)
            for group, start in enumerate(range(0, series.count, self.part.probe_every)):
                drift = phase_change(self._fringe(store, probes).phase, first.phase)
                yield series.stage(f"{name} {group}", start, first, drift)
                probes += 1
                yield self._staircase.stage(f"probe {probes}", lag)

    def states(self, store: Records, name: str) -> Floats:
        """The series' shape with an axis of nodes added, in volts; NaN where not yet measured."""
        shape = self.series[name].shape
        states = np.full((*shape, self.nodes), np.nan)
        with suppress(NotMeasuredError):
            blocks, pieces = self.kept(store, name), self._pieces(name, self._lag(store))
            each = len(pieces.starts)
            for index, section in enumerate(states.reshape(-1, shape[-1], self.nodes)):
                pieces.join(blocks[index * each : (index + 1) * each], section)
        return states

    def kept(self, store: Records, name: str) -> NDArray[Any]:
        """What `keep` returned for each section so far. Raises NotMeasuredError if for none."""
        if not self._is_loop:
            return store.readings(name).values
        groups = [store.readings(f"{name} 0").values]
        while store.done(f"{name} {len(groups)}"):
            groups.append(store.readings(f"{name} {len(groups)}").values)
        return np.concatenate(groups)

    def scale(self, store: Records) -> Scale:
        """The digitizer's range over 16 bits, so that its own codes pass unchanged."""
        low, high = self._find_window(store)
        return Scale((low + high) / 2, (high - low) / 2**SAMPLE_BITS)

    def codes(self, store: Records, states: Floats) -> NDArray[np.int16]:
        return self.scale(store).codes(states)

    def variables(self, store: Records) -> dict[str, Variable]:
        """For `hil.load`: the trigger delay that was found, and what each probe saw."""
        found: dict[str, Variable] = {}
        if store.done("alignment"):
            points = self._pulse.arrival(store.readings("alignment").values[0])
            found["trigger_delay"] = Variable((), np.array(points / self.player.record_rate), "s")
        rows: list[tuple[float, float, float]] = []
        while store.done(stage := f"probe {len(rows)}"):
            gain, phase, _ = self._fringe(store, len(rows))
            rows.append((store.readings(stage).time[0], gain, phase))
        names = {"probe_time": "s", "probe_gain": "V", "probe_phase": "rad"}
        for (name, unit), values in zip(names.items(), np.array(rows).T, strict=False):
            found[name] = Variable(("probe",), values, unit)
        return found

    @cached_property
    def _pulse(self) -> Pulse:
        return Pulse(self.player)

    @cached_property
    def _staircase(self) -> Staircase:
        return Staircase(self.player)

    def _lag(self, store: Records) -> int:
        if self.part.kind == "tanh":
            return 0
        return self._pulse.lag(store.readings("alignment").values[0])

    def _fringe(self, store: Records, probe: int) -> Fringe:
        return self._staircase.fringe(store.readings(f"probe {probe}").values[0])

    def _find_window(self, store: Records) -> Window:
        if self._is_loop:  # no input and no drift of the bias can leave the fringe
            gain, _, dark = self._fringe(store, 0)
            return self.player.fitted(dark, dark + gain)
        if not (self.player.digitizer.bits or self.fixed_point):
            return self.player.widest
        seen = np.concatenate([store.readings(f"range of {name}").values for name in self.series])
        return self.player.fitted(float(seen.min()), float(seen.max()))

    def _pieces(self, name: str, lag: int) -> _Pieces:
        steps, lead, tail = self.series[name].shape[-1], *self._margins()
        length = (self.player.most_slots(lag) - lead - tail) // self.nodes
        if steps <= length:
            return _Pieces([0], steps)
        overlap = self.part.washout
        if overlap is None:
            needed = self.part.steps_to_forget(FORGOTTEN_IN_NOISE if self._is_loop else FORGOTTEN)
            if math.isinf(needed):
                raise InputError(
                    f"the series '{name}' must run in blocks, but this reservoir may never forget"
                    " how a block began; state reservoir.washout, in steps"
                )
            overlap = math.ceil(needed)
        if length <= overlap:
            slots = (overlap + 1) * self.nodes + lead + tail
            raise self.player.too_little_memory(f"a block that overlaps by {overlap} steps", slots)
        count = math.ceil((steps - overlap) / (length - overlap))
        length = overlap + math.ceil((steps - overlap) / count)
        starts = [min(index * (length - overlap), steps - length) for index in range(count)]
        return _Pieces(starts, length)

    def _margins(self) -> tuple[int, int]:
        """Slots before a loop's input, to settle at the corrected bias, and of probe after it."""
        return (self._staircase.hold, len(self._staircase.volts)) if self._is_loop else (0, 0)


def _extremes(station: Station, states: Floats, section: int) -> Floats:
    return np.array((states.min(), states.max()))


class _Series:
    """The stages of one series. A block is one shot or, with `keep`, one whole section."""

    def __init__(
        self, capture: Capture, name: str, lag: int, keep: Keep | None, window: Window | None = None
    ) -> None:
        self.capture, self.player, self.lag, self.keep = capture, capture.player, lag, keep
        self.sections = np.atleast_2d(capture.series[name])
        self.pieces = capture._pieces(name, lag)
        self.blocks_each = 1 if keep else len(self.pieces.starts)
        self.count = len(self.sections) * self.blocks_each
        self.lead, tail = capture._margins()
        self.end = self.lead + self.pieces.length * capture.nodes
        self.slots = self.end + tail
        points = lag + self.slots * capture.part.oversampling
        self.setup = self.player.setup(points, window or self.player.widest)

    def stage(
        self, name: str, start: int = 0, first: Fringe | None = None, drift: float = 0.0
    ) -> Stage:
        count = min(self.count - start, self.capture.part.probe_every) if first else self.count
        return Stage(
            name,
            self.setup,
            count,
            lambda index: self._shot(*divmod(start + index, self.blocks_each), drift),
            lambda station, index: self._read(station, start + index, first, drift),
            batch=max(MOST_POINTS // self.slots, 1),
        )

    def _shot(self, section: int, piece: int, drift: float) -> Block:
        capture, start = self.capture, self.pieces.starts[piece]
        volts = np.outer(self.sections[section, start : start + self.pieces.length], capture._mask)
        if not self.lead:
            return shot(volts.ravel())
        held = np.concatenate((np.zeros(self.lead), volts.ravel()))
        held -= drift / capture.part.radians_per_volt
        return shot(np.concatenate((held, capture._staircase.volts)))

    def _read(self, station: Station, block: int, first: Fringe | None, drift: float) -> Any:
        states = self._cut(record(station), first)
        if self.keep is None:
            return states
        if later := range(1, len(self.pieces.starts)):
            rest = [self._cut(record(station, self._shot(block, n, drift)), first) for n in later]
            pieces, states = [states, *rest], np.empty((self.sections.shape[1], states.shape[1]))
            self.pieces.join(np.array(pieces), states)
        return self.keep(station, states, block)

    def _cut(self, trace: Floats, first: Fringe | None) -> Floats:
        slots = self.player.slots(trace, self.lag, self.slots)
        if first:
            staircase = self.capture._staircase
            staircase.require_light(staircase.levels(slots[self.end :]), first)
        return slots[self.lead : self.end].reshape(-1, self.capture.nodes)
