"""Time per reading to set, read and store on in-memory instruments, beside PyMeasure."""

import gc
import logging
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pymeasure.adapters import Adapter
from pymeasure.experiment import Procedure, Results, Worker
from pymeasure.instruments import Instrument
from pymeasure.instruments.validators import strict_range

from hil.backend import Backend
from hil.bench import Bench
from hil.clock import WallClock
from hil.interrupts import deferred_signals
from hil.job import read_bench
from hil.limits import Limits
from hil.orchestrator import measure
from hil.roles import Identity, Laser, Photodiode
from hil.station import Station
from hil.steps import Stage, Step
from hil.store import Store

REPEATS = 7


class Light:
    """The instruments that both frameworks drive."""

    power = 0.0

    def set_power(self, power):
        Light.power = power

    def measure(self):
        return 0.5 * Light.power


class MemoryLaser(Light, Laser):
    def connect(self):
        return Identity("memory", "laser")

    def set_emission(self, on):
        pass

    def get_emission(self):
        return False


class MemoryMeter(Light, Photodiode):
    def connect(self):
        return Identity("memory", "meter")

    def set_averaging(self, seconds):
        pass


class MemoryBackend(Backend):
    name = "memory"
    clock = WallClock()

    @contextmanager
    def open(self):
        kinds = {"laser": MemoryLaser, "detector": MemoryMeter}
        parts = self.bench.instruments
        yield {name: kind(name, parts[name], self.clock) for name, kind in kinds.items()}


BENCH = read_bench("comb-ideal", {"instruments": "{laser: {}, detector: {}}"}).validate(Bench)


def ours(folder, points):
    # One reading a block is the orchestrator's worst case.
    stage = Stage("scan", {}, points, lambda index: [Step({("laser", "power"): index * 1e-9})])
    with (
        Store.create(folder, {}, {}) as store,
        deferred_signals() as stop,
        Station.open(MemoryBackend(BENCH, 0), Limits(BENCH), print, stop) as station,
    ):
        measure(station, [stage], store)
        assert store.done("scan") == points


class MemoryAdapter(Adapter):
    def _write(self, command, **options):
        if command != "READ?":
            Light().set_power(float(command))

    def _read(self, **options):
        return str(Light().measure())


class PyMeasureLight(Instrument):
    power = Instrument.setting("%g", "W", validator=strict_range, values=[0, 1])
    reading = Instrument.measurement("READ?", "W")


class BareLight(Light):
    """Plain attributes, which leave out PyMeasure's instrument layer and its range check."""

    reading = property(Light.measure)


def pymeasure(light, folder, points):
    class Scan(Procedure):
        DATA_COLUMNS = ("set", "read")

        def execute(self):
            for index in range(points):
                light.power = index * 1e-9
                self.emit("results", {"set": index * 1e-9, "read": light.reading})
                if self.should_stop():
                    break

    worker = Worker(Results(Scan(), str(folder / "scan.csv")))
    worker.run()  # in this thread, which spares it the hand-over
    assert len((folder / "scan.csv").read_text().splitlines()) > points


def microseconds(contender, points):
    with tempfile.TemporaryDirectory() as folder:
        gc.collect()
        start = time.perf_counter()
        contender(Path(folder), points)
        return (time.perf_counter() - start) / points * 1e6


if __name__ == "__main__":
    logging.getLogger("pymeasure").setLevel(logging.WARNING)
    instrument = PyMeasureLight(MemoryAdapter(), "light", includeSCPI=False)
    contenders = (ours, partial(pymeasure, instrument), partial(pymeasure, BareLight()))
    print("µs a reading: photonic-hil | PyMeasure (ours over it) | its loop and store alone")
    for points in (2_000, 20_000, 200_000):
        rounds = [[microseconds(run, points) for run in contenders] for _ in range(REPEATS)]
        best, *peers = map(min, zip(*rounds, strict=True))
        cells = [f"{peer:5.1f} ({best / peer:.2f})" for peer in peers]
        print(f"{points:7} readings: {best:5.1f}", *cells, sep=" | ")
