"""What a generator, a digitizer and a FIR bank must do besides holding their settings."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.bench import Bench
from hil.controls import ask
from hil.errors import InstrumentError, LimitError, OverRangeError
from hil.fir import SAMPLE_BITS, TAP_BITS, TAP_FRACTION_BITS, FirDesign, Term
from hil.roles import NOW, Detector
from hil.samples import Samples
from hil.station import Station
from hil.steps import Changes

Test = Callable[[Station, str], Iterator[str]]

_WAVEFORM, _OUTPUT = ("generator", "waveform"), ("generator", "output")
_SPAN, _OFFSET = ("digitizer", "span"), ("digitizer", "offset")
_ROWS, _CHANNELS, _LONGEST_LAG = 400, 3, 64


class SignalConformance:
    """The generator only ever plays 0 V here, and any laser is off."""

    def __init__(self, bench: Bench, dark: Changes) -> None:
        self.parts, self.dark = bench.instruments, dark

    def tests(self, name: str) -> list[tuple[str, Test, bool]]:
        """Each test's title, the test, and whether this instrument gets it."""
        can_record = name == "digitizer" and _WAVEFORM in self.dark and _SPAN in self.dark
        return [
            ("refusal of bad waveforms", self._bad_waveforms, name == "generator"),
            ("records", self._records, can_record),
            ("no stale record", self._stale_record, can_record),
            ("clipping", self._clipping, can_record and bool(self.parts[name].bits)),
            ("arithmetic", self._arithmetic, name == "fir"),
        ]

    def _bad_waveforms(self, station: Station, name: str) -> Iterator[str]:
        part = self.parts[name]
        bad = {
            "NaN": np.full((1, 32), math.nan),
            "too many channels": np.zeros((part.channels + 1, 32)),
        }
        if part.limits.voltage is not None:
            bad["too high a voltage"] = np.full((1, 32), -1.01 * part.limits.voltage - 1e-3)
        if part.memory is not None:
            bad["too many samples"] = np.broadcast_to(np.int8(0), (1, part.memory + 1))
        for flaw, volts in bad.items():
            if station.controls.limits.allows(_WAVEFORM, Samples(volts)):
                yield f"the limits let a waveform with {flaw} through"

    def _records(self, station: Station, name: str) -> Iterator[str]:
        shape = (2, self.parts[name].channels, self.dark[name, "points"])
        records = _fired(station, 2)
        if records.shape != shape or len(ask(name, _detector(station, name).fetch)):
            yield f"two shots gave (record, channel, point) {records.shape}, not {shape}"
        elif not np.isfinite(records).all():
            yield "its records are not finite"

    def _stale_record(self, station: Station, name: str) -> Iterator[str]:
        digitizer = _detector(station, name)
        _fired(station, 1)
        station.apply({(name, "arm"): NOW})
        try:
            ask(name, digitizer.trigger)
        except InstrumentError:
            station.reconnect(name)
        else:
            ask(name, digitizer.fetch)
            yield "it gave a record though the generator had not fired; check its trigger"

    def _clipping(self, station: Station, name: str) -> Iterator[str]:
        level, span = float(_fired(station, 1)[0, 0].mean()), self.dark[_SPAN] / 4
        with suppress(OverRangeError, LimitError):
            station.apply({_SPAN: span, _OFFSET: level - math.copysign(span, level)})
            _fired(station, 1)
            yield "it gave a clipped record without complaint"

    def _arithmetic(self, station: Station, name: str) -> Iterator[str]:
        """Twice, since each pass must start from zero history."""
        design, samples = _hard_case()
        exact = self.parts[name].fixed_point
        wanted = np.zeros((_ROWS, len(design.columns)), np.int64)
        for column, terms in enumerate(design.columns):
            for channel, lag, tap in terms:
                delayed = np.pad(samples[:, channel].astype(np.int64), (lag, 0))[:_ROWS]
                wanted[:, column] += round(tap * 2**TAP_FRACTION_BITS) * delayed
        station.apply({(name, "design"): design, (name, "samples"): Samples(samples)})
        station.controls.settle()
        bank = _detector(station, name)
        for _ in range(2):
            ask(name, bank.trigger)
        sums = ask(name, bank.fetch) * (1 if exact else 2**TAP_FRACTION_BITS)
        if sums.shape != (2, *wanted.shape):
            yield f"two passes gave (pass, time, column) {sums.shape}, not {(2, *wanted.shape)}"
        elif wrong := np.count_nonzero(np.abs(sums - wanted) > (0 if exact else 0.01)):
            yield f"{wrong} of its {sums.size} sums are wrong"


def _detector(station: Station, name: str) -> Detector:
    detector = station.instruments[name]
    assert isinstance(detector, Detector)
    return detector


def _fired(station: Station, shots: int) -> NDArray[Any]:
    digitizer = _detector(station, "digitizer")
    for _ in range(shots):
        for changes in ({_OUTPUT: True}, {("digitizer", "arm"): NOW}, {("generator", "fire"): NOW}):
            station.apply(changes)
            station.controls.settle()
        ask("digitizer", digitizer.trigger)
    return ask("digitizer", digitizer.fetch)


def _hard_case() -> tuple[FirDesign, NDArray[np.int16]]:
    """Random samples and taps, with the extremes of both adding up in the first two columns."""
    random, top = np.random.default_rng(0), 2 ** (SAMPLE_BITS - 1)
    samples = random.integers(-top, top, (_ROWS, _CHANNELS)).astype(np.int16)
    samples[100:110], samples[200:210] = -top, top - 1
    limit, unit = 2 ** (TAP_BITS - 1), 2.0**-TAP_FRACTION_BITS
    columns = [[Term(0, lag, code * unit) for lag in range(8)] for code in (-limit, limit - 1)]
    for _ in range(4):
        drawn = random.integers((0, 0, -limit), (_CHANNELS, _LONGEST_LAG + 1, limit), (5, 3))
        columns.append([Term(channel, lag, code * unit) for channel, lag, code in drawn.tolist()])
    return FirDesign(tuple(map(tuple, columns))), samples
