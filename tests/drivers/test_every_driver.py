"""What every driver owes the orchestrator, against each behaviour of its emulator."""

import subprocess
import sys

import pytest

from hil import catalog
from hil.errors import OverRangeError
from hil.profile import Profile
from hil.roles import Detector
from hil.safe_state import make_safe

from .rig import (
    CASES,
    HAS_ITS_OWN_TESTS,
    Wiretap,
    arm,
    build,
    emulated,
    is_played,
    set_all,
    variants,
)

BEHAVIOURS = [
    pytest.param(name, variant, id=" ".join([name, *(f"{k}={v}" for k, v in variant.items())]))
    for name in CASES
    for variant in variants(name)
]
SOURCES = [name for name in CASES if build(name).safe_state]
METERS = [("thorlabs-pm100", {"over_range": text}) for text in ("9.9e37", "inf", "infinity")]


def test_every_shipped_driver_has_a_case():
    shipped = {n for n, entry in catalog.plugins("driver").items() if entry.value[:4] == "hil."}
    assert shipped == CASES.keys() | HAS_ITS_OWN_TESTS


@pytest.mark.parametrize(("name", "variant"), BEHAVIOURS)
def test_settings_arrive_and_read_back_and_readings_are_true(name, variant):
    with emulated(name, emulator=variant) as rig:
        driver = rig.driver
        for setting, values in CASES[name].settings.items():
            for value in values if driver.role != "analyser" else ():
                driver.set(setting, value)
                if setting in CASES[name].kept:
                    assert driver.get(setting) is None
                    continue
                assert rig.holds(setting, value)
                reported = driver.get(setting)
                assert reported == driver.get(setting)
                if isinstance(value, Profile) or (setting == "mode" and "answers_mode" in variant):
                    assert reported is None
                else:
                    assert rig.holds(setting, reported)
        if isinstance(driver, Detector):
            set_all(rig, name)
            expected = []
            for power in (1e-3, 4e-3):
                arm(driver)
                expected.append(rig.shine(power))
                driver.trigger()
            assert rig.reads_as(driver.fetch(), expected)
        if driver.role == "generator":
            set_all(rig, name)
            assert is_played(rig.shot(), CASES[name].settings["waveform"][0])


@pytest.mark.parametrize("name", SOURCES)
def test_connecting_leaves_the_light_on_and_a_new_driver_can_switch_it_off(name):
    with emulated(name) as rig:
        set_all(rig, name)
        rig.driver.close()
        (switch,) = rig.driver.safe_state
        fresh = build(name, rig.driver.clock, address=rig.driver.part.address)
        fresh.connect()
        assert rig.holds(switch, True)
        assert fresh.get(switch) is True
        assert make_safe({fresh.name: fresh}, fresh.clock) == {}
        assert rig.holds(switch, False)
        fresh.close()


@pytest.mark.parametrize("name", [name for name in CASES if "profile" not in CASES[name].settings])
def test_a_reboot_shows_in_the_set_points(name):
    with emulated(name) as rig:
        set_all(rig, name)
        before = [rig.driver.get(setting) for setting in CASES[name].settings]
        rig.emulator.reboot()
        rig.driver.connect()
        assert [rig.driver.get(setting) for setting in CASES[name].settings] != before


@pytest.mark.parametrize("name", CASES)
def test_the_same_calls_make_the_same_traffic(name):
    transcripts = []
    for _ in range(2):
        with emulated(name, connect=False) as rig:
            tap = Wiretap(rig.driver)
            rig.driver.connect()
            set_all(rig, name)
            if isinstance(rig.driver, Detector):
                arm(rig.driver)
                rig.shine(1e-3)
                rig.driver.trigger()
            host = rig.driver.part.address.rpartition("/")[2].encode()
            transcripts.append([data.replace(host, b"") for data in tap.written])
    assert transcripts[0] == transcripts[1] != []


@pytest.mark.parametrize(
    ("name", "variant"),
    [*METERS, ("keysight-n774x", {}), ("yokogawa-aq6370", {}), ("infiniivision-photodiode", {})],
)
def test_over_range_is_never_a_number(name, variant):
    with emulated(name, emulator=variant, range="1 mW") as rig:
        set_all(rig, name)
        rig.shine(8e-3)
        with pytest.raises(OverRangeError, match=r"^detector: .*add attenuation"):
            rig.driver.trigger()


def test_loading_drivers_imports_no_link_library():
    script = (
        "import sys; from hil import catalog;"
        "[catalog.load_plugin('driver', name) for name in catalog.plugins('driver')];"
        "print({'pyvisa', 'serial', 'http.client'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
