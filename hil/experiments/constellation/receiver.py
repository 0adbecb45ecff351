"""The signal that a link carries, and the receiver that turns its samples back into symbols.

A burst is one period of a root-raised-cosine signal, extended cyclically at both ends. Inside the
extension the link behaves as if the signal had no end, so the receiver takes one period of the
record and works on its Fourier lines.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.parts import Fiber

Floats = NDArray[np.float64]
Complex = NDArray[np.complex128]

MEAN_POWER = 10.0  # of 16QAM on the grid of ±1 and ±3


@dataclass(frozen=True)
class Frame:
    """The layout of a burst. `symbols`, `guard` and `slack` count symbols."""

    baud_rate: float
    symbols: int
    samples_per_symbol: int
    roll_off: float
    guard: int  # at each end, for dispersion and the pulses' tails
    slack: int  # more at the start, for a signal that arrives late

    @property
    def sample_rate(self) -> float:
        return self.baud_rate * self.samples_per_symbol

    @property
    def points(self) -> int:
        return (self.slack + self.symbols + 2 * self.guard) * self.samples_per_symbol

    @property
    def period(self) -> slice:
        """The samples of a burst, or of its record, that the receiver uses."""
        start = (self.slack + self.guard) * self.samples_per_symbol
        return slice(start, start + self.symbols * self.samples_per_symbol)

    @cached_property
    def lines(self) -> NDArray[np.int64]:
        """The numbers of the occupied lines, which lie baud_rate / symbols apart."""
        edge = math.ceil(self.symbols * (1 + self.roll_off) / 2) - 1
        return np.arange(-edge, edge + 1)

    @cached_property
    def pulse(self) -> Floats:
        """The root of a raised cosine, on the occupied lines."""
        slope = (np.abs(self.lines) / self.symbols - (1 - self.roll_off) / 2) / self.roll_off
        return np.cos(math.pi / 2 * np.clip(slope, 0, 1))

    def spectrum(self, symbols: Complex) -> Complex:
        return np.fft.fft(symbols, norm="forward")[self.lines] * self.pulse

    def burst(self, symbols: Complex) -> Complex:
        """The samples to send, whose mean power is that of the symbols."""
        period = self.period
        lines = np.zeros(period.stop - period.start, np.complex128)
        lines[self.lines] = self.spectrum(symbols)
        samples = np.arange(self.points) - period.start
        return np.asarray(np.fft.ifft(lines, norm="forward").take(samples, mode="wrap"))


class Reception(NamedTuple):
    symbols: Complex  # (monitor, symbol), on the grid of the symbols that were sent
    delay: Floats  # in symbols, within half a period of zero
    match: Floats  # the share of the power in the band that is the signal sent


class Receiver:
    """For monitors at these `distances` along the `fiber`."""

    def __init__(self, frame: Frame, fiber: Fiber, distances: Floats) -> None:
        self.frame = frame
        omega = math.tau * frame.baud_rate / frame.symbols * frame.lines
        dispersion = fiber.beta2 * omega**2 / 2 - fiber.beta3 * omega**3 / 6
        self._undo_dispersion = np.exp(-1j * np.outer(distances, dispersion))
        self._phase_a_symbol = math.tau / frame.symbols * frame.lines

    def receive(self, records: NDArray[Any], sent: Complex) -> Reception:
        """From (monitor, point) samples of I + iQ at any scale, phase and offset of timing."""
        frame = self.frame
        spectra = np.fft.fft(records[:, frame.period], norm="forward")
        lines = spectra[:, frame.lines] * self._undo_dispersion
        delay = self._delay(lines * frame.spectrum(sent).conj())
        received = self._sample(lines * self._advance(delay) * frame.pulse)
        energy = np.vdot(sent, sent).real
        gain = received @ sent.conj() / energy
        total = np.vecdot(received, received).real
        match = np.divide(np.abs(gain) ** 2 * energy, total, where=total > 0, out=0 * total)
        return Reception(received / np.where(gain == 0, 1, gain)[:, None], delay, match)

    def _advance(self, delay: Floats) -> Complex:
        return np.exp(1j * np.outer(delay, self._phase_a_symbol))

    def _delay(self, cross: Complex) -> Floats:
        """Where the correlation peaks: on a grid of half symbols, then by Newton's method."""
        count, phase = self.frame.symbols, self._phase_a_symbol
        peaks = np.abs(np.fft.ifft(cross, 2 * count))
        best = peaks.argmax(axis=1)
        before, top, after = peaks[np.arange(len(best)), (best + np.c_[-1:2]) % (2 * count)]
        delay = (best + _ratio(after - before, 2 * (2 * top - before - after))) / 2
        moments = np.stack([np.ones_like(phase), 1j * phase, -(phase**2)], axis=1)
        value, slope, bend = ((cross * self._advance(delay)) @ moments).T
        delay -= _ratio((value.conj() * slope).real, (value.conj() * bend).real + abs(slope) ** 2)
        return np.asarray((delay + count / 2) % count - count / 2)

    def _sample(self, lines: Complex) -> Complex:
        """Once a symbol, which folds the band's skirts onto each other."""
        count, edge = self.frame.symbols, lines.shape[1] // 2
        folded = np.zeros((len(lines), count), np.complex128)
        folded[:, : edge + 1] = lines[:, edge:]
        folded[:, count - edge :] += lines[:, :edge]
        return np.fft.ifft(folded, norm="forward")


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, where=below != 0, out=np.zeros_like(above))


def snr_db(received: NDArray[Any], sent: NDArray[Any]) -> Floats:
    """Of each row of symbols, against those that were sent."""
    error = np.mean(np.abs(received - sent) ** 2, axis=-1, dtype=np.float64)
    return np.asarray(10 * np.log10(MEAN_POWER / np.maximum(error, 1e-30)))
