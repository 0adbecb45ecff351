"""Clients that other people wrote for the real instruments."""

import os

import numpy as np
import pytest
from pymeasure.adapters import VISAAdapter
from pymeasure.instruments.agilent import Agilent8257D, Agilent33500
from pymeasure.instruments.keysight import KeysightDSOX1102G
from pymeasure.instruments.santec import TSL570
from pymeasure.instruments.thorlabs import ThorlabsPM100USB
from pymeasure.instruments.yokogawa import AQ6370D

from hil.units import LIGHT_SPEED, watts

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*pkg_resources")


def connect(client, unit, name=None):
    ending, address = unit.emulator.terminator.decode(), unit.rack.addresses.get(name, unit.address)
    adapter = VISAAdapter(address, "@py", read_termination=ending, write_termination=ending)
    unit.stack.callback(adapter.close)
    return client(adapter)


def test_pymeasure_runs_the_santec(emulate):
    unit = emulate("santec-tsl570", emulator={"shutter": "open"})
    laser = connect(TSL570, unit)
    laser.wavelength_setpoint = 1554.6
    laser.power_unit = "mW"
    laser.power_setpoint = 10
    laser.output_enabled = True
    assert (laser.wavelength_setpoint, laser.power, laser.output_enabled) == (1554.6, 10, True)
    laser.command_set = "SCPI"
    assert laser.wavelength_setpoint == 1554.6e-9
    assert unit.twin.set_points == {"wavelength": 1554.6e-9, "power": 0.01, "emission": True}
    assert laser.check_errors() == []


def test_pymeasure_runs_the_e8257d(emulate):
    unit = emulate("synthesizer")
    source = connect(Agilent8257D, unit)
    source.frequency, source.power = 15.625e9, -7.9
    source.enable()
    assert (source.frequency, source.power, source.is_enabled) == (15.625e9, -7.9, True)
    assert unit.rack.path.source().depth == pytest.approx(1.0, abs=1e-3)
    source.disable()
    assert (source.is_enabled, source.check_errors()) == (False, [])


def test_pymeasure_runs_the_pm100(emulate):
    unit = emulate("thorlabs-pm100")
    unit.light(1.25e-3)
    meter = connect(ThorlabsPM100USB, unit)
    meter.reset()
    meter.wavelength = 1554.6
    assert (meter.wavelength, meter.wavelength_max, meter.power) == (1554.6, 1800, 1.25e-3)
    assert meter.check_errors() == []


def test_pymeasure_plays_a_burst_on_the_33500_and_reads_it_from_the_infiniivision(emulate):
    digitizer = {"driver": "infiniivision", "options": {"model": "DSOX1102G"}, "bits": 8}
    unit = emulate("keysight-33500", bench={"instruments": {"digitizer": digitizer}})
    generator = connect(Agilent33500, unit)
    scope = connect(KeysightDSOX1102G, unit, "digitizer")
    steps = [0.0, 0.0, 1.0, 0.5, -0.25, -1.0, 0.75, 0.0, 0.0]
    generator.reset()
    generator.data_volatile_clear()
    generator.data_arb("steps", steps, data_format="float")
    generator.arb_file, generator.shape, generator.arb_srate = "steps", "ARB", 1e6
    generator.output_load, generator.amplitude, generator.offset = "INF", 2.0, 0.0
    generator.burst_mode, generator.burst_ncycles, generator.trigger_source = "TRIG", 1, "BUS"
    generator.burst_state = generator.ext_trig_out = generator.output = True
    assert (generator.shape, generator.arb_srate, generator.amplitude) == ("ARB", 1e6, 2.0)

    scope.factory_reset()
    scope.ch1.setup(probe_attenuation=1, coupling="dc", vertical_range=4, offset=0)
    scope.timebase_setup(mode="main", offset=5e-6, horizontal_range=1e-5)
    scope.write(":TRIGger:SOURce EXTernal;LEVel 1")  # its driver has no trigger settings
    scope.single()
    assert (scope.ch1.range, scope.timebase_range, scope.ask(":AER?")) == (4, 1e-5, "+1")
    generator.trigger()
    assert generator.check_errors() == []
    unit.clock.sleep(1e-5)
    volts, preamble = scope.download_data("channel1", points=100)
    assert preamble["xincrement"] == pytest.approx(1e-7)
    assert volts[5:85:10] == pytest.approx(steps[1:], abs=4 / 512)
    assert scope.check_errors() == []


def test_pymeasure_runs_the_aq6370(emulate):
    unit = emulate("yokogawa-aq6370", averaging="1 s")
    unit.light(1e-4, 1554.6e-9)
    analyser = connect(AQ6370D, unit)
    analyser.authenticate_ethernet("anonymous")
    analyser.TRA.mode = "WRITE"
    analyser.wavelength_center, analyser.wavelength_span = 1554.5e-9, 1e-9
    analyser.resolution_bandwidth, analyser.sensitivity = 0.02e-9, "HIGH1"
    analyser.automatic_sample_number, analyser.sample_number = False, 1001
    analyser.sweep_mode = "SINGLE"
    analyser.initiate_sweep()
    assert not analyser.sweep_complete
    unit.clock.sleep(1)
    assert analyser.sweep_complete
    axis, levels = analyser.get_xdata(), analyser.get_ydata()
    assert (len(axis), axis[np.argmax(levels)], max(levels)) == (1001, 1554.6e-9, -10)
    assert (analyser.sensitivity, analyser.TRA.mode) == ("HIGH1", "WRITE")
    assert analyser.ask(":SYST:ERR?") == "0"


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="pytla opens only real serial ports")
@pytest.mark.parametrize("msa", ["1.2", "1.3"])
def test_pytla_runs_the_itla(emulate, msa):
    import itla
    from itla.itla_errors import CIEError, CPException

    unit = emulate("itla", settle="10 s", emulator={"msa": msa})
    more = ["registers_itla.yaml"] if msa == "1.3" else []  # pytla loads only those of 1.2
    laser = itla.ITLA(unit.address, 9600, timeout=10, version=msa, register_files=more)
    laser.connect()
    unit.stack.callback(laser.disconnect)
    assert laser.get_serialnumber().rstrip("\0") == "EMU00001"
    assert (laser.get_power_min(), laser.get_frequency_max()) == (6, 196.25)
    laser.set_power(12.5)
    laser.set_frequency(192.8422)
    laser.enable()
    with pytest.raises(CPException):
        laser.nop()
    unit.clock.sleep(10)
    laser.wait()
    assert (laser.get_power_output(), laser.get_frequency()) == pytest.approx((12.5, 192.8422))
    assert unit.twin.set_points == pytest.approx(
        {"wavelength": LIGHT_SPEED / 192.8422e12, "power": watts(12.5), "emission": True},
        rel=1e-12,
        abs=0,
    )
    with pytest.raises(CIEError):
        laser.set_fcf(193)
    laser.disable()
    assert not unit.twin.get("emission")
