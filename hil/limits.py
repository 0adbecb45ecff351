"""Whether a value may be sent: the role's type, the model's range and the bench's limits."""

import math
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any

from hil.bench import Bench, driver_class
from hil.clock import VirtualClock
from hil.errors import LimitError
from hil.profile import Profile
from hil.roles import ROLES, Instrument
from hil.schema import suggest
from hil.steps import Changes, Key, Stage
from hil.units import format_quantity

UNBOUNDED = 1e300  # finite, so that infinity is refused
_ROUNDING = 1e-9  # a value written as the limit itself must pass, in whichever unit
_REMEMBERED_PROFILES = 256

Rule = Callable[[Any], str | None]


def _refuse(error: LimitError) -> None:
    raise error


class Limits:
    """The same on every back-end, because it asks the drivers without connecting them."""

    def __init__(self, bench: Bench, on_breach: Callable[[LimitError], None] = _refuse) -> None:
        self.bench = bench
        self.on_breach = on_breach
        self.bounds: dict[Key, tuple[float, float]] = {}
        self._rules: dict[Key, Rule] = {}
        for name, part in bench.instruments.items():
            driver = driver_class(part)
            model = driver(name, part, VirtualClock()) if driver else None
            for setting in ROLES[part.role].settings:
                self._rules[name, setting] = self._rule(name, setting, model)

    def check(self, key: Key, value: Any) -> None:
        try:
            reason = self._rules[key](value)
        except KeyError:
            raise self._unknown(key) from None
        if reason is not None:
            self.on_breach(LimitError(f"the {key[0]}'s {key[1]} {reason}", key))

    def allows(self, key: Key, value: Any) -> bool:
        return self._rules[key](value) is None

    def if_allowed(self, stage: Stage, reasons: dict[str, str]) -> Iterator[Stage]:
        """The stage, unless these instruments cannot do it; then `reasons` learns why."""
        try:
            self.check_stage(stage)
        except LimitError as error:
            reasons[stage.name] = str(error)
        else:
            yield stage

    def check_changes(self, changes: Changes) -> None:
        for key, value in changes.items():
            self.check(key, value)

    def check_stage(self, stage: Stage, tick: Callable[[], None] = lambda: None) -> None:
        check = self.check
        self.check_changes(stage.setup)
        for step in stage.reference:
            self.check_changes(step.changes)
        for index in range(stage.count):
            if not index % 1024:
                tick()
            for step in stage.block(index):
                for key, value in step.changes.items():
                    check(key, value)

    def _unknown(self, key: Key) -> LimitError:
        name, setting = key
        if name not in self.bench.instruments:
            return LimitError(f"this bench has no {name}; add one under 'instruments'", key)
        known = ROLES[self.bench.instruments[name].role].settings
        return LimitError(f"the {name} has no setting '{setting}'; {suggest(setting, known)}", key)

    def _rule(self, name: str, setting: str, model: Instrument | None) -> Rule:
        part = self.bench.instruments[name]
        kind = ROLES[part.role].settings[setting].kind

        def last_word(value: Any) -> str | None:
            return part.refusal(setting, value) or (
                model.refusal(setting, value) if model else None
            )

        if kind is float:
            return self._number_rule(name, setting, model)
        if kind is int:
            number = self._number_rule(name, setting, model)
            return lambda value: number(value) if isinstance(value, Integral) else "must be whole"
        if kind is Profile:
            return _profile_rule(part.ports, last_word)
        return lambda value: (
            last_word(value) if isinstance(value, kind) else f"must be a {kind.__name__}"
        )

    def _number_rule(self, name: str, setting: str, model: Instrument | None) -> Rule:
        part = self.bench.instruments[name]
        declared = ROLES[part.role].settings[setting]
        unit, lowest = declared.unit, -UNBOUNDED if declared.signed else 0.0
        low, high = (model.ranges() if model else {}).get(setting, (lowest, UNBOUNDED))
        high = min(high, UNBOUNDED)
        whose = f"the range of the {part.driver or name}"
        ceiling, ceiling_key = part.ceilings().get(setting, (None, ""))
        whose_high = whose
        if ceiling is not None and ceiling <= high:
            high, whose_high = ceiling, f"the bench's instruments.{name}.{ceiling_key}"
        self.bounds[name, setting] = (low, high)
        least, most = low - abs(low) * _ROUNDING, high + abs(high) * _ROUNDING

        def rule(value: Any) -> str | None:
            if type(value) is float and least <= value <= most:
                return model.refusal(setting, value) if model else None
            if isinstance(value, bool) or not isinstance(value, Real):
                return f"must be a number in {unit}, not {value!r}"
            if least <= float(value) <= most:
                return rule(float(value))
            asked = format_quantity(float(value), unit)
            if math.isnan(value):
                return "is not a number"
            if float(value) < least:
                return f"of {asked} is under {whose}; use at least {format_quantity(low, unit)}"
            return f"of {asked} is over {whose_high}; use at most {format_quantity(high, unit)}"

        return rule


def _profile_rule(ports: int, last_word: Rule) -> Rule:
    # A selector cycles through a few profiles many times. Holding them keeps their ids unique.
    accepted: dict[int, Profile] = {}

    def rule(profile: Any) -> str | None:
        if id(profile) in accepted:
            return None
        if not isinstance(profile, Profile):
            return "must be a hil.Profile"
        reason = profile.fault(ports) or last_word(profile)
        if reason is None:
            if len(accepted) >= _REMEMBERED_PROFILES:
                accepted.clear()
            accepted[id(profile)] = profile
        return reason

    return rule
