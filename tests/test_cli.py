import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import hil


def test_json_is_one_object_alone_on_standard_output(command):
    status, out, _ = command("run", "elm-iris", "--json", "--out", "my run")
    result = json.loads(out)
    assert status == 0
    assert result.keys() == {"run", "backend", "status", "metrics"}
    assert (result["backend"], result["status"]) == ("sim", "finished")
    assert Path(result["run"]) == Path("my run").resolve()


def test_the_summary_names_the_backend_and_both_controls(command):
    out = command("run", "elm-iris").out
    assert all(text in out for text in ("sim back-end", "γ = 0", "no optics", "used all rows"))
    listing = command("list").out
    assert all(text in listing for text in ("elm-cancer", "comb-lab", "finished  accuracy 0.9"))


def test_a_run_is_never_overwritten(command):
    first = hil.run("elm-iris", out="run")
    before = Path("run/run.sqlite").read_bytes()
    status, _, err = command("run", "elm-cancer", "--out", "run")
    assert (status, "never overwritten" in err) == (2, True)
    assert Path(first, "run.sqlite").read_bytes() == before
    assert hil.run("elm-iris").run != hil.run("elm-iris").run


def test_analyze_scores_again_without_the_data_file_and_changes_nothing(command, few_rows):
    result = hil.run("elm-iris", set=few_rows)
    Path(few_rows["data.source"]).unlink()
    before = Path(result, "run.sqlite").read_bytes()
    assert hil.analyze(result).metrics == result.metrics
    options = ("--set", "readout.model=logistic", "--set", "readout.feature=db", "--json")
    assert json.loads(command("analyze", result.run, *options).out)["metrics"] != result.metrics
    assert Path(result, "run.sqlite").read_bytes() == before
    status, _, err = command("analyze", result.run, "--set", "comb.depth=2")
    assert (status, "only a new run" in err) == (2, True)


def test_a_bench_with_addresses_has_no_default_backend(command):
    address = "bench.instruments.laser.address=TCPIP::laser.invalid::5000::SOCKET"
    status, _, err = command("run", "elm-iris", "--bench", "comb-lab", "--set", address)
    assert (status, "--backend hardware" in err) == (2, True)


def test_a_failed_run_is_stored_as_failed(command):
    options = ("--bench", "comb-lab", "--set", "bench.attenuator.loss=0 dB", "--json")
    status, out, err = command("run", "elm-iris", *options)
    assert (status, "over its range" in err) == (1, True)
    assert hil.load(json.loads(out)["run"]).status == "failed"


def test_output_survives_a_console_that_has_no_greek():
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    arguments = [sys.executable, "-m", "hil", "run", "elm-iris"]
    assert b"no optics" in subprocess.check_output(arguments, env=environment)


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import hil.cli", ["numpy", "pydantic"]),
        ("import hil; hil.run('elm-iris')", ["sklearn", "pandas", "xarray", "matplotlib"]),
    ],
)
def test_heavy_libraries_load_only_where_needed(code, absent):
    script = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert set(absent).isdisjoint(loaded)


def test_a_stored_run_holds_no_password(few_rows):
    laser = {"driver": "keysight-laser", "options.password": "7391"}
    values = few_rows | {f"bench.instruments.laser.{key}": value for key, value in laser.items()}
    result = hil.run("elm-iris", bench="comb-lab", backend="emulated", set=values)
    stored = json.dumps(hil.load(result).attrs) + Path(result, "transcript.jsonl").read_text()
    assert not any(form in stored for form in ('"7391', ",7391"))
