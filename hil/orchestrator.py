"""The one loop that turns stages into stored readings, on whichever back-end."""

import math
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.background import in_thread
from hil.controls import ask, blame
from hil.errors import HilError, InstrumentError, LightLostError, LinkError, NotMeasuredError
from hil.readings import Readings
from hil.records import Records
from hil.roles import Detector
from hil.station import Station
from hil.steps import Block, Stage

COMMIT_INTERVAL = 0.25  # wall seconds
AUDIT_INTERVAL = 1.0  # bench seconds, at most a block more
LIGHT_LOST = 0.5  # a reference under this share of the first one ends the run
DIM = 0.05  # a block under this share of the first reference is measured again, after a reference
WORKING_SILENCE = 60.0  # wall seconds allowed for writing to disk
THINKING_TIME = 600.0  # and for an experiment to build its next stage

Progress = Callable[[Stage, int, Readings | None], None]  # blocks done, and the newest readings


def measure(
    station: Station, stages: Iterable[Stage], store: Records, progress: Progress | None = None
) -> None:
    """Measure every block that `store` does not hold yet."""
    station.clock.restart_at(max(store.last_time(), station.clock.now()))
    remaining = iter(stages)
    while stage := _next_stage(station, remaining):
        if store.done(stage.name) < stage.count:
            station.controls.limits.check_stage(stage, station.clock.tick)
            _StageRun(station, stage, store, progress).complete()


def _next_stage(station: Station, stages: Iterator[Stage]) -> Stage | None:
    """An experiment may think for long, with the light on, so the bench is watched meanwhile."""
    outcome = in_thread(lambda: next(stages, None))
    give_up = time.monotonic() + THINKING_TIME
    while time.monotonic() < give_up:
        # At least one tick, in which a replay makes the checks that a slower recording made.
        with suppress(LinkError):  # the stage will meet it again, and can recover
            station.clock.tick()
        if wait([outcome], timeout=0.05).done:
            return outcome.result()
    raise HilError(f"the experiment built no stage in {THINKING_TIME:g} s")


class _DimBlockError(HilError):
    """The light may have been lost since the last reference."""


class _Probe:
    """A stage's own function, in the place of a detector."""

    def __init__(self, read: Callable[[], Any]) -> None:
        self.read = read
        self.readings: list[Any] = []

    def trigger(self) -> None:
        self.readings.append(self.read())

    def fetch(self) -> NDArray[Any]:
        readings, self.readings = self.readings, []
        return np.array(readings)


