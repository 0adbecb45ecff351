import json
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from live_bench import HIL, wait_for

import hil
from hil import runs
from hil.job import Job
from hil.store import Store
from hil.sweeps.farm import Workers

NOISY = {"sweep": "{comb.power: [0.1 W, 200 mW], repeat: 3, bench.fiber.length: [1 km, 0.5 km]}"}


def axis(written):
    job = Job.load("elm-iris", overrides={"sweep": f"{{bench.fiber.length: {written}}}"})
    return job.experiment.grid.axes[0].coordinate()


@given(st.integers(0, 50), st.integers(1, 40), st.integers(1, 9))
def test_a_range_by_step_includes_both_ends(start, steps, tenths):
    stop = (start * 10 + steps * tenths) * 100
    values, unit = axis(f"{{from: {start} km, to: {stop} m, step: 0.{tenths} km}}")
    assert unit == "km"
    np.testing.assert_allclose(values, start + np.arange(steps + 1) * tenths / 10, rtol=1e-11)


def test_a_logarithmic_range():
    assert axis("{from: 10 m, to: 1 km, points: 3, spacing: log}")[0].tolist() == [10, 100, 1000]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("comb.powr: [1 W]", "did you mean 'power'?"),
        ("comb.power: [0.1 W, 0.2]", "needs a unit"),
        ("comb.power: [0.1 W, 100 mW]", "comes twice"),
        ("comb.power: 0.1 W", "give a list"),
        ("comb.power: {from: 0.1 W, to: 1 W}", "how many points"),
        ("comb.power: [0.1 W, 2 W]", "at most 500 mW"),
        ("bench.fiber.length: {from: 1 km, to: 2 s, points: 3}", "wrong kind of unit"),
        ("seed: {from: 0, to: 1e9}", "under 100,000"),
        ("bench.fiber.gamma: [0 /(W km), 1 /(W km)]", "use --backend sim"),
        ("bench.fiber.length: [1 km, 2 km]", "spool: {driver: manual}"),
    ],
)
def test_a_bad_axis_is_refused_by_its_line(command, line, cause):
    Path("mine.yaml").write_text(f"experiment: elm\ndata: {{source: iris}}\nsweep:\n  {line}")
    status, _, err = command("run", "mine.yaml", "--bench", "comb-lab", "--backend", "emulated")
    assert (status, "mine.yaml, line 4" in err, Path("runs").exists()) == (2, True, False), err
    assert cause in err


def test_elm_power_has_the_reference_accuracies_and_the_dip():
    data = hil.load(hil.run("elm-power", workers=1))
    assert data.accuracy.sizes == {"comb_power": 4, "encoding_scheme": 2, "fiber_length": 50}
    assert (data.comb_power.units, data.fiber_length.units, data.power.units) == ("W", "km", "W")
    curve = data.accuracy.sel(comb_power=0.6, encoding_scheme="asym")
    expected = [0.975, 0.969, 0.958, 0.897, 0.939]
    assert curve.sel(fiber_length=[0.5, 1, 2, 4, 5]).values == pytest.approx(expected, abs=0.012)
    assert 3.5 <= curve.idxmin() <= 4.5


def test_a_point_equals_a_run_of_its_own(few_rows):
    quiet = few_rows | {"bench.noise": False}
    axes = (
        "{readout.feature: [amplitude, db], seed: [3, 4], bench.fiber.length: [2 km, 0 km, 1 km]}"
    )
    sweep = hil.run("elm-iris", bench="comb-lab", set=quiet | {"sweep": axes})
    values = {"readout.feature": "db", "bench.fiber.length": "1 km"}
    alone = hil.run("elm-iris", bench="comb-lab", set=quiet | values, seed=4)
    point = hil.load(sweep).sel(readout_feature="db", seed=4, fiber_length=1)
    assert {name: float(point[name]) for name in alone.metrics} == pytest.approx(alone.metrics)
    fields = [np.sqrt(data.power.values) for data in (point, hil.load(alone))]
    np.testing.assert_allclose(*fields, atol=2e-7 * fields[0].max())
    np.testing.assert_array_equal(hil.load(sweep, point=int(point.point)).power, point.power)
    with Store.open(sweep.run) as store:
        assert len(store.stage_names()) == 2 * 2 * 3  # dark and rows, but not for each feature


def test_an_option_pins_or_replaces_an_axis():
    values = {"comb.power": "0.1 W", "sweep.bench.fiber.length": "[1 km, 2 km]"}
    assert Job.load("elm-power", overrides=values).experiment.grid.shape == (2, 2)


