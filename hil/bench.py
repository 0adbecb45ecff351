"""A bench: which instruments and passive parts exist."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, cast

from pydantic import (
    Field,
    PlainValidator,
    PrivateAttr,
    ValidationError,
    field_validator,
    model_validator,
)

from hil import catalog
from hil.documents import explain
from hil.errors import InputError
from hil.link_parts import Link
from hil.parts import Attenuator, Fiber, ModulatorPart, Part
from hil.reservoir_parts import Reservoir
from hil.roles import ROLES, Instrument
from hil.schema import Duration, MisplacedError, Section, suggest
from hil.units import LIGHT_SPEED

# The places along the light's or the signal's path, in order, and the roles that can fill each.
PLACES = {
    "laser": ("laser",),
    "modulator": ("modulator",),
    "encoder": ("filter",),
    "amplifier": ("amplifier",),
    "spool": ("spool",),
    "probe": ("probe",),
    "attenuator": ("attenuator",),
    "selector": ("filter",),
    "detector": ("photodiode", "analyser"),
    "generator": ("generator",),
    "digitizer": ("digitizer",),
    "fir": ("fir",),
}
NO_FIBER = Fiber.model_construct(length=0.0, beta2=0.0, gamma=0.0)
CALIBRATION_FORMAT = 1
MANUAL = "manual"
BY_HAND = ("laser", "modulator", "spool", "attenuator")  # the rest change too often, or too fast
_ON_THIS_COMPUTER = re.compile(r"(TCPIP0?::|\w+://)127\.0\.0\.1:.*|/dev/(pts/|ttys)\d+")


def driver_class(part: Part) -> type[Instrument] | None:
    """The class that talks to a part; None for one with no driver, or set by hand."""
    return None if part.driver in (None, MANUAL) else _load_driver(part.driver or "")


def _load_driver(name: str) -> type[Instrument]:
    driver = catalog.load_plugin("driver", name)
    if not (isinstance(driver, type) and issubclass(driver, tuple(ROLES.values()))):
        raise InputError(f"'{name}' is not a driver; derive it from a class in hil.roles")
    return cast("type[Instrument]", driver)


def parse_part(place: str, entry: Any) -> Part:
    if not isinstance(entry, dict):
        raise MisplacedError((place,), "expected 'key: value' entries here")
    driver = None
    if entry.get("driver") not in (None, MANUAL):
        try:
            driver = _load_driver(str(entry["driver"]))
        except InputError as error:
            raise MisplacedError((place, "driver"), str(error)) from None
    role = driver.role if driver else entry.get("role", PLACES[place][0])
    if role not in PLACES[place]:
        message = f"has the role '{role}', but the {place} must be a {' or '.join(PLACES[place])}"
        raise MisplacedError((place, "driver" if driver else "role"), message)
    if entry.get("driver") == MANUAL and place not in BY_HAND:
        raise MisplacedError((place, "driver"), f"only these can be manual: {', '.join(BY_HAND)}")
    within: tuple[str, ...] = (place,)
    try:
        part = ROLES[role].part_type.model_validate(entry | {"role": role})
        within = (place, "options")
        (driver or Instrument).options_type.model_validate(part.options)
    except ValidationError as error:
        path, message = next(explain(error))
        raise MisplacedError(within + path, message) from None
    if driver and isinstance(part, ModulatorPart) and part.v_pi is None:
        message = "a real modulator needs its half-wave voltage at the comb's spacing, like '4 V'"
        raise MisplacedError((place, "v_pi"), message)
    return part


def _parse_instruments(entries: Any) -> dict[str, Part]:
    if not isinstance(entries, dict):
        raise ValueError("expected a name and its 'key: value' entries for each instrument")
    for place in entries:
        if place not in PLACES:
            raise MisplacedError((place,), f"unknown instrument; {suggest(place, PLACES)}")
    present = [place for place in PLACES if entries.get(place) is not None]
    return {place: parse_part(place, entries[place]) for place in present}


class Recovery(Section):
    retries: Annotated[int, Field(ge=0, le=20)] = 5
    pause: Duration = 1.0  # before the second try; it doubles each time


class Emulated(Section):
    """Says that the addresses are emulators', and how many times real time they run at."""

    speed: Annotated[float, Field(gt=0, le=10_000)] = 1.0


class Calibrated(Section):
    """Says that the filters' figures are measured, so that runs may compensate for them."""

    format: Annotated[int, Field(ge=1, le=CALIBRATION_FORMAT)]
    date: str
    source: str


class Bench(Section):
    description: str = ""
    instruments: Annotated[Mapping[str, Any], PlainValidator(_parse_instruments)]
    fiber: Fiber = NO_FIBER
    attenuator: Attenuator = Attenuator()
    reservoir: Reservoir | None = None
    link: Link | None = None
    noise: bool = True
    recovery: Recovery = Recovery()
    on_failure: tuple[str, ...] = ()
    calibrated: Calibrated | None = None
    emulated: Emulated | None = None
    _written: dict[str, Any] = PrivateAttr()

    @field_validator("on_failure", mode="before")
    @classmethod
    def _no_shell(cls, command: Any) -> Any:
        if isinstance(command, str):
            raise ValueError("it runs without a shell, so write a list: [program, argument, ...]")
        return command or ()

    @model_validator(mode="wrap")
    @classmethod
    def _keep_as_written(cls, data: Any, validate: Callable[[Any], "Bench"]) -> "Bench":
        bench = validate(data)
        bench._written = data
        return bench

    @model_validator(mode="after")
    def _check_whole(self) -> "Bench":
        if "amplifier" in self.instruments and "laser" not in self.instruments:
            raise MisplacedError(("instruments", "amplifier"), "needs a laser to seed it; add one")
        if "encoder" in self.instruments and "fiber" not in self.model_fields_set:
            raise MisplacedError(("fiber",), "a comb bench needs this key; add it")
        for name, part in self.instruments.items():
            if self.emulated and part.address and not _ON_THIS_COMPUTER.fullmatch(part.address):
                # An emulator's speed would cut every wait short on a real instrument.
                raise MisplacedError(("emulated",), f"the {name}'s address is real; remove this")
        return self

    @property
    def written(self) -> dict[str, Any]:
        """The bench as its file gives it, from which another process can rebuild it."""
        return self._written

    @property
    def has_addresses(self) -> bool:
        return any(part.address for part in self.instruments.values())

    @property
    def selector(self) -> str:
        """The instrument that picks the lines to read."""
        detector = self.instruments.get("detector")
        return "detector" if detector and detector.role == "analyser" else "selector"

    def carrier_on(self, name: str, wavelength: float) -> float:
        """Where a laser set to `wavelength` lies on the frequency axis of the filter `name`."""
        true = LIGHT_SPEED / wavelength + self.instruments["laser"].offset
        return float(true - self.instruments[name].offset)

    def calm(self) -> dict[str, object]:
        """Overrides that rid this bench's twin of chance, and of reasons to stop halfway."""
        return {
            f"bench.instruments.{name}.{key}": value
            for name, part in self.instruments.items()
            for key, value in part.calm.items()
        }

    def presets(self) -> dict[tuple[str, str], Any]:
        """The settings that the bench file itself fixes."""
        presets = {
            (name, setting): value
            for name, part in self.instruments.items()
            for setting, value in part.presets().items()
        }
        if "spool" in self.instruments:
            presets["spool", "length"] = self.fiber.length
        return presets
