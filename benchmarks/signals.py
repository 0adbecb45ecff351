"""Uploads and traces of growing length over loopback: CPU time, memory, accuracy, and plans.

Times are the client's own, without the emulators' threads. PyMeasure reaches 65,536 points on the
generator and 62,500 on the scope, as text.
"""

import time
import tracemalloc
import warnings
from contextlib import contextmanager

import numpy as np
from pymeasure.adapters import VISAAdapter
from pymeasure.instruments.agilent import Agilent33500
from pymeasure.instruments.keysight import KeysightDSOX1102G

from hil.bench import Bench
from hil.job import choose_backend
from hil.roles import NOW
from hil.samples import Samples

RATE, TONE = 1 / 75e-9, 0.15  # cycles a sample, which is the edge of a band at 4 samples a symbol


class Tone:
    """Stands in for the bench's device, so that the exact answer is known."""

    def respond(self, shots):
        return [np.sin(2 * np.pi * TONE * RATE * shot.record_times())[None] for shot in shots]


@contextmanager
def opened(name, points, **entries):
    drivers = {"generator": "keysight-33500", "digitizer": "infiniivision"}
    parts = {place: {"driver": driver, **entries} for place, driver in drivers.items()}
    backend = choose_backend(name, Bench.model_validate({"instruments": parts}), 0)
    with backend.open() as instruments:
        generator, digitizer = instruments.values()
        getattr(backend, "rack", backend).path.signal.device = Tone()
        for instrument, settings in (
            (generator, {"sample_rate": RATE, "output": True}),
            (digitizer, {"sample_rate": RATE, "points": points, "span": 2.5, "offset": 0.0}),
        ):
            instrument.connect()
            for setting, value in settings.items():
                instrument.set(setting, value)
        yield generator, digitizer
        generator.close()
        digitizer.close()


def timed(call, before=lambda: None):
    times = []
    for _ in range(5):
        before()
        start = time.thread_time()
        call()
        times.append(time.thread_time() - start)
    return 1e3 * np.median(times)


def fire(generator, digitizer):
    digitizer.set("arm", NOW)
    generator.set("fire", NOW)


def waveform(points):
    return Samples(np.random.default_rng(0).uniform(-1, 1, (1, points)))


def ours(points):
    volts = waveform(points)
    with opened("emulated", points) as (generator, digitizer):
        upload = timed(lambda: generator.set("waveform", volts))
        trace = timed(digitizer.measure, lambda: fire(generator, digitizer))
        tracemalloc.start()
        record = digitizer.measure()[0]
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    error = np.abs(record - np.sin(2 * np.pi * TONE * np.arange(points))).max()
    print(f"{points:9,} {upload:7.1f} ms {trace:7.1f} ms {peak:7.0f} MB {error:12.1e} V")


def pymeasure(points):
    """The same number of points; it neither checks them nor puts them on a grid."""
    values = waveform(points).array[0].tolist()
    with opened("emulated", points) as (generator, digitizer):
        fire(generator, digitizer)
        digitizer.measure()
        source, scope = (
            client(VISAAdapter(driver.part.address, "@py", read_termination="\n", timeout=60_000))
            for client, driver in ((Agilent33500, generator), (KeysightDSOX1102G, digitizer))
        )
        codes = [round(32767 * value) for value in values]
        upload = timed(
            lambda: (source.data_arb("a", codes), source.check_errors()), source.data_volatile_clear
        )
        trace = timed(lambda: scope.download_data("channel1", points))
        source.adapter.close()
        scope.adapter.close()
    print(f"{points:9,} {upload:7.1f} ms {trace:7.1f} ms   PyMeasure")


def bench_time(backend, points, **entries):
    with opened(backend, points, **entries) as (generator, digitizer):
        for shot in range(10):
            generator.set("waveform", Samples(waveform(points).array / (shot + 1)))
            fire(generator, digitizer)
            digitizer.trigger()
        return generator.clock.now()


def main():
    warnings.simplefilter("ignore", FutureWarning)
    print("   points     upload      trace     memory   largest error")
    for points in (1_000, 10_000, 62_500, 100_000, 1_000_000):
        ours(points)
        if points in (10_000, 62_500):
            pymeasure(points)
    print("\nbench time of ten shots\n   points   planned  emulated")
    for entries in ({}, {"latency": "20 ms", "throughput": "500 kHz"}):
        for points in (1_000, 31_000, 310_000):
            planned, taken = (bench_time(name, points, **entries) for name in ("sim", "emulated"))
            print(f"{points:9,} {planned:9.4g} {taken:9.4g} {planned / taken - 1:+7.1%}  {entries}")


if __name__ == "__main__":
    main()
