"""Keysight E8257D and N5183B, and R&S SMB100A, driving the bench's phase modulator."""

from typing import Annotated, Literal, NamedTuple

from hil.schema import quantity
from hil.units import dbm, watts

from . import scpi_syntax as syntax
from .emulator import Config
from .scpi import ScpiEmulator, command
from .scpi_syntax import ScpiError

_DBUV_AT_0_DBM = 106.99  # into 50 ohms
_OPTIONS = {13e9: "513", 20e9: "520", 31.8e9: "532", 40e9: "540"}


class _Model(NamedTuple):
    identity: str
    firmware: str
    lowest_frequency: float
    levels: tuple[float, float]


_MODELS = {
    "e8257d": _Model("Agilent Technologies, E8257D, {}, {}", "C.06.10", 100e3, (-20, 10)),
    "n5183b": _Model("Agilent Technologies, N5183B, {}, {}", "B.01.86", 9e3, (-20, 19)),
    "smb100a": _Model("Rohde&Schwarz,SMB100A,1406.6000k03/{},{}", "4.20.028.58", 100e3, (-120, 30)),
}


class SynthesizerConfig(Config):
    mishaps = ("unlevelled",)

    model: Literal["e8257d", "n5183b", "smb100a"] = "e8257d"
    top_frequency: Annotated[float, quantity("20 GHz", "10 GHz", "100 GHz")] = 20e9
    step_attenuator: bool = False
    out_of_range: Literal["usual", "clipped", "kept"] = "usual"
    numbers: Literal["usual", "exponential", "plain"] = "usual"
    limit_queries: bool = True
    opc: Literal["blocking", "polled"] = "blocking"
    reset_turns_off: bool = True
    unlevelled: bool = False


class SynthesizerEmulator(ScpiEmulator):
    config_type = SynthesizerConfig

    def configure(self) -> None:
        config = self.config
        self.model = _MODELS[config.model]
        self.keysight = self.signed = config.model != "smb100a"
        self.frequencies = (self.model.lowest_frequency, config.top_frequency)
        low, high = self.model.levels
        self.levels = (min(low, -135.0) if config.step_attenuator else low, high)
        self.clips = {"clipped": True, "kept": False}.get(config.out_of_range, self.keysight)
        self.plain = {"plain": True, "exponential": False}.get(config.numbers, not self.keysight)
        self.opc_blocks = config.opc == "blocking"

    def identity(self) -> str:
        firmware = self.config.firmware or self.model.firmware
        return self.model.identity.format(self.config.serial, firmware)

    def power_on(self) -> None:
        super().power_on()
        self.unit = "DBM" if self.keysight else "DBUV"  # as its last user left it

    def preset(self) -> None:
        self.unit, self.modulation, self.level = "DBM", True, self.levels[0]
        self.wake_with("depth", self.part.depth(watts(self.level)))

    def reset(self) -> None:
        was_on = self.twin.get("output")
        super().reset()
        self.switch("output", was_on and not self.config.reset_turns_off)

    @command("[:SOURce]:FREQuency[:CW|FIXed]")
    def set_frequency(self, word: str) -> None:
        if syntax.is_limit(word):
            hertz = syntax.limit(word, *self.frequencies)
        else:
            hertz = round(syntax.number(word, syntax.HERTZ), 3)
        self.apply("frequency", self._in_range(hertz, *self.frequencies))

    @command("[:SOURce]:FREQuency[:CW|FIXed]?")
    def frequency(self, word: str | None = None) -> str:
        hertz = self._queried(word, self.twin.get("frequency"), *self.frequencies)
        return f"{hertz:.15g}" if self.plain else syntax.exponential(hertz, 13, 2)

    @command("[:SOURce]:FREQuency:MODE")
    def set_frequency_mode(self, word: str) -> None:
        syntax.choice(word, "CW", "FIXed")

    @command("[:SOURce]:FREQuency:MODE?")
    def frequency_mode(self) -> str:
        return "CW"

    @command("[:SOURce]:POWer[:LEVel][:IMMediate][:AMPLitude]")
    def set_level(self, word: str) -> None:
        unit = syntax.suffix(word) or self.unit
        if syntax.is_limit(word):
            level = syntax.limit(word, *self.levels)
        elif unit in ("DBM", "DBUV"):
            level = syntax.number(word, {"": 0, unit: 0}) - _DBUV_AT_0_DBM * (unit == "DBUV")
        else:
            level = dbm(syntax.number(word, syntax.WATTS))
        self.level = self._in_range(round(level, 2), *self.levels)
        self.apply("depth", self.part.depth(watts(self.level)))

    @command("[:SOURce]:POWer[:LEVel][:IMMediate][:AMPLitude]?")
    def read_level(self, word: str | None = None) -> str:
        level = self._queried(word, self.level, *self.levels)
        level += _DBUV_AT_0_DBM * (self.unit == "DBUV")
        return f"{level:.6g}" if self.plain else syntax.exponential(level)

    @command(":UNIT:POWer")
    def set_unit(self, word: str) -> None:
        syntax.choice(word, "DBM", "DBUV")
        self.unit = word

    @command(":UNIT:POWer?")
    def read_unit(self) -> str:
        return self.unit

    @command(":OUTPut[:STATe]")
    def set_output(self, word: str) -> None:
        self.switch("output", syntax.boolean(word))

    @command(":OUTPut[:STATe]?")
    def output(self) -> int:
        return int(self.twin.get("output"))

    @command(":OUTPut:MODulation[:STATe]")
    def set_modulation(self, word: str) -> None:
        self.require(self.config.model == "e8257d")
        self.modulation = syntax.boolean(word)

    @command(":OUTPut:MODulation[:STATe]?")
    def read_modulation(self) -> int:
        self.require(self.config.model == "e8257d")
        return int(self.modulation)

    @command("*OPT?")
    def options(self) -> str:
        if not self.keysight:
            return "SMB-B112" if self.config.top_frequency < 20e9 else "SMB-B120"
        band = _OPTIONS.get(self.config.top_frequency, "520")
        return f"{band},1E1" if self.config.step_attenuator else band

    @command(":DIAGnostic[:CPU]:INFOrmation:OPTions[:DETail]?")
    def option_details(self) -> str:
        self.require(self.keysight)
        return f'"{self.options()}"'

    @command(":STATus:OPERation:CONDition?")
    def operation(self) -> str:
        return self.integer(2 * (self.busy and self.keysight))

    @command(":STATus:QUEStionable:CONDition?")
    def health(self) -> str:
        return self.integer(8 * (self.config.unlevelled and self.twin.get("output")))

    def _in_range(self, value: float, low: float, high: float) -> float:
        if not low <= value <= high:
            if not self.clips:
                raise ScpiError(-222)
            self.complain(-222)
        return min(max(value, low), high)

    def _queried(self, word: str | None, value: float, low: float, high: float) -> float:
        if word and not self.config.limit_queries:
            raise ScpiError(-108)
        return syntax.queried(word, value, low, high)
