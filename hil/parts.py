"""What a bench file says about each part: where it is, what it may take and how imperfect it is.

The defaults describe an ideal part. Runs and the simulated twin read the same figures.
"""

import math
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator

from hil.schema import (
    Duration,
    Fraction,
    Frequency,
    FrequencyOffset,
    Gain,
    Length,
    Loss,
    Power,
    Section,
    quantity,
)
from hil.units import ratio

RF_IMPEDANCE = 50.0

Ports = Annotated[int, Field(ge=1, le=256)]
Nonlinearity = Annotated[float, quantity("1.2 /(W km)", "0 /(W km)", "1e6 /(W km)")]


class Limits(Section):
    input_power: Power | None = None
    line_power: Power | None = None


class Part(Section):
    """Any instrument."""

    ratings: ClassVar[tuple[str, ...]] = ()  # the limits that a real bench must state
    calm: ClassVar[dict[str, Any]] = {}  # values that rid a twin of chance, and of reasons to stop

    role: str
    driver: str | None = None
    address: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    emulator: dict[str, Any] = Field(default_factory=dict)  # read by its emulator alone
    timeout: Annotated[float, quantity("2 s", "10 ms", "10 min")] = 2.0
    settle: Duration = 0.0
    latency: Duration = 0.0  # what each setting or reading spends on the link
    limits: Limits = Limits()

    @field_validator("address")
    @classmethod
    def _blank_is_none(cls, address: str | None) -> str | None:
        return (address or "").strip() or None

    @property
    def longest_call(self) -> float:
        """How long one exchange with it can keep the run from looking elsewhere."""
        return self.timeout

    def presets(self) -> dict[str, Any]:
        """Settings that the bench file fixes, made before every stage."""
        return {}

    def refusal(self, setting: str, value: Any) -> str | None:
        """Why this bench cannot take a value that is not a number, if it cannot."""
        return None

    def ceilings(self) -> dict[str, tuple[float | None, str]]:
        """For each limited setting, its highest value and the key that says so."""
        return {}


class SourceLimits(Limits):
    power: Power | None = None


class LaserPart(Part):
    ratings = ("power",)
    calm = {"snr": None}

    limits: SourceLimits = SourceLimits()
    power: Power | None = None  # the seed power, where an amplifier sets the launch power
    offset: FrequencyOffset = 0.0  # true frequency minus set frequency
    snr: Loss | None = None

    def ceilings(self) -> dict[str, tuple[float | None, str]]:
        return {"power": (self.limits.power, "limits.power")}


class ModulatorLimits(Limits):
    rf_power: Power | None = None


class ModulatorPart(Part):
    """A phase modulator with the synthesizer and RF amplifier that drive it."""

    ratings = ("input_power", "rf_power")

    limits: ModulatorLimits = ModulatorLimits()
    v_pi: Annotated[float, quantity("4 V", "1 mV", "1 kV")] | None = None
    rf_gain: Gain = 0.0
    efficiency: Annotated[float, quantity("95 %", "1 %", "1000 %")] = 1.0  # true depth over set
    loss: Loss = 0.0

    def rf_power(self, depth: float) -> float:
        """The synthesizer's output, in W, for a depth m = π V_peak / Vπ."""
        assert self.v_pi is not None
        return (depth * self.v_pi / math.pi) ** 2 / (2 * RF_IMPEDANCE) / ratio(self.rf_gain)

    def depth(self, rf_power: float) -> float:
        """The depth that the synthesizer's output, in W, gives."""
        return math.sqrt(rf_power / self.rf_power(1.0))

    def ceilings(self) -> dict[str, tuple[float | None, str]]:
        if self.v_pi is None or self.limits.rf_power is None:
            return {}
        at_synthesizer = self.limits.rf_power / ratio(self.rf_gain)
        return {"depth": (self.depth(at_synthesizer), "limits.rf_power")}