class _StageRun:
    def __init__(
        self, station: Station, stage: Stage, store: Records, progress: Progress | None
    ) -> None:
        self.station, self.stage, self.store, self.progress = station, stage, store, progress
        self.detector: Detector | _Probe
        self.index = 0
        if callable(probe := stage.detector):
            self.source, self.detector = stage.name, _Probe(lambda: probe(station, self.index))
        elif isinstance(detector := station.instruments.get(probe), Detector):
            self.source, self.detector = probe, detector
        else:
            raise HilError(f"this bench has no detector named '{probe}'")
        self.noise_key = zlib.crc32(stage.name.encode()) << 32
        self.done = store.done(stage.name)
        self.audited = self.done  # settings are known to have held for the blocks before it
        self.verified = 0  # and the light, by a reference
        self.first_total: float | None = None
        self.doubted: set[int] = set()  # blocks that were dim once
        self.dim_by_right = math.inf  # half of what the dimmest of them read the second time
        self.stretch = 0
        self.times: list[float] = []
        self.marks: list[tuple[int, bool, int]] = []  # block, is a reference, triggers so far
        with suppress(NotMeasuredError):
            stored = store.readings(stage.name)
            self.stretch = int(stored.stretch.max(initial=0))
            if stored.reference.any():
                self.first_total = float(self._totals(stored)[0])
                self.verified = int(stored.references().block[-1])

    def complete(self) -> None:
        try:
            self._measure_through_faults()
        except BaseException as error:
            self.station.make_safe()
            with suppress(HilError):  # the first cause matters more
                self._salvage()
            if isinstance(error, LightLostError):
                self._withdraw(self.verified if self.stage.reference else self.audited)
            raise

    def _measure_through_faults(self) -> None:
        faults, furthest = 0, self.done
        while True:
            try:
                self._measure()
                return
            except _DimBlockError:
                continue
            except LinkError as fault:
                self._salvage()
                faults = 1 if self.done > furthest else faults + 1
                furthest = max(furthest, self.done)
                self._recover(fault, give_up=faults > self.station.backend.bench.recovery.retries)

    def _measure(self) -> None:
        station, stage = self.station, self.stage
        self.stretch += 1
        if self.progress:
            self.progress(stage, self.done, None)
        station.apply({**station.backend.bench.presets(), **stage.setup})
        station.controls.settle()
        start, interval, run_block = self.done, stage.interval, self._run_block
        audit_every = self._blocks_between_audits()
        self._checkpoint(start)
        station.clock.pulse(WORKING_SILENCE)
        self.store.log("settings", {"stage": stage.name, "settings": station.snapshot()})
        commit_due = time.perf_counter() + COMMIT_INTERVAL
        for index in range(start, stage.count):
            if not index % interval and index > start:
                self._checkpoint(index)
            is_due = time.perf_counter() >= commit_due or index - self.done >= stage.batch
            if station.clock.decide("commit", is_due):
                self._commit()
                commit_due = time.perf_counter() + COMMIT_INTERVAL
            steps = stage.block(index)
            if not index % audit_every:
                self._audit(steps, index)
            run_block(steps, index, False)
        self._checkpoint(stage.count)
        self._commit()

    def _checkpoint(self, index: int) -> None:
        self._audit(self.stage.reference, index)
        if self.stage.reference:
            self._run_block(self.stage.reference, index, True)

    def _audit(self, steps: Block, index: int) -> None:
        """Read the settings back while the first of the coming steps settles."""
        if steps and steps[0].after is None:
            self.station.apply(steps[0].changes)
        self.station.audit()
        self.audited = index

    def _blocks_between_audits(self) -> int:
        """Counted in blocks, not in time, so that a run's traffic can be replayed."""
        parts = self.station.backend.bench.instruments
        duration = sum(
            max((parts[name].settle for name, _ in step.changes), default=0.0)
            + getattr(parts.get(self.source), "averaging", 0.0)
            for step in self.stage.block(0)
        )
        return max(int(AUDIT_INTERVAL / max(duration, 1e-3)), 1)

    def _run_block(self, steps: Block, index: int, is_reference: bool) -> None:
        station, times = self.station, self.times
        clock = station.clock
        station.backend.begin_block(self.noise_key | index << 1 | is_reference)
        self.index = index
        for changes, trigger, after in steps:
            clock.tick()
            station.apply(changes)
            if after is None:
                station.controls.settle()
            else:
                clock.sleep(after)
            if trigger:
                times.append(clock.now())
                try:
                    self.detector.trigger()
                except Exception as error:
                    raise blame(self.source, error)  # noqa: B904
        self.marks.append((index, is_reference, len(times)))

    def _commit(self) -> None:
        """Store the blocks that are whole, and drop what there is of the next."""
        marks, times, self.marks, self.times = self.marks, self.times, [], []
        self.station.clock.pulse(WORKING_SILENCE)
        values = ask(self.source, self.detector.fetch) if times else None
        if not marks:
            return
        block, is_reference, ends = np.array(marks, dtype=np.int64).T
        counts, whole = np.diff(ends, prepend=0), int(ends[-1])
        if values is None or len(values) < whole or _has_gaps(values[:whole]):
            raise InstrumentError(f"{self.source}: readings are missing or not finite")
        readings = Readings(
            values[:whole],
            np.array(times[:whole]),
            np.repeat(block, counts),
            np.repeat(is_reference.astype(bool), counts),
            np.full(whole, self.stretch, dtype=np.int32),
        )
        if self.stage.reduce:
            readings = readings._replace(values=self.stage.reduce(readings.values, readings.block))
        if is_reference.any():
            self._check_light(readings)
        done = int(block[-1] + 1 - is_reference[-1])
        self.store.append(self.stage.name, done, readings)
        self.done = done
        if self.stage.reference and (dim := self._first_dim_block(readings)) is not None:
            self._withdraw(max(dim - 1, 0))  # the light may have gone during the one before
            raise _DimBlockError
        if self.progress:
            self.progress(self.stage, done, readings)

    def _first_dim_block(self, readings: Readings) -> int | None:
        """References come seldom, and a run may be stopped before the next. Some rows are dim."""
        light = readings.values.reshape(len(readings.values), -1).sum(axis=1)[~readings.reference]
        blocks, position = np.unique(readings.block[~readings.reference], return_inverse=True)
        totals = np.bincount(position, light)
        least = max(DIM * (self.first_total or 0.0), self.stage.least_reference)
        for block, total in zip(blocks[totals < least], totals[totals < least], strict=True):
            if total < self.dim_by_right:
                if block not in self.doubted:
                    self.doubted.add(int(block))
                    return int(block)
                self.dim_by_right = total / 2 if total > 0 else -math.inf
        return None

    def _totals(self, readings: Readings) -> NDArray[Any]:
        """The light in each reference."""
        triggers = sum(step.trigger for step in self.stage.reference)
        values = readings.references().grouped(triggers).values
        return np.asarray(values.reshape(len(values), -1).sum(axis=1))

    def _check_light(self, readings: Readings) -> None:
        totals = self._totals(readings)
        first = float(totals[0]) if self.first_total is None else self.first_total
        if totals.min() < max(LIGHT_LOST * first, self.stage.least_reference):
            raise LightLostError(
                "the light is lost: the reference "
                + ("is dark" if self.first_total is None else "fell under half of its first value")
                + "; check the laser, the patch cords and the filters"
            )
        self.first_total = first
        self.verified = int(readings.references().block[-1])

    def _salvage(self) -> None:
        with suppress(LinkError, _DimBlockError), self.station.clock.watched_by():
            self._commit()

    def _withdraw(self, block: int) -> None:
        """Have the blocks from this one on measured again."""
        if block < self.done:
            self.store.append(self.stage.name, block)
            self.done = block
            self.verified, self.audited = min(self.verified, block), min(self.audited, block)

    def _recover(self, fault: LinkError, give_up: bool) -> None:
        station, name = self.station, fault.instrument
        recovery = station.backend.bench.recovery
        # A filter cannot be read back, so it may have been wrong since it was last loaded.
        is_filter = station.instruments[name].role == "filter"
        suspect_from = max(self.done - 1, 0) if is_filter else self.audited
        kept = False
        try:
            if give_up:
                raise fault
            station.notify(f"{fault}; reconnecting")
            for attempt in range(recovery.retries + 1):
                try:
                    if name != "amplifier":
                        with suppress(LinkError, LightLostError):
                            station.clock.tick()  # the seed went unwatched while the call failed
                    kept = station.reconnect(name)
                    return
                except LinkError as error:
                    if attempt == recovery.retries:
                        raise
                    if attempt == 0:
                        station.make_safe(besides=name)
                        station.notify(f"{error}; waiting for it with the other sources off")
                    with suppress(LinkError, LightLostError):
                        station.clock.sleep(recovery.pause * 2**attempt)
        finally:
            if not kept:
                self._withdraw(suspect_from)


def _has_gaps(values: NDArray[Any]) -> bool:
    return values.dtype.kind in "fc" and not np.isfinite(values).all()
