"""Amonics AEDFA erbium amplifier, held at constant output power."""

import re
from collections.abc import Callable

from hil.roles import Amplifier, Identity
from hil.schema import Section

from .base import Baud, Driver

_MODES = {"constant-power": "APC", "constant-current": "ACC"}
_NAMES, _MASTER = ":READ:MODE:NAMES?", ":DRIV:MCTRL"
_MODE, _POWER, _INPUT = ":MODE:SW:CH1", ":DRIV:APC:CUR:CH1", ":SENS:POW:IN:CH1?"
_OFF, _ON, _BUSY, _LOCKED = 0, 1, 2, 4
_PAUSE = 0.1  # after a command that gets no reply
_RESENDS = 30
_ROUNDING = 0.5  # mW; a unit may keep whole milliwatts


class Options(Section):
    baud: Baud = 19200
    input_monitor: bool = True  # false for a unit that answers the query but has no monitor


class Amonics(Driver, Amplifier):
    expected = "Amonics amplifier"
    address_example = "COM3"
    terminator = b"\r\n"
    options_type = Options
    pause = _PAUSE

    def identify(self) -> Identity:
        self.link.seek(_NAMES, "A[CP]C")
        self.link.seek(f"{_MASTER}?", r"^\+?\d$")
        model, serial = (self.link.ask_steady(f":CAL:SYS:{item}?") for item in ("MODEL", "SERIAL"))
        return Identity("Amonics", model, serial)

    def set_mode(self, mode: str) -> None:
        self.require_possible("mode", mode)
        if "APC" not in self._modes():
            raise self.error("has no constant-power (APC) mode", "use a unit that has")
        if self._answers(f"{_MODE}?"):
            self._insist(f"{_MODE} APC", lambda: self.get_mode() == mode)
        else:
            for _ in range(3):  # with no read-back, repeating is the only guard
                self._send(f"{_MODE} APC")

    def get_mode(self) -> str | None:
        if not self._answers(f"{_MODE}?"):
            return None
        reply = self.link.ask_steady(f"{_MODE}?")
        return next((mode for mode, name in _MODES.items() if name == reply), reply)

    def refusal(self, setting: str, value: object) -> str | None:
        return "must be constant-power" if setting == "mode" and value != "constant-power" else None

    def set_power(self, power: float) -> None:
        unit = self.link.ask_steady(":READ:DRIV:UNIT:APC:CH1?")
        if unit.lower() != "mw":
            raise self.error(f"takes its power in {unit}", "this driver needs a unit that takes mW")
        self.require_within("power", power, 0.0, self._read(":READ:DRIV:MAX:APC:CH1?") / 1e3)
        self._insist(
            f"{_POWER} {power * 1e3:.3f}", lambda: abs(self.get_power() - power) * 1e3 <= _ROUNDING
        )

    def get_power(self) -> float:
        return self._read(f"{_POWER}?") / 1e3

    def set_enabled(self, on: bool) -> None:
        if not on:
            self._insist(f"{_MASTER} 0", lambda: self._state(_MASTER) == _OFF)
            return
        if self._state(":DRIV:INTERLOCK") or self._channel("APC") == _LOCKED:
            raise self.error("is locked", "close its interlock, turn its key and check its input")
        if self.get_mode() not in (None, "constant-power"):
            raise self.link.fault("has left constant-power mode", "check that it did not restart")
        self._insist(":DRIV:APC:STAT:CH1 1", lambda: self._channel("APC") in (_ON, _BUSY))
        self._insist(f"{_MASTER} 1", lambda: self._state(_MASTER) != _OFF)
        self.wait_until(
            lambda: self._state(_MASTER) == self._channel("APC") == _ON, "start", 0.1, 300
        )

    def get_enabled(self) -> bool:
        if self._state(_MASTER) == _OFF or self._state(":DRIV:INTERLOCK"):
            return False
        return any(self._channel(mode) in (_ON, _BUSY) for mode in self._modes())

    def input_power(self) -> float | None:
        if not (self.options.input_monitor and self._answers(_INPUT)):
            return None
        return self.link.ask_number(_INPUT) / 1e3

    def _modes(self) -> list[str]:
        names = self.link.ask_steady(_NAMES)
        return [name for name in _MODES.values() if name in names]

    def _read(self, query: str) -> float:
        return self.link.number(self.link.ask_steady(query))

    def _state(self, header: str) -> float:
        # A switch may go from busy to done between two replies, so a third settles it.
        heard = [self.link.ask_number(f"{header}?") for _ in range(2)]
        if heard[0] != heard[1] and self.link.ask_number(f"{header}?") != heard[1]:
            raise self.link.fault(f"gave different replies to '{header}?'")
        return heard[1]

    def _channel(self, mode: str) -> float:
        return self._state(f":DRIV:{mode}:STAT:CH1")

    def _send(self, command: str) -> None:
        self.link.send(command)
        self.link.pause(_PAUSE)

    def _insist(self, command: str, taken: Callable[[], bool]) -> None:
        """The amplifier sometimes ignores a command, and has no error queue to say so."""
        for _ in range(_RESENDS):
            self._send(command)
            if taken():
                return
        raise self.error(f"keeps ignoring '{command}'", "look at its front panel")

    def _answers(self, query: str) -> bool:
        """Whether this model has a query. One that all models have follows it, to spare a wait."""
        link, key = self.link, f"answers {query}"
        follower, pattern = (_NAMES, "A[CP]C") if query == _INPUT else (f"{_MASTER}?", r"^\+?\d$")

        def probe() -> bool:
            with link.exchange(_PAUSE):
                self._send(query)
                link.send(follower)
                if re.search(pattern, link.read_line()):
                    return False
                if not re.search(pattern, reply := link.read_line()):
                    raise link.nonsense(reply)
                return True

        if key not in link.memory:
            link.memory[key] = probe() or probe()  # one silence may be a lost reply
        return bool(link.memory[key])
