"""Amonics AEDFA erbium amplifier, on its serial port."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray

from hil.schema import Section, quantity

from . import scpi_syntax as syntax
from .emulator import Baud, Config, Session
from .scpi import CommandTree, command

_MODES = ("ACC", "APC")
_MOST_CURRENT = 4000.0  # mA, which gives the highest output
_BUSY, _LOCKED = 2, 4


class AmonicsConfig(Config):
    mishaps = ("interlock",)

    max_power: Annotated[float, quantity("2 W", "1 mW", "100 W")] = 2.0
    numbers: Literal["exponential", "fixed"] = "exponential"
    answers_mode: bool = True
    input_monitor: bool = True
    ignores_first_switch: bool = False
    interlock: bool = False


class _Setup(Section):
    baud: Baud = 19200


class AmonicsEmulator(CommandTree):
    """It has no error queue: whatever it dislikes, it ignores."""

    config_type = AmonicsConfig
    transport = "serial"
    terminator = b"\r\n"

    def configure(self) -> None:
        self.baud = self.driver_options(_Setup).baud

    def power_on(self) -> None:
        self.mode, self.master = "ACC", False
        self.channel = dict.fromkeys(_MODES, False)
        self.set_point = dict.fromkeys(_MODES, 0.0)
        self.highest = {"ACC": _MOST_CURRENT, "APC": self.config.max_power * 1e3}
        self.starting_until = -float("inf")
        self._ignored: set[object] = set()

    def answer(self, request: bytes, session: Session) -> bytes:
        return b"" if b";" in request else super().answer(request, session)

    def execute(self, header: str, parameters: list[str]) -> object:
        """A mode named in the header becomes the first parameter."""
        for mode in _MODES:
            if f":{mode}:" in header:
                return super().execute(header.replace(mode, "IN_MODE", 1), [mode, *parameters])
        self.require("IN_MODE" not in header)
        return super().execute(header, parameters)

    @command(":CAL:SYS:MODEL?")
    def model(self) -> str:
        return "AEDFA-33-B-FA"

    @command(":CAL:SYS:SERIAL?")
    def serial(self) -> str:
        return str(self.config.serial)

    @command(":READ:MODE:NAMES?")
    def mode_names(self) -> str:
        return " ".join(_MODES)

    @command(":MODE:SW:CH1")
    def set_mode(self, word: str) -> None:
        syntax.choice(word, *_MODES)
        if word != self.mode:
            self.mode, self.channel = word, dict.fromkeys(_MODES, False)
            self._update_output()
            self.twin.set("mode", "constant-power" if word == "APC" else "constant-current")
            self._update_power()

    @command(":MODE:SW:CH1?")
    def read_mode(self) -> str:
        self.require(self.config.answers_mode)
        return self.mode

    @command(":DRIV:IN_MODE:CUR:CH1")
    def set_drive(self, mode: str, word: str) -> None:
        self.set_point[mode] = syntax.within(syntax.number(word), 0.0, self.highest[mode])
        if mode == self.mode:
            self._update_power()

    @command(":DRIV:IN_MODE:CUR:CH1?")
    def drive(self, mode: str) -> str:
        return self._real(self.set_point[mode])

    @command(":READ:DRIV:UNIT:IN_MODE:CH1?")
    def drive_unit(self, mode: str) -> str:
        return "mW" if mode == "APC" else "mA"

    @command(":READ:DRIV:MAX:IN_MODE:CH1?")
    def highest_drive(self, mode: str) -> str:
        return self._real(self.highest[mode])

    @command(":DRIV:IN_MODE:STAT:CH1")
    def set_channel(self, mode: str, word: str) -> None:
        on = bool(syntax.choice(word, "0", "1"))
        if mode == self.mode and self._heeds("channel", on):
            self.channel[mode] = on
            self._update_output()

    @command(":DRIV:IN_MODE:STAT:CH1?")
    def channel_state(self, mode: str) -> int:
        return _LOCKED if self.config.interlock else self._state(self.channel[mode])

    @command(":DRIV:MCTRL")
    def set_master(self, word: str) -> None:
        on = bool(syntax.choice(word, "0", "1"))
        if self._heeds("master", on):
            self.master = on
            self._update_output()

    @command(":DRIV:MCTRL?")
    def master_state(self) -> int:
        return self._state(self.master)

    @command(":DRIV:INTERLOCK?")
    def interlock(self) -> int:
        return int(self.config.interlock)

    @command(":SENS:POW:IN:CH1?")
    def input_power(self) -> str:
        self.require(self.config.input_monitor)
        return self._real(self.twin.path.amplifier_input() * 1e3)

    @command(":SENS:POW:OUT:CH1?")
    def output_power(self) -> str:
        path = self.twin.path
        entering: dict[str, NDArray[np.float64]] = {"fiber": np.zeros(1)}
        if path.source().pump:
            path.optics.delivered([path.source()], probe=entering.__setitem__)
        return self._real(entering["fiber"].sum() * 1e3)

    def _heeds(self, *request: object) -> bool:
        if self.config.ignores_first_switch:
            self._ignored ^= {request}
        return request not in self._ignored and not self.config.interlock

    def _state(self, on: bool) -> int:
        return _BUSY if on and self.clock.now() < self.starting_until else int(on)

    def _update_power(self) -> None:
        share = self.set_point[self.mode] / self.highest[self.mode]
        self.twin.set("power", share * self.config.max_power)

    def _update_output(self) -> None:
        on = self.master and self.channel[self.mode]
        self.switch("enabled", on)
        self.starting_until = self.busy_until if on else -float("inf")

    def _real(self, value: float) -> str:
        return f"{value:.3f}" if self.config.numbers == "fixed" else f"{value:.6e}"
