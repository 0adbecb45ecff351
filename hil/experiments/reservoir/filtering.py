"""A design on the bench's FIR bank: what is sent to it, and what its sums mean."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.bench import Bench
from hil.controls import ask
from hil.experiments.reservoir.capture import Scale
from hil.experiments.reservoir.readout import Floats
from hil.fir import SAMPLE_BITS, TAP_BITS, TAP_FRACTION_BITS, FirDesign
from hil.roles import Detector
from hil.samples import Samples
from hil.station import Station

DESIGN, SAMPLES = ("fir", "design"), ("fir", "samples")
_LARGEST_TAP = (2 ** (TAP_BITS - 1) - 1) / 2**TAP_FRACTION_BITS


class Bank:
    """In fixed point, a column whose taps are too large is halved until they fit, and restored."""

    def __init__(self, design: FirDesign, bench: Bench) -> None:
        self.design = self.loaded = design
        self.columns = len(design.columns)
        self.history = max(term.lag for column in design.columns for term in column)
        self.fixed_point = "fir" in bench.instruments and bench.instruments["fir"].fixed_point
        if self.fixed_point:
            peaks = [max(abs(term.tap) for term in column) for column in design.columns]
            excess = [2 ** max(math.ceil(math.log2(peak / _LARGEST_TAP)), 0) for peak in peaks]
            self.loaded = FirDesign(
                tuple(
                    tuple(term._replace(tap=term.tap / factor) for term in column)
                    for column, factor in zip(design.columns, excess, strict=True)
                )
            )
            table = self.loaded.table(fixed_point=True)
            self.unit = np.array(excess) / 2**TAP_FRACTION_BITS
            self.dc_gain = np.add.reduceat(table.tap, table.starts[:-1]) * self.unit

    def one_pass(self, states: Floats, scale: Scale | None) -> "Pass":
        """`scale` is the digitizer's. States from elsewhere fill the 16 bits of each pass."""
        if not self.fixed_point:
            return Pass(self, states, None)
        if scale is None:
            low, high = float(states.min()), float(states.max())
            scale = Scale((low + high) / 2, (high - low or 1.0) / (2**SAMPLE_BITS - 2))
        return Pass(self, scale.codes(states), scale)


class Pass(NamedTuple):
    """It starts from zero history, so its first `bank.history` rows only refill that."""

    bank: Bank
    samples: NDArray[Any]
    scale: Scale | None

    def features(self, sums: NDArray[Any]) -> Floats:
        """The bank's sums in the unit of the states."""
        if self.scale is None:
            return sums
        features = sums * (self.bank.unit * self.scale.step)
        features += self.bank.dc_gain * self.scale.offset
        return np.asarray(features)

    def on_host(self) -> Floats:
        """With the bank's own arithmetic, to the bit."""
        return self.features(self.bank.loaded.apply(self.samples, self.bank.fixed_point))

    def on_bench(self, station: Station) -> Floats:
        instrument = station.instruments.get("fir")
        if not isinstance(instrument, Detector):
            return self.on_host()
        station.apply({DESIGN: self.bank.loaded, SAMPLES: Samples(self.samples)})
        station.controls.settle()
        ask("fir", instrument.trigger)
        return self.features(ask("fir", instrument.fetch)[0])
