"""One protocol on `sim` and on `emulated`, with every driver taking part."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import yaml

import hil
from hil import catalog
from hil.bench import Bench
from hil.controls import Controls
from hil.job import read_bench
from hil.profile import Profile
from hil.simulators.light_path import LightPath
from hil.units import LIGHT_SPEED, dbm, watts

CARRIER, SPACING, LINES = LIGHT_SPEED / 1554.6e-9, 15.625e9, np.arange(-4, 5)
SHARP = {"grid": "0 Hz", "resolution": "0 Hz"}
PLAN = {"first_channel": f"{CARRIER - 20 * SPACING} Hz", "spacing": "15.625 GHz", "channels": 41}
ANALYSER = {"driver": "yokogawa-aq6370", "averaging": "1 s", "limits": {"input_power": "20 dBm"}}

SIX_DIGITS = 5e-6  # half of the last place of 1.34324e-5
FLOAT32 = 2**-24 + 5e-9  # and then nine digits
NINE_DIGIT_DBM = 5e-8 * math.log(10) / 10  # half of the last place of -5.80586383E+001


class Case(NamedTuple):
    base: str
    changes: dict
    precision: float  # of a reading on the detector's wire


CASES = {
    "comb-lab": Case("comb-lab", {}, SIX_DIGITS),
    "four ports": Case("comb-lab-4port", {}, FLOAT32),
    "itla, wss": Case(
        "comb-lab",
        {
            "laser": {"driver": "itla"},
            "modulator": {"emulator": {"model": "smb100a"}},
            "encoder": {"driver": "wss", "options": PLAN, "grid": "0 Hz"},
        },
        SIX_DIGITS,
    ),
    "keysight, xta-50": Case(
        "comb-lab",
        {
            "laser": {"driver": "keysight-laser"},
            "modulator": {"emulator": {"model": "n5183b"}},
            "selector": {"driver": "exfo-xta50", **SHARP},
        },
        SIX_DIGITS,
    ),
    "analyser": Case("comb-lab", {"selector": None, "detector": ANALYSER}, NINE_DIGIT_DBM),
}


PHOTODIODE = {"driver": "infiniivision-photodiode", "options": {"responsivity": "2 kV/W"}}
# Half a step of 12 bits, on a screen that is at least 0.28 full.
SCOPE_PHOTODIODE = Case("comb-lab", {"detector": PHOTODIODE}, 2**-13 / 0.28)


def write_bench(case):
    bench = {"base": case.base, "instruments": case.changes}
    if None in case.changes.values():  # a base can be changed, but not have parts taken away
        bench = yaml.safe_load(catalog.locate("bench", case.base).read_text())
        parts = bench["instruments"] | case.changes
        bench["instruments"] = {name: part for name, part in parts.items() if part}
    Path("bench.yaml").write_text(yaml.safe_dump(bench))
    return "bench.yaml"


def on_every_wires_grid(part, setting, value):
    """The nearest value that the instrument takes without rounding it."""
    if setting == "depth":
        return part.depth(watts(round(dbm(part.rf_power(value)), 2)))
    if setting == "power":
        return watts(round(dbm(value), 2)) if part.role == "laser" else round(value, 3)
    if setting == "wavelength" and part.driver == "itla":
        return LIGHT_SPEED / round(LIGHT_SPEED / value, -8)
    if isinstance(value, Profile):
        return value._replace(attenuation=tuple(round(loss, 1) for loss in value.attenuation))
    return value


class Record(NamedTuple):
    events: list  # settings as the run made them, and triggers as they reached the light
    states: list  # at each trigger, what was acting on the light
    data: object


@pytest.fixture
def record(few_rows, monkeypatch):
    send, note = Controls.set, LightPath.note

    def run(bench, backend, adjust=lambda part, setting, value: value):
        heard = {}  # by clock, because a run may be rehearsed on a twin of its own first

        def log(clock):
            return heard.setdefault(getattr(clock, "_clock", clock), ([], []))

        def spy_on_set(controls, key, value):
            if controls.values.get(key) != value:
                log(controls.clock)[0].append((key, value))
                send(controls, key, adjust(controls.instruments[key[0]].part, key[1], value))
                controls.values[key] = value  # or a ramp would never reach its target

        def spy_on_note(path, averaging):
            note(path, averaging)
            log(path.clock)[0].append("trigger")
            log(path.clock)[1].append((path.source(), path.acting["selector", "profile"]))

        monkeypatch.setattr(Controls, "set", spy_on_set)
        monkeypatch.setattr(LightPath, "note", spy_on_note)
        values = few_rows | {"bench.noise": False}
        result = hil.run("elm-iris", bench=bench, backend=backend, set=values)
        return Record(*list(heard.values())[-1], hil.load(result))

    return run


def at_the_lines(profile):
    """Each comb line's attenuation and port, where it is not blocked."""
    bands = {k: profile.at(CARRIER + k * SPACING) for k in LINES}
    return {(k, band.port): band.attenuation for k, band in bands.items() if band.attenuation < 40}