class FilterPart(Part):
    ratings: ClassVar[tuple[str, ...]] = ("input_power", "line_power")

    ports: Ports = 1
    loss: Loss = 0.0
    grid: Frequency = 0.0
    resolution: Frequency = 0.0  # full width at half maximum of the Gaussian that blurs the mask
    offset: FrequencyOffset = 0.0  # true frequency minus the filter's own axis
    max_attenuation: Loss | None = None  # anything deeper is blocked
    extinction: Loss | None = None
    attenuation_error: Loss = 0.0  # rms
    stuck_port: Ports | None = None  # it passes nothing


class AmplifierLimits(SourceLimits):
    min_input: Power | None = None
    unseeded: Duration | None = None  # how long it may pump with less than `min_input`


class AmplifierPart(Part):
    """An optical amplifier held at constant output power."""

    ratings = ("power", "input_power", "min_input", "unseeded")
    calm = {"jitter": "0 %", "limits.min_input": None}

    limits: AmplifierLimits = AmplifierLimits()
    ramp: Annotated[float, quantity("50 mW/s", "1 uW/s")] = 0.05
    warm_up: Duration = 0.0
    gain: Gain | None = None  # small-signal
    saturation: Annotated[float, quantity("1 W", "1 uW")] | None = None
    noise_figure: Loss | None = None
    jitter: Fraction = 0.0
    kerr_length: Length = 0.0
    gamma: Nonlinearity = 3e-3

    def presets(self) -> dict[str, Any]:
        return {"mode": "constant-power"}

    def ceilings(self) -> dict[str, tuple[float | None, str]]:
        return {"power": (self.limits.power, "limits.power")}


class PhotodiodePart(Part):
    ratings: ClassVar[tuple[str, ...]] = ("input_power",)
    calm = {"range": None, "noise": "0 W", "drift": "0 %/h", "wander": "0 %"}

    ports: Ports = 1
    averaging: Annotated[float, quantity("10 ms", "1 us", "1 h")] = 0.01
    range: Power | None = None  # the top of its highest range
    noise: Power = 0.0  # rms, at the stated averaging time
    dark: Annotated[float, quantity("2 nW", "-1 W", "1 W")] = 0.0
    drift: Annotated[float, quantity("0.5 %/h")] = 0.0
    wander: Fraction = 0.0
    wander_period: Annotated[float, quantity("20 min", "1 ms")] = 1200.0

    @property
    def longest_call(self) -> float:
        return self.timeout + self.averaging

    def presets(self) -> dict[str, Any]:
        return {"averaging": self.averaging}


class AnalyserPart(FilterPart, PhotodiodePart):
    """A spectrum analyser. `averaging` is the time of one sweep, which reads `ports` bands."""

    calm = PhotodiodePart.calm
    ratings = ("input_power",)

    ports: Ports = 128
    resolution: Frequency = 2.5e9  # it blurs the power, where a filter blurs the field

    @property
    def longest_call(self) -> float:
        return self.timeout  # a sweep is polled


class AttenuatorPart(Part):
    attenuation: Loss

    def presets(self) -> dict[str, Any]:
        return {"attenuation": self.attenuation}


class Attenuator(Section):
    """A fixed attenuator between the fibre and the selector."""

    loss: Loss = 0.0
    limits: Limits = Limits()


class Fiber(Section):
    length: Length
    beta2: Annotated[float, quantity("-23 ps^2/km", "-1e4 ps^2/km", "1e4 ps^2/km")]
    gamma: Nonlinearity
    beta3: Annotated[float, quantity("0.13 ps^3/km", "-1e3 ps^3/km", "1e3 ps^3/km")] = 0.0
    loss: Annotated[float, quantity("0.2 dB/km", "0 dB/km", "100 dB/m")] = 0.0
    coupling_loss: Loss = 0.0
    brillouin_threshold: Power | None = None
    limits: Limits = Limits()
    tolerance: Annotated[float, Field(ge=1e-10, le=1e-2)] = 1e-7
    method: Literal["splitting", "rk4ip"] = "splitting"

    @property
    def alpha(self) -> float:
        """Power attenuation in 1/m."""
        return self.loss * math.log(10) / 10