def test_repeats_differ_but_workers_and_a_resume_change_nothing(few_rows, monkeypatch):
    values = few_rows | NOISY
    alone = hil.load(hil.run("elm-iris", set=values, workers=1))
    assert (alone.power.std("repeat") > 0).all()
    monkeypatch.setattr("hil.sweeps.farm.COMMIT_INTERVAL", 0.0)

    def stop_halfway(stage, done, readings):
        if done == 4:
            signal.raise_signal(signal.SIGTERM)

    job, audience = Job.load("elm-iris", overrides=values), runs.Audience(progress=stop_halfway)
    cut = runs.start(job, job.backend("sim"), None, audience, workers=Workers(1))
    assert (cut.status, int(hil.load(cut).accuracy.count())) == ("interrupted", 4)
    assert hil.load(hil.resume(cut, workers=2)).equals(alone)


def test_other_processes_take_part_without_running_the_script_again(few_rows):
    script = f"""
import hil, hil.sweeps.farm as farm
print("started")
lanes, pool = farm._lanes, farm._pool
farm._lanes = lambda workers, stack, notify: [pool(2, stack)]
hil.run("elm-iris", set={few_rows | NOISY}, out="pooled")
"""
    Path("script.py").write_text(script)
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "started\n"
    assert hil.load("pooled").equals(hil.load(hil.run("elm-iris", set=few_rows | NOISY, workers=1)))


def test_analyze_scores_every_point_again(few_rows):
    sweep = hil.run("elm-iris", set=few_rows | NOISY)
    ridge = {"readout.model": "ridge", "readout.alpha": 50}
    again = hil.analyze(sweep, set=ridge).metrics
    assert again["no_optics_accuracy"] != sweep.metrics["no_optics_accuracy"]
    assert (
        again["accuracy"] == hil.run("elm-iris", set=few_rows | NOISY | ridge).metrics["accuracy"]
    )


def test_instrument_settings_and_a_spool_can_be_swept_through_the_drivers(few_rows):
    axes = "{comb.depth: [1, 1.5], bench.fiber.length: [0.5 km, 1 km]}"
    values = few_rows | {
        "sweep": axes,
        "bench.noise": False,
        "bench.instruments.spool.driver": "manual",
    }
    real, dry = (
        hil.load(hil.run("elm-iris", bench="comb-lab-4port", backend=backend, set=values))
        for backend in ("emulated", "sim")
    )
    np.testing.assert_allclose(real.power, dry.power, rtol=5e-3)
    stages = [event["content"] for event in json.loads(real.events) if event["kind"] == "settings"]
    states = [
        [stage["settings"][key]["set"] for key in ("spool.length", "laser.emission")]
        for stage in stages
    ]
    assert states == [[500, False], [500, True]] * 2 + [[1000, False], [1000, True]] * 2
    single = hil.plan("elm-iris", bench="comb-lab-4port", set=few_rows).duration_s
    assert hil.plan("elm-iris", bench="comb-lab-4port", set=values).duration_s > 3.5 * single


def test_a_dask_cluster_finishes_a_sweep_although_a_worker_is_killed(tmp_path, few_rows):
    dask = [sys.executable, "-m", "dask"]
    values = few_rows | {"sweep": "{comb.depth: {from: 0.5, to: 2, points: 150}}"}
    with ExitStack() as stack:

        def start(*arguments, **options):
            process = subprocess.Popen(arguments, stderr=subprocess.DEVNULL, **options)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        start(*dask, "scheduler", *local, "--port", "0", "--scheduler-file", "at.json")
        wait_for(lambda: Path("at.json").exists() and Path("at.json").read_text().endswith("}"))
        address = json.loads(Path("at.json").read_text())["address"]
        Path("elsewhere").mkdir()
        worker = (*dask, "worker", address, *local, "--nthreads", "1", "--no-nanny")
        workers = [start(*worker, cwd="elsewhere") for _ in range(2)]
        options = [f"--set={key}={value}" for key, value in values.items()]
        run = start(*HIL, "run", "elm-iris", *options, "--scheduler", address, "--out", "run")

        def stages_stored():
            try:
                with Store.open(Path("run")) as store:
                    return len(store.stage_names())
            except hil.HilError:
                return 0

        wait_for(lambda: stages_stored() > 40, patience=90)
        workers[0].kill()
        assert stages_stored() < 300
        assert run.wait(120) == 0
    assert hil.load("run").equals(hil.load(hil.run("elm-iris", set=values, workers=1)))
