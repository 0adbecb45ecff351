"""Whole processes on the hardware back-end, with real signals, locks and a real watchdog."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from live_bench import HIL, LiveBench, mishap, wait_for, write_rows

import hil
from hil.bench import Bench
from hil.guard.locks import InstrumentLocks, canonical
from hil.hardware import Switchboard
from hil.job import read_bench
from hil.store import Store

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses signals and /proc")

QUICK = {"recovery.retries": 1} | {
    f"instruments.{name}.timeout": "1 s" for name in ("selector", "amplifier")
}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    with LiveBench(tmp_path_factory.mktemp("clean")) as bench:
        out, errors = bench.start_run().communicate(timeout=120)
        assert (json.loads(out)["status"], bench.lit()) == ("finished", set()), errors
        return bench.power()


@pytest.fixture
def bench(tmp_path):
    page = "import os; open('paged', 'a').write(os.environ['HIL_ERROR'])"
    with LiveBench(tmp_path, values=QUICK | {"on_failure": [sys.executable, "-c", page]}) as bench:
        yield bench


@pytest.mark.parametrize(
    ("kind", "moment", "victim", "paged"),
    [
        (
            "kill -9 of the group",
            0.8,
            "selector",
            "the run died; the watchdog switched the light off",
        ),
        ("freeze", 0.1, "selector", "the run hung"),
        ("Ctrl-C twice", 0.6, "selector", None),
        ("SIGHUP", 0.3, "selector", "SIGHUP"),
        ("watchdog killed", 0.4, "selector", "the watchdog is gone"),
        ("dead", 0.7, "selector", "selector"),
        ("reboot", 0.6, "modulator", None),
    ],
)
def test_a_mishap_leaves_no_light_and_costs_no_result(
    undisturbed, bench, kind, moment, victim, paged
):
    off_after, lost = mishap(bench, kind, moment, victim)
    assert off_after is None or (off_after < 5 and lost < 1)
    np.testing.assert_array_equal(bench.power(), undisturbed)
    assert paged in Path("paged").read_text() if paged else not Path("paged").exists()


def test_a_second_run_is_told_who_holds_the_bench_and_hil_off_ends_the_first(tmp_path):
    with LiveBench(tmp_path, rows=300) as bench:
        first = bench.start_run()
        wait_for(lambda: len(bench.lit()) == 2)
        second = bench.start_run("second")
        out, errors = second.communicate(timeout=60)
        assert (second.returncode, json.loads(out)["run"]) == (1, None)
        assert f"in use by process {first.pid}" in errors
        assert (len(bench.lit()), hil.load("run").status) == (2, "running")
        assert hil.off(bench.file) == ["laser", "modulator", "amplifier"]
        assert (bench.lit(), first.wait(30)) == (set(), 130)


def test_a_loop_that_hangs_is_ended_although_its_process_lives(bench):
    hang = """
import time, hil.cli, hil.station
hil.station.Station.audit = lambda station: time.sleep(
    99 * (station.backend.real and station.controls.values["laser", "emission"])
)
hil.cli.main()
"""
    arguments = ["run", "elm-iris", *bench.options, "--backend", "hardware", "--out", "run"]
    with subprocess.Popen([sys.executable, "-c", hang, *map(str, arguments)]) as process:
        assert process.wait(60) == -signal.SIGKILL
    wait_for(Path("run/watchdog.log").exists)
    assert (bench.lit(), "hung" in Path("run/watchdog.log").read_text()) == (set(), True)


def leave_the_laser_on(bench):
    laser = Switchboard(read_bench(bench.file, {}).validate(Bench)).instruments["laser"]
    laser.connect()
    laser.set("emission", True)
    laser.close()


def test_light_left_on_is_reported_and_a_breach_touches_nothing(bench):
    leave_the_laser_on(bench)
    with pytest.raises(hil.InputError, match=r"(?s)nothing was touched.*at most 500 mW"):
        hil.run("elm-iris", bench=bench.file, backend="hardware", set={"comb.power": "2 W"})
    assert (bench.lit(), Path("runs").exists()) == ({"laser"}, False)
    bench.rack.emulators["detector"].kill()
    out, errors = bench.start_run().communicate(timeout=60)
    assert "the laser was found on" in errors
    assert (bench.lit(), json.loads(out)["status"], Path("run").exists()) == (
        set(),
        "failed",
        False,
    )


def test_hil_off_keeps_the_seed_for_an_amplifier_it_cannot_reach(bench, command):
    leave_the_laser_on(bench)
    bench.rack.emulators["amplifier"].kill()
    status, _, errors = command("off", bench.file)
    assert (status, bench.lit()) == (1, {"laser"})
    assert "amplifier: NOT CONFIRMED OFF" in errors


def test_hil_off_works_from_a_file_with_mistakes_and_from_a_protocol(bench, command):
    mistakes = {"fiber.length": "2km5", "instruments.laser.limits.power": "lots"}
    read_bench(bench.file, mistakes).write(Path("typo.yaml"))
    read_bench(bench.file, {"instruments.modulator.address": None}).write(Path("blank.yaml"))
    Path("inline.yaml").write_text("experiment: elm\nbench: {base: live.yaml}")
    for file, status in (("typo.yaml", 0), ("inline.yaml", 0), ("blank.yaml", 1)):
        leave_the_laser_on(bench)
        outcome = command("off", file)
        assert (outcome.status, bench.lit()) == (status, set())
    assert "modulator: NOT CONFIRMED OFF" in outcome.err


def test_a_forked_worker_does_not_keep_the_light_on(bench):
    script = f"""
