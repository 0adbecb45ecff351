"""What every instrument must do, whatever its driver and back-end. It follows from its role."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from hil.bench import MANUAL, Bench
from hil.controls import ask
from hil.errors import InstrumentError, LimitError, LinkError, NotMeasuredError
from hil.experiments.health.findings import Finding
from hil.experiments.health.signal_conformance import SignalConformance
from hil.limits import UNBOUNDED
from hil.records import Records
from hil.roles import ROLES, Detector, Photodiode
from hil.station import Station
from hil.steps import Changes, Key, Stage, Step

_ONE_READING = [Step({})]


class Conformance:
    """`dark` holds a usable value of each setting with the sources off; `lit` has them on."""

    def __init__(self, bench: Bench, dark: Changes, lit: Changes) -> None:
        self.dark, self.lit = {**bench.presets(), **dark}, lit
        signals = SignalConformance(bench, self.dark)
        self.roles = {
            name: ROLES[part.role]
            for name, part in bench.instruments.items()
            if part.driver != MANUAL
        }
        self.tests: list[tuple[str, str, Callable[[Station, str], Iterator[str]]]] = [
            (name, title, test)
            for name, role in self.roles.items()
            for title, test, applies in (
                ("read-back", self._read_back, self._numbers(name)),
                ("ranges", self._ranges, self._numbers(name)),
                ("refusal of bad values", self._refusal, True),
                ("readings", self._readings, issubclass(role, Photodiode)),
                *signals.tests(name),
                ("recovery", self._recovery, True),
            )
            if applies
        ]

    def dark_stage(self) -> Stage:
        return Stage("conformance", self.dark, len(self.tests), lambda _: _ONE_READING, self._run)

    def closing_stage(self) -> Stage:
        """Switches off from the lit state, so it comes last."""
        return Stage("safe state", self.lit, 1, lambda _: _ONE_READING, self._switch_off)

    def findings(self, store: Records) -> Iterator[Finding]:
        with suppress(NotMeasuredError):
            for (name, title, _), fault in zip(
                self.tests, store.readings("conformance").values, strict=False
            ):
                yield _finding(name, title, str(fault))
        with suppress(NotMeasuredError):
            for name, fault in zip(
                self._sources(), store.readings("safe state").values[0], strict=True
            ):
                yield _finding(name, "safe state", str(fault))

    def _sources(self) -> list[str]:
        return [name for name, role in self.roles.items() if role.safe_state]

    def _numbers(self, name: str) -> list[Key]:
        settings = self.roles[name].settings
        return [
            key for key in self.dark if key[0] == name and settings[key[1]].kind in (float, int)
        ]

    def _as_its_kind(self, key: Key, value: float) -> Any:
        return self.roles[key[0]].settings[key[1]].kind(value)

    def _run(self, station: Station, index: int) -> str:
        name, _, test = self.tests[index]
        try:
            faults = list(test(station, name))
        except LinkError:
            raise  # the orchestrator recovers, and runs the test again
        except InstrumentError as error:
            faults = [str(error)]
        station.apply(self.dark)
        return "; ".join(faults)

    def _misread(self, station: Station, key: Key, value: float) -> Iterator[str]:
        reported = station.controls.get(key)
        resolution = self.roles[key[0]].settings[key[1]].resolution
        tolerance = resolution * self._full_scale(key, value)
        if reported is not None and not abs(reported - value) <= tolerance:
            yield f"its {key[1]} reads back as {reported:.9g}, not {value:.9g}"

    def _full_scale(self, key: Key, value: float) -> float:
        """What a setting's resolution is a share of."""
        return float(self.dark[key[0], "span"] if key[1] == "offset" else abs(value))

    def _read_back(self, station: Station, name: str) -> Iterator[str]:
        for key in self._numbers(name):
            usual, (low, high) = self.dark[key], station.controls.limits.bounds[key]
            step = 3 * self.roles[name].settings[key[1]].resolution * self._full_scale(key, usual)
            other = usual - step if usual - step >= low else min(usual + step, high)
            for value in (self._as_its_kind(key, other), usual):
                station.apply({key: value})
                yield from self._misread(station, key, value)

    def _ranges(self, station: Station, name: str) -> Iterator[str]:
        """A driver's range may be its whole family's, so an end may be refused, but not clipped."""
        for key in self._numbers(name):
            declared = station.instruments[name].ranges().get(key[1])
            if declared and not declared[0] < declared[1]:
                yield f"the range of its {key[1]} is empty"
            for end in station.controls.limits.bounds[key] if declared else ():
                value = self._as_its_kind(key, end)
                if 0 < abs(end) < UNBOUNDED and not _refused(station.apply, {key: value}):
                    yield from self._misread(station, key, end)
            station.apply({key: self.dark[key]})

    def _refusal(self, station: Station, name: str) -> Iterator[str]:
        for setting, declared in self.roles[name].settings.items():
            key, kind, impossible = (name, setting), declared.kind, declared.impossible
            bad: list[Any] = [None]
            if kind in (float, int):
                low, high = station.controls.limits.bounds[key]
                bad += [math.nan, low - abs(low) - 1, high + abs(high) + 1]
            for value in bad:
                if station.controls.limits.allows(key, value):
                    yield f"the limits let {value} through as its {setting}"
            if impossible and key in self.dark and station.controls.get(key) is not None:
                # Past the limits on purpose, with the light off: the driver itself must object.
                station.controls.forget(name)
                if not _refused(ask, name, station.instruments[name].set, setting, impossible):
                    yield f"it took an impossible {setting} of {impossible:g} without complaint"
                station.apply(self.dark)
                yield from self._misread(station, key, self.dark[key])

    def _readings(self, station: Station, name: str) -> Iterator[str]:
        detector = station.instruments[name]
        assert isinstance(detector, Detector)
        for _ in range(2):
            ask(name, detector.trigger)
        values = ask(name, detector.fetch)
        if len(values) != 2 or len(ask(name, detector.fetch)):
            yield "two triggers did not give exactly two readings"
        elif not np.isfinite(values).all():
            yield "its readings are not finite"
        elif values.shape[1:] != (detector.part.ports,):
            yield "a reading must hold one value for each port"

    def _recovery(self, station: Station, name: str) -> Iterator[str]:
        instrument, controls = station.instruments[name], station.controls
        controls.changed(name)
        instrument.close()
        if ask(name, instrument.connect) != station.identities[name]:
            yield "its identity changed on reconnecting"
        if changed := controls.changed(name):
            controls.forget(name)
            yield f"reconnecting changed its {', '.join(setting for _, setting in changed)}"

    def _switch_off(self, station: Station, index: int) -> list[str]:
        faults = {
            name: f"its {setting} reads back as off while it is on"
            for name in self._sources()
            for setting, off in self.roles[name].safe_state.items()
            if self.lit.get((name, setting), off) != off
            and station.controls.get((name, setting)) == off
        }
        faults |= station.make_safe()
        return [faults.get(name, "") for name in self._sources()]


def _refused(call: Callable[..., object], *arguments: object) -> bool:
    try:
        call(*arguments)
    except LinkError:
        raise
    except (InstrumentError, LimitError):
        return True
    return False


def _finding(name: str, title: str, fault: str) -> Finding:
    return Finding(f"{name}: {title}", "role", "fail" if fault else "pass", [name], note=fault)
