"""Abstract instruments. A driver, a simulated instrument or a lab's own class fills a role.

Values are SI floats. A role's setting `x` is made by the method `set_x` and read by `get_x`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil import parts, signal_parts
from hil.clock import Clock
from hil.fir import FirDesign, FirPart
from hil.profile import Profile
from hil.samples import Samples
from hil.schema import Section

EMULATED_SERIAL = "EMU"  # how every emulator's serial number starts


class Action:
    """The value of a setting that does something once. It equals nothing, so it is always sent."""

    def __eq__(self, other: object) -> bool:
        return False

    def __hash__(self) -> int:
        return 0

    def tolist(self) -> str:
        return "done"


NOW = Action()


class Setting(NamedTuple):
    kind: type
    unit: str = ""
    resolution: float = 0.03  # relative; a read-back must agree this well
    impossible: float | None = None  # harmless in the dark, and beyond any real instrument
    signed: bool = False  # whether it may be negative


class Identity(NamedTuple):
    maker: str
    model: str
    serial: str = ""
    firmware: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, self))


class Instrument(ABC):
    """Built without any I/O, and connected later.

    A driver raises `LinkError` where reconnecting may help and `InstrumentError` where it cannot.
    It waits only through `self.clock`.
    """

    role: ClassVar[str]
    settings: ClassVar[Mapping[str, Setting]]
    part_type: ClassVar[type[parts.Part]] = parts.Part
    safe_state: ClassVar[Mapping[str, object]] = {}
    options_type: ClassVar[type[Section]] = Section  # the schema of the bench file's `options`
    needs_address: ClassVar[bool] = True
    blocking = False  # whether `set` itself waits until the instrument says that it is done
    pause = 0.0  # seconds that the driver spends on each setting besides, for plans

    def __init__(self, name: str, part: Any, clock: Clock) -> None:
        self.name = name
        self.part = part
        self.clock = clock
        self.options: Any = self.options_type.model_validate(part.options)

    @abstractmethod
    def connect(self) -> Identity:
        """Open the link, or reopen it, and prove what is there. Leaves any light as it is."""

    def close(self) -> None:  # noqa: B027
        """Release the link. Never raises."""

    def set(self, setting: str, value: Any) -> None:
        """Send a setting. The caller then waits for the bench's `settle` time."""
        getattr(self, "set_" + setting)(value)

    def get(self, setting: str) -> Any:
        """The set point as the instrument reports it, or None if it cannot."""
        getter = getattr(self, f"get_{setting}", None)
        return getter() if getter else None

    def ranges(self) -> Mapping[str, tuple[float, float]]:
        """The lowest and highest value of numeric settings, as far as known without connecting."""
        return {}

    def refusal(self, setting: str, value: Any) -> str | None:
        """Why this model cannot take a value that `ranges` allows, if it cannot. No I/O."""
        return None


class Laser(Instrument):
    role = "laser"
    part_type = parts.LaserPart
    settings: ClassVar[Mapping[str, Setting]] = {
        "wavelength": Setting(float, "m", 1e-5, 1e-4),
        "power": Setting(float, "W"),
        "emission": Setting(bool),
    }
    safe_state: ClassVar[Mapping[str, object]] = {"emission": False}


class PhaseModulator(Instrument):
    role = "modulator"
    part_type = parts.ModulatorPart
    settings: ClassVar[Mapping[str, Setting]] = {
        "frequency": Setting(float, "Hz", 1e-6, 1e13),
        "depth": Setting(float, "rad"),
        "output": Setting(bool),
    }
    safe_state: ClassVar[Mapping[str, object]] = {"output": False}


class SpectralFilter(Instrument):
    role = "filter"
    part_type: ClassVar[type[parts.Part]] = parts.FilterPart
    settings: ClassVar[Mapping[str, Setting]] = {"profile": Setting(Profile)}


class Amplifier(Instrument):
    role = "amplifier"
    part_type = parts.AmplifierPart
    settings: ClassVar[Mapping[str, Setting]] = {
        "mode": Setting(str),
        "power": Setting(float, "W"),
        "enabled": Setting(bool),
    }
    safe_state: ClassVar[Mapping[str, object]] = {"enabled": False}

    def input_power(self) -> float | None:
        """The light at its input, in W, or None on a unit with no input monitor."""
        return None


