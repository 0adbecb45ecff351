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

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.errors import NotMeasuredError
from hil.experiment import Variable
from hil.experiments.reservoir.capture_player import (
    IN_STEP,
    Floats,
    Player,
    Timing,
    Window,
    require_reservoir,
)
from hil.experiments.reservoir.capture_probes import (
    Fringe,
    Pulse,
    Staircase,
    stored_fringe,
    stored_timing,
)
from hil.experiments.reservoir.capture_series import HeldBias, Keep, Series
from hil.fir import SAMPLE_BITS
from hil.job import Job
from hil.records import Records
from hil.station import Station
from hil.steps import Stage

__all__ = ["Capture", "Keep", "Scale"]


class Scale(NamedTuple):
    """The one range of all nodes: volts = offset + step · code."""

    offset: float
    step: float

    def codes(self, states: Floats) -> NDArray[np.int16]:
        top = 2 ** (SAMPLE_BITS - 1)
        return np.clip(np.rint((states - self.offset) / self.step), -top, top - 1).astype(np.int16)


class Capture:
    def __init__(self, job: Job, series: Mapping[str, ArrayLike]) -> None:
        require_reservoir(job)
        self.series = {name: np.asarray(values, np.float64) for name, values in series.items()}
        self.player = player = Player(job.bench)
        self.part, self.nodes = player.part, player.part.nodes
        self.fixed_point = bool(getattr(job.bench.instruments.get("fir"), "fixed_point", False))
        self._is_ranged = bool(player.digitizer.bits or self.fixed_point)
        self._mask = np.full(1, self.part.input_gain)
        if self.part.kind != "tanh":
            self._mask = self._mask * self.part.mask(job.protocol.seed) / self.part.radians_per_volt
        self._staircase = Staircase(player) if self.part.kind == "loop" else None

    def stages(self, store: Records, keep: Keep | None = None) -> Iterator[Stage]:
        """Alignment and ranging where the bench needs them, then each series."""
        if self._staircase:
            steps = max((values.shape[-1] for values in self.series.values()), default=0)
            yield Pulse(self.player, steps * self.nodes).stage("alignment")
        timing, staircase = self._timing(store), self._staircase
        if staircase:
            stated = Fringe(self.part.gain * self.player.light, self.part.phase, self.part.dark)
            yield staircase.stage("probe 0", timing, stated)
        elif self._is_ranged:
            for name in self.series:
                series = self._series(store, name)
                yield series.stage(f"range of {name}", self.player.widest, _extremes)
        for number, name in enumerate(self.series, start=1):
            yield self._series(store, name).stage(name, self._window(store), keep)
            if staircase:
                yield staircase.stage(f"probe {number}", timing, stored_fringe(store, "probe 0"))

    def states(self, store: Records, name: str) -> Floats:
        """The series' shape with an axis of nodes added, in volts; NaN where not yet measured."""
        shape = self.series[name].shape
        states = np.full((*shape, self.nodes), np.nan)
        with suppress(NotMeasuredError):
            blocks, series = self.kept(store, name), self._series(store, name)
            each = len(series.starts)
            for index, section in enumerate(states.reshape(-1, shape[-1], self.nodes)):
                series.join(blocks[index * each : (index + 1) * each], section)
        return states

    def kept(self, store: Records, name: str) -> NDArray[Any]:
        """What `keep` returned for each section so far. Raises NotMeasuredError if for none."""
        return store.readings(name).values

    def scale(self, store: Records) -> Scale:
        """The digitizer's range over 16 bits, so that its own codes pass unchanged."""
        low, high = self._window(store)
        return Scale((low + high) / 2, (high - low) / 2**SAMPLE_BITS)

    def codes(self, store: Records, states: Floats) -> NDArray[np.int16]:
        return self.scale(store).codes(states)

    def variables(self, store: Records) -> dict[str, Variable]:
        """For `hil.load`: the timing that was found, and what each probe saw."""
        found: dict[str, Variable] = {}
        if store.done("alignment"):
            arrival, pitch = self._timing(store)
            found["trigger_delay"] = Variable((), np.array(arrival / self.player.record_rate), "s")
            found["clock_error"] = Variable((), np.array(pitch / round(pitch) - 1), "1")
        rows: list[tuple[float, float, float]] = []
        while store.done(stage := f"probe {len(rows)}"):
            gain, phase, _ = stored_fringe(store, stage)
            rows.append((store.readings(stage).time[0], gain, phase))
        names = {"probe_time": "s", "probe_gain": "V", "probe_phase": "rad"}
        for (name, unit), values in zip(names.items(), np.array(rows).T, strict=False):
            found[name] = Variable(("probe",), values, unit)
        return found

    def _timing(self, store: Records) -> Timing:
        return IN_STEP.get(self.part.kind) or stored_timing(store)

    def _series(self, store: Records, name: str) -> Series:
        bias = (
            HeldBias(self._staircase, stored_fringe(store, "probe 0")) if self._staircase else None
        )
        return Series(self.player, self.series[name], self._mask, self._timing(store), bias)

    def _window(self, store: Records) -> Window:
        if self._staircase:  # no input and no drift of the bias can leave the fringe
            gain, _, dark = stored_fringe(store, "probe 0")
            return self.player.fitted(dark, dark + gain)
        if not self._is_ranged:
            return self.player.widest
        seen = np.concatenate([store.readings(f"range of {name}").values for name in self.series])
        return self.player.fitted(float(seen.min()), float(seen.max()))


def _extremes(station: Station, states: Floats, section: int) -> Floats:
    return np.array((states.min(), states.max()))
