"""What a bench file says about its electrical instruments. The defaults describe ideal ones."""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from hil.parts import Limits, Part
from hil.schema import Duration, quantity

Voltage = Annotated[float, quantity("0.5 V", "0 V", "1 kV")]
Channels = Annotated[int, Field(ge=1, le=4096)]
Bits = Annotated[int, Field(ge=2, le=32)]
Memory = Annotated[int, Field(ge=32)]


class GeneratorLimits(Limits):
    voltage: Voltage | None = None  # the peak that what it drives can take


class GeneratorPart(Part):
    ratings = ("voltage",)
    calm: ClassVar[dict[str, Any]] = {"noise": "0 V"}

    limits: GeneratorLimits = GeneratorLimits()
    channels: Channels = 1
    memory: Memory | None = None  # samples a channel
    bits: Bits | None = None
    noise: Voltage = 0.0  # rms

    def refusal(self, setting: str, value: Any) -> str | None:
        if setting != "waveform":
            return None
        volts = value.array
        if volts.ndim != 2 or not 1 <= len(volts) <= self.channels or not volts.size:
            return f"must be (channel, sample) with at most {self.channels} channels"
        if self.memory is not None and volts.shape[1] > self.memory:
            return f"has {volts.shape[1]:,} samples, and its memory holds {self.memory:,}"
        peak = np.abs(volts).max()
        if volts.dtype.kind not in "fiu" or not np.isfinite(peak):
            return "holds a value that is not a real number"
        if self.limits.voltage is not None and peak > self.limits.voltage * (1 + 1e-9):
            return f"reaches {peak:.3g} V, over the bench's limit of {self.limits.voltage:.3g} V"
        return None


class DigitizerPart(Part):
    calm: ClassVar[dict[str, Any]] = {"noise": "0 V"}

    channels: Channels = 1
    memory: Memory | None = None  # samples a channel
    bits: Bits | None = None  # with none, it neither rounds nor clips
    noise: Voltage = 0.0  # rms
    delay: Duration = 0.0  # from the trigger until the signal arrives; runs find it themselves

    def ceilings(self) -> dict[str, tuple[float | None, str]]:
        return {"points": (self.memory, "memory")}
