import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from live_bench import LiveBench
from true_benches import FAULTS, UNMODELLED

import hil
from hil.simulators.instruments import Simulated, SimulatedLaser, SimulatedPhotodiode

OTHER_PARTS = {
    "itla-wss-xta": """
base: comb-lab
instruments:
  laser: {driver: itla}
  encoder:
    driver: wss
    options: {first_channel: 192.592183 THz, spacing: 15.625 GHz, channels: 33}
  selector: {driver: exfo-xta50}
""",
    "keysight-analyser": """
base: comb-lab
instruments:
  laser: {driver: keysight-laser}
  selector:
  detector: {driver: yokogawa-aq6370, averaging: 1 s, dark: 0 W}
""",
}


def failures(result):
    checks = result.details["checks"]
    return {entry["name"]: entry["suspects"] for entry in checks if entry["verdict"] == "fail"}


@pytest.mark.parametrize(
    ("bench", "backend"),
    [
        ("comb-ideal", "sim"),
        ("comb-lab", "emulated"),
        ("comb-lab-4port", "emulated"),
        *((name, "emulated") for name in OTHER_PARTS),
    ],
)
def test_a_healthy_bench_passes_in_under_five_minutes(command, bench, backend):
    if bench in OTHER_PARTS:
        Path(bench).write_text(OTHER_PARTS[bench])
    status, out, err = command("check", bench, "--backend", backend, "--json")
    result = json.loads(out)
    assert ([e for e in result["checks"] if e["verdict"] == "fail"], status) == ([], 0), err
    assert result["metrics"]["passed"] >= 30
    assert result["metrics"]["bench_time_s"] < 300


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_caught_and_its_part_named_first_time(secretly, fault):
    truth, culprit = FAULTS[fault]
    secretly("comb-lab-4port", UNMODELLED | truth)
    failed = failures(hil.check("comb-lab-4port", backend="truth"))
    assert any(culprit in suspects for suspects in failed.values())
    assert len(failed) <= 2 or fault == "poor extinction"


def test_noise_and_small_errors_raise_no_alarm(secretly):
    for seed in range(10):
        secretly("comb-lab", UNMODELLED, seed)
        assert failures(hil.check("comb-lab", backend="truth")) == {}


def test_a_baseline_catches_a_change_that_the_twin_allows(secretly, command):
    secretly("comb-lab", {"attenuator.loss": "14.6 dB"})
    hil.check("comb-lab", backend="truth", out="before")
    secretly("comb-lab", {"attenuator.loss": "15.4 dB"})
    assert command("check", "comb-lab", "--backend", "truth").status == 0
    options = ("--backend", "truth", "--baseline", "before", "--out", "after", "--junit", "ci.xml")
    status, out, _ = command("check", "comb-lab", *options)
    assert (status, out.count("FAIL")) == (1, 1)
    (failure,) = ElementTree.parse("ci.xml").findall(".//testcase[failure]")
    assert failure.attrib == {"classname": "baseline", "name": "insertion loss to the detector"}
    assert "attenuator" in failure[0].get("message")
    assert json.loads(Path("after/check.json").read_text())["metrics"]["failed"] == 1
    hil.run("elm-iris", out="iris")
    assert "not a finished check" in command("check", "comb-lab", "--baseline", "iris").err


def test_new_firmware_fails_a_baseline_and_is_flagged_by_runs(tmp_path, few_rows, capsys):
    with LiveBench(tmp_path, "comb-lab-4port", speed=200) as bench:
        assert failures(hil.check(bench.file, backend="hardware", out="before")) == {}
    newer = {"instruments.laser.emulator.firmware": "0002.0000.0000"}
    with LiveBench(tmp_path, "comb-lab-4port", speed=200, values=newer) as bench:
        result = hil.check(bench.file, backend="hardware", baseline="before")
        assert failures(result) == {"laser: identity and firmware": ["laser"]}
        run = hil.run("elm-iris", bench=bench.file, backend="hardware", set=few_rows)
        assert bench.lit() == set()
    assert "its firmware is 0002.0000.0000, but was" in hil.load(run).events


def clips(part, setting, value):
    Simulated.set(part, setting, min(value, 1.6e-6) if setting == "wavelength" else value)


def ignores_power(part, setting, value):
    Simulated.set(part, setting, 0.0158 if setting == "power" else value)


def resets(part):
    part.set_points["power"] = 1e-3
    return Simulated.connect(part)


def denies_light(part, setting):
    return setting != "emission" and Simulated.get(part, setting)


@pytest.mark.parametrize(
    ("kind", "method", "flaw", "test"),
    [
        (SimulatedLaser, "set", clips, "laser: refusal of bad values"),
        (SimulatedLaser, "set", ignores_power, "laser: read-back"),
        (SimulatedLaser, "connect", resets, "laser: recovery"),
        (SimulatedLaser, "get", denies_light, "laser: safe state"),
        (
            SimulatedPhotodiode,
            "fetch",
            lambda part: part.path.collect()[:, [0, 0]],
            "detector: readings",
        ),
    ],
)
def test_conformance_finds_a_careless_driver(secretly, monkeypatch, kind, method, flaw, test):
    monkeypatch.setattr(kind, method, flaw)
    assert test in failures(hil.check("comb-lab"))


def test_a_check_that_cannot_finish_reports_what_it_has(secretly, command):
    secretly("comb-lab", {"instruments.encoder.stuck_port": "1"})
    status, out, _ = command("check", "comb-lab", "--backend", "truth")
    assert status == 1
    assert "detector noise" in out
    assert "suspect: laser, encoder, amplifier; the amplifier's input is" in out


def test_a_check_can_be_replayed():
    recorded = hil.check("comb-lab", backend="emulated")
    replayed = hil.check("comb-lab", backend="replay", transcript=recorded)
    assert (replayed.error, replayed.details) == (None, recorded.details)
