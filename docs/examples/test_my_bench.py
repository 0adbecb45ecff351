import pytest

import hil

PASS_ALL = hil.Profile(outside=0.0)


def test_the_laser_takes_its_wavelength(bench):
    bench.laser.set(wavelength="1554.6 nm")
    assert bench.laser.get("wavelength") == pytest.approx(1554.6e-9, abs=1e-12)


def test_twice_the_launch_power_reads_twice_as_high(bench):
    bench.set({"encoder.profile": PASS_ALL, "selector.profile": PASS_ALL})
    bench.detector.set(wavelength="1554.6 nm")
    bench.laser.set(wavelength="1554.6 nm", power="12 dBm", emission=True)
    bench.amplifier.set(power="50 mW", enabled=True)
    low = bench.detector.read()
    bench.amplifier.set(power="100 mW")
    assert bench.detector.read() / low == pytest.approx(2, rel=0.02)
