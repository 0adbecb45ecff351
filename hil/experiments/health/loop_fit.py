"""A delay loop's constants, from its response to a periodic input."""

import math
from typing import NamedTuple

import numpy as np

from hil.experiments.reservoir.capture_player import Floats
from hil.experiments.reservoir.capture_probes import Fringe, phase_change
from hil.reservoir_parts import Reservoir

SEARCHED = (0.5, 2.0)  # times the stated delay
_RESOLVED = 2.0  # points of the record, for a response time to count as seen
_CLEAR_ECHO = 6.0  # times its uncertainty, for the feedback to count as seen


class Constants(NamedTuple):
    """As in the bench file, but for two that are the record's own."""

    response: float
    gain: float
    phase: float
    v_pi: float
    dark: float
    late: float  # how far the alignment was off, in seconds
    blur: float  # the share of each neighbour in a point
    feedback: float
    delay: float


class LoopFit:
    """Least squares on τ_R dx/dt + x = β sin²(μ x(t - τ_D) + π V / (2 Vπ) + φ).

    The measured x stands in the feedback, so nothing is integrated round the loop and the twin
    plays no part.
    """

    def __init__(self, part: Reservoir, volts: Floats, measured: Floats, fringe: Fringe) -> None:
        self.measured, each = measured, len(measured) // len(volts)
        self.volts, self.step = np.repeat(volts, each), part.slot / each
        self.turn = np.exp(-2j * math.pi * np.fft.rfftfreq(len(measured)))  # a point's delay
        stated = part.slot * part.nodes
        gain, phase, dark = fringe
        start = Constants(part.response, gain, phase, part.v_pi, dark, 0, 0, part.feedback, stated)
        scale = start._replace(phase=1, dark=gain, late=self.step, blur=1, feedback=1 / gain)
        # The echo of a loop much longer than its response is a narrow dip, so find it first.
        open_loop = self._solve(start._replace(feedback=0.0), scale, free=7)[0]
        start = open_loop._replace(delay=self._echo(open_loop, stated))
        start = self._solve(start, scale, free=8)[0]
        found, self.uncertainty, self.residual = self._solve(start, scale, free=9)
        self.found = found._replace(phase=part.phase + phase_change(found.phase, part.phase))

    @property
    def sees_echo(self) -> bool:
        return abs(self.found.feedback) > max(_CLEAR_ECHO * self.uncertainty.feedback, 1e-3)

    @property
    def sees_response(self) -> bool:
        return self.found.response > _RESOLVED * self.step

    def predicted(self, values: Constants) -> Floats:
        drive = values.gain * np.sin(self._angle(values)) ** 2
        output = np.fft.irfft(np.fft.rfft(drive) * self._low_pass(values), len(drive))
        after, before = np.roll(output, -1), np.roll(output, 1)
        output += values.blur * (after - 2 * output + before)
        return np.asarray(values.dark + output - values.late * (after - before) / (2 * self.step))

    def _angle(self, values: Constants) -> Floats:
        """Inside the sine, halfway through each point's interval."""
        whole, part = divmod((values.delay - values.late) / self.step - 0.5, 1)
        newer, older = (np.roll(self.measured, int(whole) + more) for more in (0, 1))
        echo = newer + part * (older - newer) - values.dark
        return values.feedback * echo + math.pi / (2 * values.v_pi) * self.volts + values.phase

    def _low_pass(self, values: Constants) -> Floats:
        decay = math.exp(-self.step / abs(values.response))
        return np.asarray((1 - decay) * self.turn / (1 - decay * self.turn))

    def _echo(self, values: Constants, stated: float) -> float:
        """The delay at which feedback would explain most of what the open loop leaves."""
        size = len(self.measured)
        left = np.fft.rfft(self.measured - self.predicted(values)) * self._low_pass(values).conj()
        wanted = np.fft.irfft(left, size) * np.sin(2 * self._angle(values))
        past = np.fft.rfft(self.measured - self.measured.mean())
        match = np.abs(np.fft.irfft(np.fft.rfft(wanted) * past.conj(), size))
        low, high = (math.ceil(share * stated / self.step) for share in SEARCHED)
        return (low + int(match[low : high + 1].argmax()) + 0.5) * self.step

    def _solve(
        self, start: Constants, scale: Constants, free: int
    ) -> tuple[Constants, Constants, float]:
        """Fit the first `free` constants. Returns all, their uncertainties and the rms misfit."""
        from scipy.optimize import least_squares

        def values(change: Floats) -> Constants:
            return Constants(*(start + np.pad(change, (0, len(start) - free)) * scale).tolist())

        def residuals(change: Floats) -> Floats:
            return (self.predicted(values(change)) - self.measured) / scale.gain

        fit = least_squares(residuals, np.zeros(free), max_nfev=30, ftol=1e-6)
        slopes = np.asarray(fit.jac)
        misfit = math.sqrt(np.mean(fit.fun**2))
        # Resampling makes neighbouring points share their noise.
        shared = max(1 + 2 * float(fit.fun[1:] @ fit.fun[:-1]) / float(fit.fun @ fit.fun), 1.0)
        variance = np.diag(np.linalg.pinv(slopes.T @ slopes, rcond=1e-20)) * shared
        spread = np.pad(misfit * np.sqrt(np.abs(variance)), (0, len(start) - free)) * scale
        return values(fit.x), Constants(*spread.tolist()), misfit * scale.gain
