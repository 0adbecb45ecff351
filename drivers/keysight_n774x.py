"""Keysight N7744 and N7745 multiport power meters."""

from collections.abc import Mapping
from typing import Any, ClassVar

from hil.roles import Identity

from .scpi import SI, Number, ScpiPowerMeter, Switch

_INPUTS = {"N7744": 4, "N7745": 8}


class KeysightN774x(ScpiPowerMeter):
    expected = "Keysight N7744 or N7745"
    models = "N774[45][AC]"
    commands: ClassVar[Mapping[str, Number | Switch]] = {
        "wavelength": Number(":SENS{port}:POW:WAV", SI, 1e-11),
        "averaging": Number(":SENS{port}:POW:ATIM", SI, 1e-6),
    }

    def identify(self) -> Identity:
        identity = super().identify()
        inputs = _INPUTS[identity.model[:5].upper()]
        if self.part.ports > inputs:
            raise self.error(f"has only {inputs} inputs", f"set its ports to at most {inputs}")
        return identity

    def ranges(self) -> Mapping[str, tuple[float, float]]:
        return {"averaging": (1e-6, 10.0)}

    @property
    def ports(self) -> range:
        return range(1, self.part.ports + 1)

    def assign(self, setting: str, value: Any, **fields: object) -> None:
        for port in self.ports:
            super().assign(setting, value, port=port)

    def report(self, setting: str, **fields: object) -> Any:
        """The ports are set alike. If they no longer agree, there is no one set point."""
        values = self._on_each_port(setting)
        return values[0] if len(set(values)) == 1 else None

    def reading_modes(self) -> list[tuple[str, str]]:
        modes = ("UNIT", "RANG:AUTO")
        return [(f":SENS{port}:POW:{mode}", "1") for port in self.ports for mode in modes]

    def prepare(self) -> None:
        for port in self.ports:
            self.command(f":INIT{port}:CONT OFF")
        super().prepare()

    def averaging_time(self) -> float:
        return max(self._on_each_port("averaging"))

    def measure(self) -> list[float]:
        link, seconds = self.link, self.reading_time()
        if self.part.ports == 1:
            return [self.power(link.ask(":READ1:POW?", extra=seconds))]
        # READ would average one port after another. Started together, they share the wait.
        with link.exchange(seconds * self.part.ports):
            for port in self.ports[:-1]:
                link.send(f":INIT{port}:IMM")
            self.command(f":INIT{self.ports[-1]}:IMM")
        self.clock.sleep(seconds)
        self.wait_until_done(seconds)
        return [self.power(link.ask(f":FETC{port}:POW?")) for port in self.ports]

    def _on_each_port(self, setting: str) -> list[float]:
        report = super().report
        return [report(setting, port=port) for port in self.ports]
