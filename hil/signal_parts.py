"""What a bench file says about its electrical instruments. The defaults describe ideal ones."""

import math
from typing import Annotated, Any, ClassVar, NamedTuple

from numpy.typing import NDArray
from pydantic import Field

from hil.parts import Limits, Part
from hil.schema import Duration, quantity

Voltage = Annotated[float, quantity("0.5 V", "0 V", "1 kV")]
Channels = Annotated[int, Field(ge=1, le=4096)]
Bits = Annotated[int, Field(ge=2, le=32)]
Memory = Annotated[int, Field(ge=32)]


def peak_of(volts: NDArray[Any]) -> float:
    return max(float(volts.max()), -float(volts.min()))


class Sampling(NamedTuple):
    """How a real digitizer makes a reading. Its twin asks the driver's `sampling`."""

    seconds: float  # that it records for
    points: int  # that it sends of each channel
    noise_gain: float = 1.0  # of interpolating the asked points from those


class SignalPart(Part):
    calm: ClassVar[dict[str, Any]] = {"noise": "0 V"}

    channels: Channels = 1
    memory: Memory | None = None  # samples a channel
    noise: Voltage = 0.0  # rms
    throughput: Annotated[float, quantity("500 kHz", "150 kHz")] | None = None

    def transfer_time(self, points: int) -> float:
        """Seconds on the link, which carries `throughput` points a second."""
        return points / self.throughput if self.throughput else 0.0


class GeneratorLimits(Limits):
    voltage: Voltage | None = None  # the peak that what it drives can take


class GeneratorPart(SignalPart):
    ratings = ("voltage",)

    limits: GeneratorLimits = GeneratorLimits()
    bits: Bits | None = None

    def refusal(self, setting: str, value: Any) -> str | None:
        if setting != "waveform":
            return None
        volts = value.array
        if volts.ndim != 2 or not 1 <= len(volts) <= self.channels or not volts.size:
            return f"must be (channel, sample) with at most {self.channels} channels"
        if self.memory is not None and volts.shape[1] > self.memory:
            return f"has {volts.shape[1]:,} samples, and its memory holds {self.memory:,}"
        if volts.dtype.kind not in "fiu" or not math.isfinite(peak := peak_of(volts)):
            return "holds a value that is not a real number"
        if self.limits.voltage is not None and peak > self.limits.voltage * (1 + 1e-9):
            return f"reaches {peak:.3g} V, over the bench's limit of {self.limits.voltage:.3g} V"
        return None


class DigitizerPart(SignalPart):
    bits: Bits | None = None  # with none, it neither rounds nor clips
    delay: Duration = 0.0  # from the trigger until the signal arrives; runs find it themselves

    def ceilings(self) -> dict[str, tuple[float | None, str]]:
        return {"points": (self.memory, "memory")}
