"""Switching everything off, and proving it. Runs, the watchdog and `hil off` all end here."""

from collections.abc import Collection, Mapping

from hil.clock import Clock
from hil.controls import ask
from hil.errors import InstrumentError, LinkError
from hil.roles import Instrument


def make_safe(
    instruments: Mapping[str, Instrument],
    clock: Clock,
    connected: Collection[str] = (),
    unreachable: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Amplifier, then laser, then the rest. Returns why, for each one not confirmed off."""
    problems = {name: _unconfirmed(name, why) for name, why in (unreachable or {}).items()}
    order = sorted(instruments, key=lambda name: (name != "amplifier", name != "laser"))
    with clock.watched_by():
        for name in order:
            if name == "laser" and "amplifier" in problems:
                problems[name] = (
                    "laser: left as it is, because the amplifier may still be pumping and needs"
                    " its seed; switch the amplifier off by hand, then the laser"
                )
            elif instruments[name].safe_state:
                try:
                    _switch_off(instruments[name], name in connected)
                except Exception as error:
                    problems[name] = _unconfirmed(name, error)
    return problems


def _unconfirmed(name: str, why: object) -> str:
    return f"{name}: NOT CONFIRMED OFF ({why})"


def _switch_off(instrument: Instrument, connected: bool) -> None:
    try:
        _apply(instrument, connect=not connected)
    except InstrumentError as error:
        if not (connected or isinstance(error, LinkError)):
            raise
        _apply(instrument, connect=True)


def _apply(instrument: Instrument, connect: bool) -> None:
    if connect:
        ask(instrument.name, instrument.connect)
    for setting, value in instrument.safe_state.items():
        ask(instrument.name, instrument.set, setting, value)
        reported = ask(instrument.name, instrument.get, setting)
        if reported != value:
            raise InstrumentError(f"its {setting} reads back as {reported}")
