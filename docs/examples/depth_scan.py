"""Find the modulation depth at which the comb's carrier vanishes: 2.405 rad, if Vπ is right."""

import numpy as np

from hil import Profile
from hil.experiment import Analysis, Experiment, Protocol, Variable
from hil.schema import Power, Wavelength
from hil.steps import Stage, Step

SPACING = 15.625e9


class ScanProtocol(Protocol):
    wavelength: Wavelength = 1554.6e-9
    power: Power = 10e-3
    deepest: float = 3.0
    points: int = 61


class DepthScan(Experiment):
    protocol_type = ScanProtocol
    origins = {("laser", "power"): "power", ("modulator", "depth"): "deepest"}

    def depths(self):
        return np.linspace(1.0, self.protocol.deepest, self.protocol.points)

    def stages(self, store):
        protocol, depths = self.protocol, self.depths()
        carrier = self.bench.carrier_on("selector", protocol.wavelength)
        setup = {
            ("laser", "wavelength"): protocol.wavelength,
            ("laser", "power"): protocol.power,
            ("laser", "emission"): True,
            ("modulator", "frequency"): SPACING,
            ("modulator", "depth"): depths[0],
            ("modulator", "output"): True,
            ("encoder", "profile"): Profile(outside=0.0),
            ("selector", "profile"): Profile.slots(carrier, SPACING, [0.0]),
            ("detector", "wavelength"): protocol.wavelength,
        }
        yield Stage(
            "scan", setup, len(depths), lambda i: [Step({("modulator", "depth"): depths[i]})]
        )

    def variables(self, store):
        readings = store.readings("scan")  # of a cut run, those that there are
        return {
            "depth": Variable(("depth",), self.depths()[readings.block], "rad"),
            "carrier": Variable(("depth",), readings.values[:, 0], "W"),
        }

    def analyze(self, store):
        data = self.variables(store)
        return Analysis(
            {"null_depth": float(data["depth"].values[data["carrier"].values.argmin()])}
        )
