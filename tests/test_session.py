import runpy
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from live_bench import LiveBench, wait_for

import hil
from hil.errors import LimitError
from hil.guard.leash import HANG
from hil.guard.locks import BusyError
from hil.profile import PASS_ALL

DOCS = Path(__file__).parents[1] / "docs"
LIGHT = {
    "encoder.profile": PASS_ALL,
    "selector.profile": PASS_ALL,
    "laser.wavelength": "1554.6 nm",
    "laser.power": "12 dBm",
    "laser.emission": True,
    "amplifier.power": 0.05,
    "amplifier.enabled": True,
}
BOTH = {"laser", "amplifier"}


@pytest.fixture
def live(tmp_path):
    with LiveBench(tmp_path, speed=100) as bench:
        yield bench


def test_the_documented_example_runs(capsys):
    example = DOCS / "examples" / "by_hand.py"
    assert example.read_text() in (DOCS / "python.md").read_text()
    runpy.run_path(str(example))
    lower, carrier, upper = (float(x.split()[2]) for x in capsys.readouterr().out.splitlines()[1:])
    assert lower == pytest.approx(upper, abs=0.2)
    assert -10 < lower < carrier < 0


def test_settings_take_units_and_are_waited_for():
    with hil.open("comb-lab", set={"noise": False}) as bench:
        bench.set(LIGHT)
        bench.modulator.set(depth="1.5 rad", frequency=15_000_000_000)
        assert (bench.modulator.get("depth"), bench.get("modulator.frequency")) == (1.5, 15e9)
        assert bench.detector.read() == pytest.approx([0.05 * 10**-2.02], rel=0.01)
        bench.off()
        assert bench.detector.read() == pytest.approx([2e-9])
        assert "laser" in dir(bench)
    with pytest.raises(hil.HilError, match="closed"):
        bench.laser.get("power")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"laser.power": "20 dBm"}, "is over"),
        ({"laser.power": "10"}, "laser.power: '10' needs a unit"),
        ({"laser.power": None}, "must be a number"),
        ({"laser.powr": 0.01}, "did you mean 'power'"),
        ({"oven.power": 1}, "no oven"),
        ({"laser": 1}, "like 'laser.power'"),
        ({"laser.emission": "off"}, "must be a bool"),
        ({"laser.emission": True}, "set the laser's power before"),
        ({"amplifier.power": 0.1, "amplifier.enabled": True}, "while the laser is off"),
    ],
)
def test_a_refused_setting_changes_nothing_and_leaves_the_bench_open(settings, message):
    with hil.open("comb-lab") as bench:
        before = bench.laser.get("wavelength")
        with pytest.raises(hil.InputError, match=message):
            bench.set({"laser.wavelength": "1530 nm"} | settings)
        assert bench.laser.get("wavelength") == before


def test_real_light_needs_ratings_and_must_keep_within_them(live):
    unrated = {"instruments.detector.limits.input_power": None}
    with hil.open(live.file, "hardware", unrated) as bench:
        with pytest.raises(LimitError, match="detector: no rating"):
            bench.set(LIGHT)
        assert live.lit() == set()
    with hil.open(live.file, "hardware", {"attenuator.loss": "5 dB"}) as bench:
        bench.set(LIGHT)
        with pytest.raises(LimitError, match=r"selector .* in one line, over its rating"):
            bench.amplifier.set(power="200 mW")
        assert bench.amplifier.get("power") == pytest.approx(0.05)
        assert live.lit() == BOTH
    assert live.lit() == set()


def test_an_idle_session_stays_alive_locked_and_watched_and_replays(live):
    def use(backend, think, **traffic):
        with hil.open(live.file, backend, **traffic) as bench:
            bench.set(LIGHT)
            think()
            return bench.detector.read()

    def think():
        start = time.monotonic()
        with pytest.raises(BusyError):
            hil.open(live.file, "hardware")
        time.sleep(max(start + HANG + 0.5 - time.monotonic(), 0))
        assert live.lit() == BOTH

    reading = use("hardware", think, record="wire.jsonl")
    assert Path("wire.jsonl").read_text().count('"due": "audit"') > 1
    assert use("replay", lambda: None, transcript="wire.jsonl") == reading


def test_a_lost_seed_makes_the_bench_safe_and_is_raised_at_the_next_call(live):
    bench = hil.open(live.file, "hardware")
    bench.set(LIGHT)
    with live.rack.lock:
        live.rack.twins["encoder"].set("profile", hil.Profile())
    wait_for(lambda: not live.lit())
    with pytest.raises(hil.HilError, match="amplifier's input"):
        bench.detector.read()
    assert bench.closed


def test_hil_off_ends_a_session(live):
    with hil.open(live.file, "hardware") as bench:
        bench.set(LIGHT)
        assert set(hil.off(live.file)) > BOTH
        assert live.lit() == set()
        with pytest.raises(hil.HilError, match="stopped by `hil off`"):
            bench.laser.get("power")


@pytest.mark.parametrize("in_a_call", [True, False])
def test_ctrl_c_makes_the_bench_safe(in_a_call, live):
    handler = signal.getsignal(signal.SIGINT)
    with hil.open(live.file, "hardware") as bench:
        bench.set(LIGHT)
        main = threading.main_thread().ident
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, signal.pthread_kill, [main, signal.SIGINT]).start()
            bench.wait("10 h") if in_a_call else time.sleep(30)
        assert bench.closed or not in_a_call
        wait_for(lambda: not live.lit())
    assert signal.getsignal(signal.SIGINT) is handler


def test_an_interrupted_notebook_cell_closes_the_session(monkeypatch):
    hooks = {}
    events = SimpleNamespace(register=hooks.setdefault, unregister=hooks.pop)
    shell = SimpleNamespace(get_ipython=lambda: SimpleNamespace(events=events))
    monkeypatch.setitem(sys.modules, "IPython", shell)
    with hil.open("comb-lab") as bench:
        hooks["post_run_cell"](SimpleNamespace(error_in_exec=ZeroDivisionError()))
        bench.set(LIGHT)
        hooks["post_run_cell"](SimpleNamespace(error_in_exec=KeyboardInterrupt()))
        wait_for(lambda: bench.closed)
    assert hooks == {}


def test_a_script_that_forgets_to_close_switches_off_as_it_exits(live):
    script = (
        f"import hil; bench = hil.open({str(live.file)!r}, 'hardware', record='wire.jsonl');"
        "bench.modulator.set(frequency='15 GHz', depth=1, output=True)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
    assert live.rack.twins["modulator"].set_points["output"] is False
    assert '"end": "finished"' in Path("wire.jsonl").read_text()  # so not by the watchdog


def test_a_part_set_by_hand_is_not_asked_for_in_a_replay(capsys):
    values = {"instruments.laser.driver": "manual"}
    readings = []
    for backend, traffic in (("emulated", "record"), ("replay", "transcript")):
        with hil.open("comb-lab", backend, values, **{traffic: "wire.jsonl"}) as bench:
            bench.set(LIGHT)
            readings.append(bench.detector.read()[0])
    assert readings[0] == readings[1] > 1e-4
    assert capsys.readouterr().err == ""
