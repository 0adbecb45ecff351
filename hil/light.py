"""Bringing light up in the safe order, and watching that an amplifier keeps its seed."""

import math

from hil.controls import Controls, ask, blame
from hil.errors import LightLostError, LimitError, LinkError
from hil.profile import Profile
from hil.roles import Amplifier
from hil.steps import Changes
from hil.units import format_quantity

EMISSION = ("laser", "emission")
WAVELENGTH = ("laser", "wavelength")
PUMP = ("amplifier", "enabled")
PUMP_POWER = ("amplifier", "power")
MASK = ("encoder", "profile")

_ONLY_IN_THE_DARK = (WAVELENGTH, ("amplifier", "mode"), ("spool", "length"))
SEQUENCED = frozenset((EMISSION, PUMP, PUMP_POWER, *_ONLY_IN_THE_DARK))

RAMP_STEP = 0.5  # seconds between steps of the amplifier's ramp
CARRIER_LOSS = 10.0  # dB that a mask may take from the carrier in front of an amplifier
SEED_CHECKS = 4  # within the time that the amplifier may go unseeded


class LightSequence:
    """Filters and ranges before light, seed before amplifier, and the reverse going down."""

    def __init__(self, controls: Controls) -> None:
        self.controls = controls
        amplifier = controls.instruments.get("amplifier")
        self.amplifier = amplifier if isinstance(amplifier, Amplifier) else None
        self._next_seed_check = math.inf

    def apply(self, changes: Changes) -> None:
        controls, values = self.controls, self.controls.values
        controls.limits.check_changes(changes)
        seed = changes.get(EMISSION, values.get(EMISSION, False))
        pump = changes.get(PUMP, seed and values.get(PUMP, False))
        if pump and not seed:
            raise LimitError("the amplifier cannot be enabled while the laser is off", PUMP)
        go_dark = not seed or any(
            changes[key] != values.get(key) for key in _ONLY_IN_THE_DARK if key in changes
        )
        if self.amplifier and (go_dark or not (pump and values.get(EMISSION) and PUMP in values)):
            self.stop_pump()
        if go_dark and "laser" in controls.instruments:
            controls.set(EMISSION, False)
        if values.get(PUMP) and MASK in changes:
            self.check_carrier(changes[MASK])
        for key, value in changes.items():
            if key not in (EMISSION, PUMP, PUMP_POWER):
                controls.set(key, value)
        if seed and not values.get(EMISSION):
            controls.settle()
            controls.set(EMISSION, True)
        target = changes.get(PUMP_POWER, values.get(PUMP_POWER))
        if pump:
            self._pump_at(target)
        elif target is not None:
            controls.set(PUMP_POWER, target)

    def stop_pump(self) -> None:
        if self.controls.values.get(PUMP) is not False:
            self.controls.set(PUMP, False)
            self.controls.clock.sleep(self.controls.instruments["amplifier"].part.settle)

    def check_carrier(self, mask: Profile | None) -> None:
        """Refuse a mask that would starve the amplifier."""
        wavelength = self.controls.values.get(WAVELENGTH)
        if wavelength is None or not isinstance(mask, Profile):
            message = "set the laser's wavelength and the encoder's profile before the amplifier"
        else:
            band = mask.at(self.controls.limits.bench.carrier_on("encoder", wavelength))
            if band.attenuation <= CARRIER_LOSS and band.port == 1:
                return
            message = (
                f"the encoder's profile must pass the carrier to port 1, within {CARRIER_LOSS:g} dB"
                ", while the amplifier is on"
            )
        self.controls.limits.on_breach(LimitError(message, MASK))

    def watch_seed(self) -> None:
        """A clock watcher: switch the amplifier off if it has lost its input."""
        clock, values = self.controls.clock, self.controls.values
        while values.get(PUMP) and clock.decide("seed check", clock.now() >= self._next_seed_check):
            self._schedule_seed_check()
            with clock.watched_by():  # the driver's own waits tick too
                try:
                    self._require_seed()
                except LightLostError as error:
                    self.stop_pump()
                    if self.controls.changed("laser") or MASK not in values:
                        raise
                    # The laser is as it was, so the encoder may have rebooted. If loading it
                    # again brings no seed back, the amplifier stays off and the run ends.
                    raise blame("encoder", LinkError(str(error))) from None
            self._schedule_seed_check()

    def _schedule_seed_check(self) -> None:
        assert self.amplifier
        unseeded = self.amplifier.part.limits.unseeded
        if unseeded is not None:
            self._next_seed_check = self.controls.clock.now() + unseeded / SEED_CHECKS

    def _require_seed(self) -> None:
        assert self.amplifier
        power = ask("amplifier", self.amplifier.input_power)
        least = self.amplifier.part.limits.min_input or 0.0
        if power is None:
            if self.controls.get(EMISSION) is False:
                raise LightLostError("the laser is off, so the amplifier has no input")
        elif power < least:
            raise LightLostError(
                f"the amplifier's input is {format_quantity(power, 'W')}, under its minimum of"
                f" {format_quantity(least, 'W')}; check the laser, the encoder and the cords"
            )

    def _pump_at(self, target: float | None) -> None:
        assert self.amplifier
        controls, part = self.controls, self.amplifier.part
        if target is None:
            raise LimitError("set the amplifier's power before enabling it", PUMP_POWER)
        stride = part.ramp * RAMP_STEP
        cold = not controls.values.get(PUMP)
        if cold:
            if "encoder" in controls.instruments:
                self.check_carrier(controls.values.get(MASK))
            lowest = controls.limits.bounds[PUMP_POWER][0]
            controls.set(PUMP_POWER, min(target, max(stride, lowest)))
            controls.settle()
            self._require_seed()
            controls.set(PUMP, True)
            self._schedule_seed_check()
        while (present := controls.values.get(PUMP_POWER, 0.0)) < target:
            controls.clock.sleep(RAMP_STEP)
            controls.set(PUMP_POWER, min(present + stride, target))
        controls.set(PUMP_POWER, target)
        if cold:
            try:
                controls.clock.sleep(part.warm_up)
            except BaseException:
                controls.values.pop(PUMP, None)  # not warm, so a retry must start again
                raise
