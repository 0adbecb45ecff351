"""An InfiniiVision scope behind the bench's generator, and one behind its photodiodes."""

from typing import Annotated, Any

import numpy as np

from hil.roles import NOW
from hil.schema import Section, quantity

from ..shots import Floats
from .infiniivision_scope import Acquisition, Grid, ScopeEmulator
from .scpi import command

_TRIGGER_PULSE = (0.2, 3.0)  # volts between which the generator's edge is seen


class InfiniiVisionEmulator(ScopeEmulator):
    """The generator's trigger output is wired to its external trigger input."""

    def turn(self, name: str, channel: int, value: Any) -> None:
        before = self.panel[name, channel]
        super().turn(name, channel, value)
        if name in ("span", "offset") and channel == 1 and value != before:
            self.clock.sleep(self.part.latency)
        for level in ("span", "offset"):
            self.tell_twin(level, self.panel[level, 1])

    def preset(self) -> None:
        super().preset()
        for level in ("span", "offset"):
            self.tell_twin(level, self.panel[level, 1])

    @command(":SINGle")
    def single(self) -> None:
        self.twin.set("arm", NOW)
        super().single()

    @command(":WAVeform:DATA?")
    def data(self) -> bytes:
        reply = super().data()
        self.clock.sleep(self.part.transfer_time(len(reply) // 2))
        return reply

    def capture(self, acquisition: Acquisition, forced: bool) -> None:
        signal, panel = self.twin.path.signal, acquisition.panel
        wired = {"trigger": "EDGE", "trigger_source": "EXT", "slope": "POS", "time_mode": "MAIN"}
        listens = all(panel[name, 1] == value for name, value in wired.items()) and (
            _TRIGGER_PULSE[0] < panel["level", 1] / panel["trigger_probe", 1] < _TRIGGER_PULSE[1]
        )
        record = signal.record
        if record and listens and record.shot.time >= acquisition.armed_at - 1e-9:
            acquisition.triggered_at, acquisition.signal = record.shot.time, record
            # From the shot alone, so that a resumed run reads the same.
            acquisition.jitter = (record.shot.key[0] % 997 + record.shot.key[1]) * 0.618034 % 1
        elif forced:
            acquisition.triggered_at = self.clock.now()
        elif record:
            signal.arm()

    def inputs(self, acquisition: Acquisition, grid: Grid) -> Floats:
        self.clock.sleep(self.part.latency)
        if (record := acquisition.signal) is None:
            return np.zeros((1, grid.points))
        shot = record.shot._replace(
            start=record.shot.start + grid.start, record_rate=1 / grid.interval, points=grid.points
        )
        volts: Floats = self.twin.path.signal.traces([record._replace(shot=shot)])[0]
        return volts

    def bits(self, acquisition: Acquisition) -> int:
        return int(self.part.bits or 16)


class _Photodiodes(Section):
    responsivity: Annotated[float, quantity("1 kV/W")]
    channel: int = 1


class ScopePhotodiodeEmulator(ScopeEmulator):
    """The bench's ports are on consecutive channels, and nothing is wired to the trigger."""

    def configure(self) -> None:
        super().configure()
        self._wiring = self.driver_options(_Photodiodes)

    def turn(self, name: str, channel: int, value: Any) -> None:
        super().turn(name, channel, value)
        self.tell_twin("averaging", self.panel["window", 1])

    def preset(self) -> None:
        super().preset()
        self.tell_twin("averaging", self.panel["window", 1])

    def capture(self, acquisition: Acquisition, forced: bool) -> None:
        if forced:
            window = acquisition.panel["window", 1]
            self.twin.path.note(window)
            acquisition.triggered_at = self.clock.now()
            acquisition.signal = self.twin.path.collect()[0] * self._wiring.responsivity

    def inputs(self, acquisition: Acquisition, grid: Grid) -> Floats:
        if acquisition.panel["window", 1] > self.part.averaging / 2:
            self.clock.sleep(self.part.latency)  # which is that of a reading, ranging included
        volts = np.pad(acquisition.signal, (self._wiring.channel - 1, 0))
        return np.repeat(volts[:, None], grid.points, axis=1)

    def bits(self, acquisition: Acquisition) -> int:
        return 12 if acquisition.panel["type", 1] == "HRES" else 8