class Detector(Instrument):
    """Anything that yields readings. With no buffer of its own, it need only define `measure`."""

    def __init__(self, name: str, part: Any, clock: Clock) -> None:
        super().__init__(name, part, clock)
        self._buffer: list[Any] = []

    def measure(self) -> Any:
        """Take one reading now."""
        raise NotImplementedError(f"{type(self).__name__} must define measure()")

    def trigger(self) -> None:
        """Take a reading of the bench as it is now, and keep it for `fetch`."""
        self._buffer.append(self.measure())

    def fetch(self) -> NDArray[Any]:
        """The readings since the last fetch, stacked along a new first axis."""
        readings, self._buffer = self._buffer, []
        return np.array(readings)


class Photodiode(Detector):
    """Each reading is the power in W on each of the bench's `ports`, ranged automatically."""

    role = "photodiode"
    part_type: ClassVar[type[parts.Part]] = parts.PhotodiodePart
    settings: ClassVar[Mapping[str, Setting]] = {
        "wavelength": Setting(float, "m", 1e-3, 1e-4),
        "averaging": Setting(float, "s", 0.25),
    }


class SpectrumAnalyser(SpectralFilter, Photodiode):
    """Selector and photodiode in one: a port reads the bands that the profile routes to it."""

    role = "analyser"
    part_type = parts.AnalyserPart
    settings: ClassVar[Mapping[str, Setting]] = {**SpectralFilter.settings, **Photodiode.settings}


class VariableAttenuator(Instrument):
    role = "attenuator"
    part_type = parts.AttenuatorPart
    settings: ClassVar[Mapping[str, Setting]] = {"attenuation": Setting(float, "dB")}


class Spool(Instrument):
    """The choice of fibre."""

    role = "spool"
    settings: ClassVar[Mapping[str, Setting]] = {"length": Setting(float, "m")}


class WaveformGenerator(Instrument):
    """`fire` plays the (channel, sample) `waveform`, in volts, once, and triggers the digitizer."""

    role = "generator"
    part_type = signal_parts.GeneratorPart
    settings: ClassVar[Mapping[str, Setting]] = {
        "sample_rate": Setting(float, "Hz", 1e-6, 1e13),
        "waveform": Setting(Samples),
        "output": Setting(bool),
        "fire": Setting(Action),
    }
    safe_state: ClassVar[Mapping[str, object]] = {"output": False}


class Digitizer(Detector):
    """After `arm`, it records from the generator's next `fire`; `trigger` waits for that record.

    A reading is (channel, point) volts, at exactly `sample_rate` from the trigger on. One that
    leaves the `span` around `offset` raises `OverRangeError`.
    """

    role = "digitizer"
    part_type = signal_parts.DigitizerPart
    settings: ClassVar[Mapping[str, Setting]] = {
        "sample_rate": Setting(float, "Hz", 1e-6),
        "points": Setting(int),
        "span": Setting(float, "V"),
        "offset": Setting(float, "V", signed=True),
        "arm": Setting(Action),
    }


class FirBank(Detector):
    """`trigger` filters the (time, channel) `samples` from zero history, into (time, column) sums.

    A fixed-point bank takes int16 samples and gives its full accumulators as int64.
    """

    role = "fir"
    part_type = FirPart
    settings: ClassVar[Mapping[str, Setting]] = {
        "design": Setting(FirDesign),
        "samples": Setting(Samples),
    }


class Taps(NamedTuple):
    """Where a field probe looks, and what it reads there."""

    length: float
    points: int  # evenly spaced, from the fibre's input to `length`
    extent: int = 0  # a spectrum reaches this many comb lines to each side
    beta2: float | None = None  # of a fibre to use instead of the bench's
    drift: float | None = None  # read a trace instead, whose invariants hold this well


class FieldProbe(Detector):
    """The complex field along the fibre, which only a simulation can give.

    A spectrum is (tap, bin) amplitudes in √W over lines -extent..extent, with several bins to a
    line if there is noise. A trace is |A(z, t = 0)|² in W at each tap, then its `trace_checks`.
    """

    role = "probe"
    settings: ClassVar[Mapping[str, Setting]] = {"taps": Setting(Taps)}
    trace_checks = ("energy_drift", "hamiltonian_drift", "grid_edge", "grid_points", "steps")


ROLES: dict[str, type[Instrument]] = {
    role.role: role
    for role in (
        Laser,
        PhaseModulator,
        SpectralFilter,
        Amplifier,
        Photodiode,
        SpectrumAnalyser,
        VariableAttenuator,
        Spool,
        FieldProbe,
        WaveformGenerator,
        Digitizer,
        FirBank,
    )
}
