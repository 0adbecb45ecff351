"""Clients that other people wrote for the real instruments."""

import os

import numpy as np
import pytest
from pymeasure.adapters import VISAAdapter
from pymeasure.instruments.agilent import Agilent8257D
from pymeasure.instruments.santec import TSL570
from pymeasure.instruments.thorlabs import ThorlabsPM100USB
from pymeasure.instruments.yokogawa import AQ6370D

from hil.units import LIGHT_SPEED, watts

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*pkg_resources")


def connect(client, unit):
    ending = unit.emulator.terminator.decode()
    adapter = VISAAdapter(unit.address, "@py", read_termination=ending, write_termination=ending)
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