def test_every_driver_takes_part():
    used = set()
    for case in [*CASES.values(), SCOPE_PHOTODIODE, Case("reservoir-lab", {}, 0.0)]:
        bench = read_bench(write_bench(case), {}).validate(Bench)
        used |= {part.driver for part in bench.instruments.values()}
    assert used == set(catalog.plugins("driver")) == set(catalog.plugins("emulator"))


@pytest.mark.parametrize("name", CASES)
def test_the_same_settings_and_triggers_reach_the_light(name, record):
    bench = write_bench(CASES[name])
    simulated, emulated = record(bench, "sim"), record(bench, "emulated")
    assert emulated.events == simulated.events
    assert len(simulated.states) > 10
    # Each tolerance is half of a step of the instrument's setting.
    loss_step = 0.1 if "wss" in name else 0.01
    for (got, selected), (meant, to_select) in zip(emulated.states, simulated.states, strict=True):
        assert got.spacing == meant.spacing
        assert got.frequency == pytest.approx(meant.frequency, abs=6.3e6, rel=0)  # 0.05 pm
        assert got.depth == pytest.approx(meant.depth, rel=10 ** (0.005 / 20) - 1)
        assert got.power == pytest.approx(meant.power, rel=10 ** (0.005 / 10) - 1)
        assert got.pump == pytest.approx(meant.pump, abs=0.05e-3)
        assert at_the_lines(got.mask) == pytest.approx(at_the_lines(meant.mask), abs=loss_step / 2)
        assert at_the_lines(selected) == at_the_lines(to_select)


@pytest.mark.parametrize("name", CASES)
def test_readings_agree_to_the_wires_precision(name, record):
    """With settings that need no rounding, only the format of a reading is left to differ."""
    bench = write_bench(CASES[name])
    simulated, emulated = (record(bench, b, on_every_wires_grid).data for b in ("sim", "emulated"))
    assert simulated.raw_power.min() > 0
    np.testing.assert_allclose(emulated.raw_power, simulated.raw_power, rtol=CASES[name].precision)


def test_the_elm_runs_unchanged_on_a_photodiode_and_a_scope(record):
    bench = write_bench(SCOPE_PHOTODIODE)
    simulated, emulated = (record(bench, b, on_every_wires_grid) for b in ("sim", "emulated"))
    settings = [
        [event for event in run.events if event != "trigger"] for run in (simulated, emulated)
    ]
    assert settings[0] == settings[1]
    wanted, finest_step = simulated.data.raw_power, 8e-3 / 2**12 / 2e3
    assert wanted.max() > 300 * wanted.min()  # no one range would do
    np.testing.assert_allclose(
        emulated.data.raw_power, wanted, SCOPE_PHOTODIODE.precision, finest_step / 2
    )
