"""Against an independent implementation that integrates the coupled line equations."""

import itertools
import json

import numpy as np
import pytest

import hil
from hil.job import Job


def run(scheme, power, length, **more):
    values = {"encoding.scheme": scheme, "comb.power": power, "bench.fiber.length": length}
    return hil.run("elm-iris", set=values | {"bench.noise": False} | more)


@pytest.mark.parametrize(
    ("case", "levels"),
    [
        (
            ("sym", "0.27 W", "1 km"),
            "-33.5891 -15.9193 -10.1472 -20.3305 21.9889 -20.3305 -10.1472 -15.9193 -33.5891",
        ),
        (
            ("asym", "0.27 W", "1 km"),
            "-30.4929 -15.1190 -11.6205 0.3429 21.9360 13.4609 -0.8424 -17.0586 -32.8306",
        ),
        (
            ("asym", "0.6 W", "4 km"),
            "11.6719 14.9429 18.1382 17.4361 17.2585 12.1208 17.6868 16.1976 13.4121",
        ),
    ],
)
def test_line_powers_of_the_first_iris_row(case, levels):
    power = hil.load(run(*case)).power.sel(sample=0)
    assert power.units == "W"
    assert 10 * np.log10(power.values / 1e-3) == pytest.approx(
        np.array(levels.split(), float), abs=1e-3
    )


@pytest.mark.parametrize(
    ("scheme", "power", "accuracies"),
    [
        ("sym", "0.046 W", [0.827, 0.851, 0.863, 0.892, 0.932, 0.938]),
        ("sym", "0.27 W", [0.827, 0.941, 0.955, 0.968, 0.951, 0.959]),
        ("asym", "0.27 W", [0.827, 0.962, 0.975, 0.960, 0.958, 0.965]),
        ("asym", "0.6 W", [0.827, 0.975, 0.969, 0.958, 0.897, 0.939]),
    ],
)
def test_iris_accuracy_against_length(scheme, power, accuracies):
    runs = [run(scheme, power, f"{km} km").metrics for km in (0, 0.5, 1, 2, 4, 5)]
    assert [metrics["accuracy"] for metrics in runs] == pytest.approx(accuracies, abs=0.012)
    assert [metrics["linear_twin_accuracy"] for metrics in runs] == pytest.approx(
        [0.827] * 6, abs=0.012
    )


@pytest.mark.parametrize(("bench", "least"), [("comb-ideal", 0.96), ("comb-lab", 0.95)])
def test_iris_over_ten_seeds(bench, least):
    scores = [hil.run("elm-iris", bench=bench, seed=seed).metrics["accuracy"] for seed in range(10)]
    assert np.mean(scores) >= least
    assert len(set(scores)) > 5


def test_breast_cancer_at_the_optimised_setting():
    result = hil.run("elm-cancer", set={"bench.noise": False, "readout.splits": 1000})
    assert result.metrics["no_optics_accuracy"] == pytest.approx(0.946, abs=0.004)
    ridge = {"readout.model": "ridge", "readout.feature": "db", "readout.standardize": False}
    assert 0.953 <= hil.analyze(result, set=ridge).metrics["accuracy"] <= 0.960


def test_the_signs_of_the_components_span_the_breast_cancer_reference():
    job = Job.load("elm-cancer", overrides={"bench.noise": False, "readout.splits": 1000})
    inputs = job.experiment.inputs
    centred = inputs["features"] - inputs["preprocessing.centre"]
    scores = []
    for signs in itertools.product([1, -1], repeat=4):
        values = centred @ inputs["preprocessing.projection"] * signs
        encoded = (values - values.min()) / np.ptp(values)
        flipped = Job(job.protocol_file, job.bench_file, inputs=inputs | {"encoded": encoded})
        scores.append(flipped.experiment.analyze(flipped.simulate()).metrics["accuracy"])
    assert min(scores) <= 0.949 <= np.median(scores)
    assert max(scores) == pytest.approx(0.960, abs=0.001)


def test_rows_are_measured_shuffled_and_loaded_in_file_order():
    shuffled = hil.load(run("asym", "0.27 W", "1 km"))
    in_order = hil.load(run("asym", "0.27 W", "1 km", **{"measurement.order": "file"}))
    assert (np.diff(in_order.time) > 0).all()
    assert abs(np.corrcoef(shuffled.time, shuffled["sample"])[0, 1]) < 0.25
    np.testing.assert_array_equal(shuffled.power, in_order.power)
    assert list(shuffled.label[::50]) == ["setosa", "versicolor", "virginica"]


def test_an_amplifier_launches_the_mean_power_of_the_rows():
    wide = {"readout.lines": 21}
    plain = hil.load(run("asym", "0.27 W", "0 km", **wide)).power.sum("line")
    amplifier = {"bench.instruments.amplifier": "{}", "bench.instruments.laser.power": "10 mW"}
    data = hil.load(run("asym", "0.27 W", "0 km", **wide, **amplifier))
    assert float(data.launch_power) == pytest.approx(float(plain.mean()), rel=1e-9)
    np.testing.assert_allclose(data.power.sum("line"), float(data.launch_power), rtol=1e-9)
    settings = [
        event["content"] for event in json.loads(data.events) if event["kind"] == "settings"
    ]
    assert settings[-1]["settings"]["amplifier.mode"]["set"] == "constant-power"


def test_a_run_records_where_it_came_from():
    data = hil.load(hil.run("elm-iris", bench="comb-lab", seed=7))
    assert (data.status, data.backend, data.seed, data.format_version) == ("finished", "sim", 7, 1)
    assert data.started <= data.ended
    assert json.loads(data.bench)["fiber"]["length"] == "1 km"
    assert json.loads(data.protocol)["comb"]["power"] == "0.27 W"
    assert json.loads(data.versions)["numpy"] == np.__version__
    assert json.loads(data.instruments)["laser"]["model"] == "simulated laser"


def test_noise_follows_the_seed_and_not_the_batching(monkeypatch, few_rows):
    def power(seed):
        return hil.load(hil.run("elm-iris", set=few_rows, seed=seed)).raw_power.values

    whole = power(1)
    monkeypatch.setattr("hil.orchestrator.COMMIT_INTERVAL", 0.0)
    np.testing.assert_array_equal(power(1), whole)
    assert (power(2) != whole).all()
