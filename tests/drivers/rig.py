"""A driver connected to its emulator, on the smallest bench that can hold it."""

import math
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from hil import catalog
from hil.bench import Bench, driver_class
from hil.clock import VirtualClock
from hil.profile import BLOCKED, Profile
from hil.roles import NOW
from hil.samples import Samples
from hil.simulators.emulators.rack import Rack
from hil.units import LIGHT_SPEED

WAVELENGTH, SPACING = 1554.6e-9, 15.625e9
CARRIER = LIGHT_SPEED / WAVELENGTH


def comb(attenuation, **layout):
    return Profile.slots(CARRIER - len(attenuation) // 2 * SPACING, SPACING, attenuation, **layout)


def line(order):
    return Profile.slots(CARRIER + order * SPACING, SPACING, [0.0])


class Case(NamedTuple):
    place: str
    settings: dict  # two values of each, in an order in which they can be made
    entry: dict
    kept: tuple = ()  # settings that stay in the driver, with nothing to read back


LASER = {
    "wavelength": (WAVELENGTH, 1550.1234e-9),
    "power": (10e-3, 6.31e-3),
    "emission": (True, False),
}
METER = {"wavelength": (1555e-9, 1310e-9), "averaging": (0.012, 0.03)}
MASKS = (comb([0.0, 3.5, BLOCKED, 12.3, 1.0]), comb([2.0, 0.0, 0.0, BLOCKED, 7.7]))
PLAN = {"first_channel": f"{CARRIER - 20 * SPACING} Hz", "spacing": "15.625 GHz", "channels": 41}
RATE, POINTS = 1 / 75e-9, 40
WAVES = tuple(
    Samples(peak * np.sin(np.arange(50) / 4 + np.array([[0.5], [2.0]])) + 0.1)
    for peak in (0.8, 0.3)
)
HAS_ITS_OWN_TESTS = {"fir-uart"}  # test_fir_*.py
CASES = {
    "santec-tsl570": Case("laser", LASER, {}),
    "keysight-laser": Case("laser", LASER, {}),
    "itla": Case("laser", LASER, {}),
    "synthesizer": Case(
        "modulator",
        {"frequency": (SPACING, 12.5e9), "depth": (1.0, 1.7), "output": (True, False)},
        {"v_pi": "4 V", "rf_gain": "20 dB"},
    ),
    "waveshaper": Case("selector", {"profile": MASKS}, {}),
    "wss": Case("selector", {"profile": MASKS}, {"options": PLAN}),
    "exfo-xta50": Case("selector", {"profile": (line(0), line(3))}, {}),
    "amonics": Case(
        "amplifier",
        {"mode": ("constant-power",) * 2, "power": (0.27, 0.05), "enabled": (True, False)},
        {},
    ),
    "thorlabs-pm100": Case("detector", METER, {}),
    "keysight-n774x": Case("detector", METER, {"ports": 4}),
    "yokogawa-aq6370": Case(
        "detector", {"profile": (comb([0.0] * 3, port=(1, 2, 3)),) * 2}, {"ports": 4}
    ),
    "keysight-33500": Case(
        "generator",
        {"sample_rate": (RATE, 1e8), "waveform": WAVES, "output": (True, False)},
        {"channels": 2},
        ("waveform",),
    ),
    "infiniivision": Case(
        "digitizer",
        {
            "sample_rate": (RATE, RATE),
            "points": (POINTS, POINTS),
            "span": (2.5, 1.6),
            "offset": (0.1, -0.05),
        },
        {"channels": 2, "delay": f"{0.5 / RATE} s"},
        ("sample_rate", "points"),
    ),
    "infiniivision-photodiode": Case(
        "detector",
        METER,
        {"ports": 4, "options": {"responsivity": "1 kV/W"}},
        ("wavelength",),
    ),
}
# What the wire's steps may cost, relative: 0.1 GHz, 0.01 dB, and 0.01 dB of RF level.
PRECISION = {"wavelength": 3e-7, "power": 1.2e-3, "depth": 6e-4}


def variants(name):
    return [{}, *catalog.load_plugin("emulator", name).variants()]


def bench_for(name, **entry):
    case = CASES[name]
    instruments = {"laser": {}, "modulator": {}, "selector": {"ports": 4}, "detector": {}}
    if name == "yokogawa-aq6370":
        del instruments["selector"]
    if case.place in ("generator", "digitizer"):
        instruments = {"generator": {"channels": 2}, "digitizer": {"channels": 2}}
    instruments[case.place] = {"driver": name, **case.entry, **entry}
    fiber = {"length": "0 m", "beta2": "0 ps^2/km", "gamma": "0 /(W km)"}
    return Bench.model_validate({"instruments": instruments, "fiber": fiber, "noise": False})


def build(name, clock=None, **entry):
    """The driver alone, not connected."""
    place = CASES[name].place
    part = bench_for(name, **entry).instruments[place]
    return driver_class(part)(place, part, clock or VirtualClock())


class Rig:
    def __init__(self, rack, driver):
        self.rack, self.driver = rack, driver
        self.emulator, self.twin = rack.emulators[driver.name], rack.twins[driver.name]

    def shine(self, power):
        """Light the bench with a comb. Returns what an ideal detector would read on each port.

        A digitizer, which must be armed, gets a waveform in proportion instead.
        """
        from scipy.special import jv

        if self.driver.role == "digitizer":
            volts = 0.1 + 100 * power * np.sin(np.arange(2 * POINTS).reshape(2, -1)) ** 2
            self.fire(volts)
            return np.pad(volts, ((0, 0), (1, 0)))[:, :POINTS]
        ports = min(self.rack.path.bench.instruments["detector"].ports, 3)
        settings = {
            "laser": {"wavelength": WAVELENGTH, "power": power, "emission": True},
            "modulator": {"frequency": SPACING, "depth": 1.0, "output": True},
            "selector": {"profile": comb([0.0] * ports, port=range(1, ports + 1))},
        }
        with self.rack.lock:
            for name in settings.keys() & self.rack.twins.keys():
                for setting, value in settings[name].items():
                    self.rack.twins[name].set(setting, value)
        lines = [power * jv(port - ports // 2, 1.0) ** 2 for port in range(ports)]
        return lines + [0.0] * (ports > 1)

    def fire(self, volts, rate=RATE):
        """Play on the generator's twin."""
        settings = {"sample_rate": rate, "waveform": Samples(volts), "output": True, "fire": NOW}
        with self.rack.lock:
            for setting, value in settings.items():
                self.rack.twins["generator"].set(setting, value)

    def shot(self):
        """Fire through the driver. Returns what reached the digitizer's twin, if it triggered."""
        with self.rack.lock:
            self.rack.path.signal.arm()
        self.driver.set("fire", NOW)
        with self.rack.lock:
            return self.rack.path.signal.record and self.rack.path.signal.record.shot

    def reads_as(self, reading, expected):
        """To a thousandth, or for a digitizer to a step of its 16 bits."""
        step = 4e-5 if self.driver.role == "digitizer" else 1e-12
        return np.shape(reading) == np.shape(expected) and np.allclose(
            reading, expected, 1e-3, step
        )

    def holds(self, setting, value):
        """Whether the simulated instrument behind the emulator is set to `value`."""
        with self.rack.lock:
            actual = self.twin.get(setting)
        if isinstance(value, Profile):
            probes = (CARRIER + order * SPACING for order in range(-8, 9))
            return all(_same_light(actual.at(probe), value.at(probe)) for probe in probes)
        if isinstance(value, float):
            return math.isclose(actual, value, rel_tol=PRECISION.get(setting, 1e-6))
        return actual == value


def set_all(rig, name, choice=0):
    for setting, values in CASES[name].settings.items():
        rig.driver.set(setting, values[choice])


def arm(driver):
    if "arm" in driver.settings:
        driver.set("arm", NOW)


def is_played(shot, waveform):
    """Within the four digits of the generator's levels."""
    wanted = waveform.array
    return shot.volts.shape == wanted.shape and np.abs(shot.volts - wanted).max() < 1e-3


def _same_light(actual, wanted):
    if wanted.attenuation == BLOCKED:
        return actual.attenuation == BLOCKED
    return actual.port == wanted.port and abs(actual.attenuation - wanted.attenuation) < 1e-3


@contextmanager
def emulated(name, seed=0, connect=True, **entry):
    if name == "keysight-laser" and entry.get("emulator", {}).get("model", "n777")[:4] != "n777":
        entry.setdefault("options", {"slot": 1})
    clock = VirtualClock()
    with Rack(bench_for(name, **entry), clock, seed) as rack:
        driver = build(name, clock, **entry, address=rack.addresses[CASES[name].place])
        try:
            if connect:
                driver.connect()
            yield Rig(rack, driver)
        finally:
            driver.close()


class Wiretap:
    """A transport that notes what is written through another."""

    def __init__(self, driver):
        self.inner, driver.link.transport = driver.link.transport, self
        self.open, self.close, self.read = self.inner.open, self.inner.close, self.inner.read
        self.written, self.secrets = [], []

    def write(self, data, timeout, secret=False):
        (self.secrets if secret else self.written).append(data)
        self.inner.write(data, timeout, secret)