import hil, os, time
session = hil.open({str(bench.file)!r}, backend="hardware")
session.laser.set(wavelength="1554.6 nm", power="10 mW", emission=True)
if not os.fork():
    print(os.getpid(), flush=True)
time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        worker = int(parent.stdout.readline())
        try:
            assert bench.lit() == {"laser"}
            parent.kill()
            # The watchdog unlocks only after it has switched everything off.
            with InstrumentLocks(read_bench(bench.file, {}).validate(Bench)).held("the test", 20):
                assert not bench.lit()
        finally:
            os.kill(worker, signal.SIGKILL)


def test_a_prediction_or_resume_obeys_the_bench_file_that_it_is_given(bench, few_rows):
    trained = hil.run("elm-iris", bench="comb-lab", set=few_rows)
    read_bench(bench.file, {"attenuator.loss": "0 dB"}).write(Path("bare.yaml"))
    with pytest.raises(hil.InputError, match=r"(?s)nothing was touched.*selector"):
        hil.predict(trained, "few.csv", bench="bare.yaml", backend="hardware")
    with Store.open(trained.run, write=True) as store:
        store.put_facts({"status": "interrupted", "backend": "hardware"})
    with pytest.raises(hil.InputError, match=r"(?s)nothing was touched.*selector"):
        hil.resume(trained, bench="bare.yaml")
    assert not bench.triggers


def test_shipped_benches_refuse_hardware(command):
    for arguments in (("run", "elm-iris", "--backend", "hardware", "--bench"), ("off",)):
        status, _, errors = command(*arguments, "comb-lab")
        assert (status, "fill in instruments.laser.address" in errors) == (2, True)


def test_hil_emulate_then_hardware_with_a_part_set_by_hand(tmp_path):
    knob = "instruments.attenuator={driver: manual, attenuation: 3 dB}"
    emulate = [*HIL, "emulate", "comb-lab-4port", "--write", "live.yaml", "--speed", "100"]
    emulate += ["--set", "bench.noise=false", "--set", knob]
    run = [
        *HIL,
        "run",
        "elm-iris",
        "--bench",
        "live.yaml",
        "--set",
        write_rows(tmp_path / "x.csv", 6),
    ]
    with subprocess.Popen(emulate, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(Path("live.yaml").exists)
            done = subprocess.run(
                [*run, "--backend", "hardware", "--out", "real"],
                input="3\n9 dB\n3.02 dB\n",
                capture_output=True,
                text=True,
            )
        finally:
            server.terminate()
    assert (done.returncode, server.returncode) == (0, 0), done.stderr
    assert "hardware back-end, at the addresses of emulators" in done.stdout
    assert all(
        text in done.stderr for text in ("attenuation to 3 dB", "needs a unit", "planned for")
    )
    subprocess.run([*run, "--backend", "sim", "--out", "dry"], check=True, capture_output=True)
    assert '"attenuator.attenuation": {"set": 3.0, "reported": 3.02}' in hil.load("real").events
    np.testing.assert_allclose(hil.load("real").power, hil.load("dry").power, rtol=5e-3)


def test_hil_emulate_overwrites_only_its_own_files(command):
    Path("lab.yaml").write_text("base: comb-lab")
    assert command("emulate", "lab.yaml", "--write", "lab.yaml").status == 2
    assert Path("lab.yaml").read_text() == "base: comb-lab"


def test_an_emulators_speed_is_refused_beside_a_real_address():
    values = {"emulated.speed": "50", "instruments.amplifier.address": "COM3"}
    read_bench("comb-lab", values).write(Path("lab.yaml"))
    with pytest.raises(hil.InputError, match="amplifier's address is real"):
        hil.plan("elm-iris", bench="lab.yaml")


def test_spellings_of_one_address_share_a_lock():
    assert canonical("TCPIP0::LocalHost::5025::SOCKET") == canonical("socket://127.0.0.1:5025")
    assert canonical("ASRL3::INSTR") == canonical("com3") != canonical("COM4")
    assert canonical("ASRL/dev/ttyS9::INSTR") == canonical("/dev/../dev/ttyS9")
