import json
from pathlib import Path

import numpy as np
import pytest
from captures import INSTANT_LINKS
from true_benches import LOOP_FAULTS

import hil
from hil.job import read_bench
from hil.simulators.instruments import SimulatedDigitizer, SimulatedFirBank
from hil.simulators.signal_path import SignalPath

# Shorter records than a real check takes, for speed.
BRIEF = {"instruments.digitizer.memory": 100_000}
SET_BRIEF = {f"bench.{key}": value for key, value in BRIEF.items()}


def failures(result):
    checks = result.details["checks"]
    return {entry["name"]: entry["suspects"] for entry in checks if entry["verdict"] == "fail"}


@pytest.mark.parametrize(
    ("bench", "backend", "passed", "skipped"),
    [
        ("reservoir-lab", "emulated", 37, 0),
        ("reservoir-tanh", "sim", 18, 1),
        ("reservoir-laser", "sim", 18, 1),
        ("coherent-link", "sim", 25, 1),
        ("coherent-lab", "emulated", 23, 1),
    ],
)
def test_a_healthy_bench_passes(bench, backend, passed, skipped):
    result = hil.check(bench, backend=backend, set=SET_BRIEF)
    assert (failures(result), result.metrics["skipped"]) == ({}, skipped)
    assert result.metrics["passed"] >= passed


@pytest.mark.parametrize(("truth", "check", "culprit"), LOOP_FAULTS)
def test_a_fault_fails_its_own_check_alone(secretly, truth, check, culprit):
    secretly("reservoir-lab", BRIEF | truth)
    failed = failures(hil.check("reservoir-lab", backend="truth", set=SET_BRIEF))
    assert list(failed) == [check]
    assert culprit in failed[check]


def test_another_trigger_delay_is_no_fault_even_against_a_baseline(secretly):
    hil.check("reservoir-lab", set=SET_BRIEF, out="before")
    secretly("reservoir-lab", BRIEF | {"instruments.digitizer.delay": "31.7 us"}, seed=5)
    assert not failures(
        hil.check("reservoir-lab", backend="truth", set=SET_BRIEF, baseline="before")
    )


def test_a_trigger_that_jitters_is_caught(monkeypatch):
    fire = SignalPath.fire

    def late_after_a_while(path, acting, now):
        fire(path, acting, now)
        if path.bench.instruments["digitizer"].noise and now > 10:  # so not on the calm twin
            shot = path.record.shot
            path.record = path.record._replace(shot=shot._replace(start=shot.start - 40e-9))

    monkeypatch.setattr(SignalPath, "fire", late_after_a_while)
    values = SET_BRIEF | {f"bench.{key}": value for key, value in INSTANT_LINKS.items()}
    assert list(failures(hil.check("reservoir-lab", set=values))) == ["timing from shot to shot"]


def keeps_its_record(path):
    path.armed = True


def saturates(digitizer, record, volts):
    return np.clip(volts, record.offset - record.span / 2, record.offset + record.span / 2)


def drops_a_point(digitizer, record, volts):
    return volts[:, 1:]


def overflows(bank):
    return bank.set_points["design"].apply(bank.set_points["samples"].array, True).astype(np.int32)


@pytest.mark.parametrize(
    ("kind", "method", "flaw", "test"),
    [
        (SignalPath, "arm", keeps_its_record, "digitizer: no stale record"),
        (SimulatedDigitizer, "_digitize", saturates, "digitizer: clipping"),
        (SimulatedDigitizer, "_digitize", drops_a_point, "digitizer: records"),
        (SimulatedFirBank, "measure", overflows, "fir: arithmetic"),
    ],
)
def test_conformance_finds_a_careless_driver(monkeypatch, kind, method, flaw, test):
    monkeypatch.setattr(kind, method, flaw)
    values = {"bench.instruments.digitizer.bits": 8, "bench.instruments.fir.fixed_point": True}
    assert test in failures(hil.check("reservoir-laser", set=values))


SHIPPED = {"delay": 1.65e-6, "response": 1.2e-6, "gain": 0.4, "v_pi": 1.4, "feedback": 0.2}
LONG = {"delay": 20.87e-6, "response": 0.24e-6, "gain": 0.5, "v_pi": 1.1, "feedback": -1.6}
UNITS = {"delay": " s", "response": " s", "gain": " V", "v_pi": " V", "feedback": ""}


@pytest.mark.parametrize(
    ("stated", "truth"),
    [({}, SHIPPED), ({"nodes": 400, "delay": "20 us", "response": "0.3 us", "feedback": -1}, LONG)],
)
def test_calibration_finds_the_loop_and_the_sample_rate_follows(secretly, stated, truth):
    hidden = {f"reservoir.{key}": f"{value}{UNITS[key]}" for key, value in truth.items()}
    # At this bias the first probe's two levels give the same light.
    secretly("reservoir-lab", hidden | {"reservoir.phase": 1.035})
    values = {f"bench.reservoir.{key}": value for key, value in stated.items()}
    found = hil.calibrate("reservoir-lab", "mine.yaml", backend="truth", set=values).metrics
    assert {key: found[key] for key in truth} == pytest.approx(truth, rel=0.01)
    assert found["delay"] == pytest.approx(truth["delay"], abs=5e-9)
    assert found["phase"] == pytest.approx(1.035, abs=0.003)
    assert found["trigger_delay"] == pytest.approx(2.37e-6, abs=3e-9)
    assert found["digitizer_noise"] == pytest.approx(1.5e-3, rel=0.03)
    checked = hil.check("mine.yaml", backend="truth")
    assert not failures(checked)
    events = json.loads(hil.load(checked).events)
    settings = [event["content"]["settings"] for event in events if event["kind"] == "settings"]
    rate = stated.get("nodes", 20) / found["delay"]
    assert settings[-1]["generator.sample_rate"]["set"] == pytest.approx(rate, rel=1e-5)


def test_an_open_loop_keeps_its_stated_delay(secretly):
    secretly("reservoir-lab", BRIEF | {"reservoir.feedback": 0})
    result = hil.calibrate("reservoir-lab", "mine.yaml", backend="truth", set=SET_BRIEF)
    assert "no echo comes round the loop" in "".join(result.summary)
    assert read_bench("mine.yaml", {}).data["reservoir"]["delay"] == "1.5 us"


def test_a_loop_that_oscillates_is_not_calibrated(secretly):
    wild = {"reservoir.feedback": 12, "reservoir.response": "0.1 us", "reservoir.phase": 0.3}
    secretly("reservoir-lab", BRIEF | wild)
    result = hil.calibrate("reservoir-lab", "mine.yaml", backend="truth", set=SET_BRIEF)
    assert (result.status, Path("mine.yaml").exists()) == ("failed", False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("calibrate", "coherent-lab", "--write", "x.yaml"), "this is a coherent link"),
        (("calibrate", "reservoir-tanh", "--write", "x.yaml"), "a reservoir of the kind tanh"),
        (("align", "reservoir-lab"), "`hil align` is for comb benches"),
        (("check", "reservoir-lab", "--set", "comb.depth=1"), "no comb"),
    ],
)
def test_a_command_that_does_not_apply_says_so(command, arguments, message):
    status, _, err = command(*arguments)
    assert (status, message in " ".join(err.split()), list(Path().iterdir())) == (2, True, [])
