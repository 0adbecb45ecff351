"""What a bench file says about the coherent link between its generator and its digitizer."""

import math
from typing import Annotated, Literal

from pydantic import Field

from hil.parts import Fiber
from hil.schema import Fraction, Gain, Loss, Section, quantity
from hil.units import ratio

MAX_SPANS = 200

Level = Annotated[float, quantity("0.25 V", "1 uV", "100 V")]


class Link(Section):
    """An I/Q modulator, then spans of the bench's `fiber` with an amplifier after each.

    The bench's `spool` and `attenuator`, if it has them, take the place of the first span. Each
    monitor is a coherent receiver with I and Q on the digitizer's next two channels.
    """

    spans: Annotated[int, Field(ge=1, le=MAX_SPANS)] = 1
    monitors: Literal["end", "every-span"] = "end"
    drive: Level = 0.25  # the rms of I + iQ that launches the laser's power, less the loss
    modulator_loss: Loss = 0.0
    gain: Gain | None = None  # of each amplifier; by default the loss of one span
    noise_figure: Loss | None = None
    response: Level = 0.25  # the rms of a monitor's I + iQ at 1 mW
    # For the simulation alone.
    frozen_noise: Fraction = 0.0  # the share of amplifier noise that comes again with a waveform
    steps: Annotated[int, Field(ge=1, le=100_000)] | None = None  # a span

    @property
    def monitored(self) -> range:
        """After how many spans each monitor sits."""
        return range(1 if self.monitors == "every-span" else self.spans, self.spans + 1)

    def amplifier_gain(self, fiber: Fiber) -> float:
        """As a ratio of powers."""
        return ratio(fiber.loss * fiber.length if self.gain is None else self.gain)

    def levels(self, fiber: Fiber, first_span: float, attenuation: float) -> list[float]:
        """The signal's power behind each amplifier, over the launched power."""
        gain = self.amplifier_gain(fiber)
        levels = [gain * ratio(-fiber.loss * first_span - attenuation)]
        while len(levels) < self.spans:
            levels.append(levels[-1] * gain * ratio(-fiber.loss * fiber.length))
        return levels

    def volts(self, power: float) -> float:
        """The rms of a monitor's I + iQ at this optical power."""
        return self.response * math.sqrt(power / 1e-3)


def walk_off(fiber: Fiber, distance: float, offset: float) -> float:
    """How far, in seconds, light `offset` Hz from the carrier can stray from the carrier's time."""
    omega = math.tau * offset
    return distance * (abs(fiber.beta2) * omega + abs(fiber.beta3) * omega**2 / 2)
