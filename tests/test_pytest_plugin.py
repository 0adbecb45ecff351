import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from live_bench import LiveBench

DOCS = Path(__file__).parents[1] / "docs"
EXAMPLE = DOCS / "examples" / "test_my_bench.py"


@pytest.fixture
def run_pytest(capsys, monkeypatch):
    """Run pytest on the scratch folder. Returns its exit status and all it printed."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    shutil.copy(EXAMPLE, "test_lab.py")

    def run(*options):
        before = set(sys.modules)
        fixed = ("-p", "hil.pytest_plugin", "-p", "no:cacheprovider", "--import-mode=importlib")
        status = pytest.main([*fixed, "-q", "-rs", "--capture=sys", *map(str, options)])
        for name in set(sys.modules) - before:
            if name.startswith("test_"):
                del sys.modules[name]
        return status, "".join(capsys.readouterr())

    return run


def test_one_test_runs_on_sim_emulators_and_a_transcript(run_pytest):
    assert EXAMPLE.read_text() in (DOCS / "regression-tests.md").read_text()
    options = ("--hil-bench=comb-lab", "--hil-transcripts=wire")
    for backend in ("sim", "emulated", "replay"):
        status, text = run_pytest(*options, f"--hil-backend={backend}")
        assert (status, "2 passed" in text) == (0, True), text
    assert len(list(Path("wire/test_lab").glob("test_*.jsonl"))) == 2
    status, text = run_pytest(
        *options, "--hil-backend=replay", "--hil-set=instruments.detector.averaging=30 ms"
    )
    assert status == 1
    assert "the replay differs on the detector's link" in text


def test_hardware_is_safe_after_a_test_that_fails(run_pytest, tmp_path):
    Path("test_lab.py").write_text(EXAMPLE.read_text().replace("approx(2,", "approx(3,"))
    with LiveBench(tmp_path, speed=100) as live:
        status, text = run_pytest("--hil-bench=live.yaml", "--hil-backend=hardware", "-k", "twice")
        assert (status, live.lit(), len(live.triggers)) == (1, set(), 2)
    assert "1 failed, 1 deselected" in text
    assert "ERROR" not in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "needs a bench: pass --hil-bench"),
        (("--hil-backend=sim",), "need --hil-bench"),
        (("--hil-bench=comb-lab", "--hil-set=noise"), "KEY=VALUE"),
        (("--hil-bench=comb-lab", "--hil-backend=replay"), "needs --hil-transcripts"),
        (("--hil-bench=comb-lab", "--hil-backend=hardware"), "laser: no address"),
        (("--hil-bench=comb-lb",), "did you mean 'comb-lab'"),
    ],
)
def test_missing_and_bad_options_are_explained(options, message, run_pytest):
    status, text = run_pytest(*options)
    assert message in text
    assert bool(status) == bool(options)


def test_an_unrelated_suite_keeps_its_own_fixture_and_loads_nothing():
    Path("test_other.py").write_text(
        "import sys, pytest\n"
        "@pytest.fixture\n"
        "def bench(): return 'ours'\n"
        "def test_it(bench):\n"
        "    assert bench == 'ours'\n"
        "    loaded = {name for name in sys.modules if name.split('.')[0] in ('hil', 'pydantic')}\n"
        "    assert loaded == {'hil', 'hil.pytest_plugin'}\n"
    )
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "1 passed in" in done.stdout, done.stdout
