import numpy as np

import hil
from hil.drift import relative_gain
from hil.readings import Readings

LINEAR = {"bench.fiber.gamma": "0 /(W km)", "bench.instruments.laser.snr": None}


def drifting(order, correct, seed=0):
    duration = hil.plan("elm-iris").duration_s
    ramp = {"bench.instruments.detector.drift": f"{2 / duration} %/s"}
    choices = {"measurement.order": order, "measurement.correct_drift": correct}
    return hil.run("elm-iris", set=LINEAR | ramp | choices, seed=seed)


def test_drift_leaks_labels_only_in_file_order():
    def mean(results):
        return np.mean([result.metrics["accuracy"] for result in results])

    steady = mean(hil.run("elm-iris", set=LINEAR, seed=seed) for seed in range(3))
    assert mean(drifting("file", False, seed) for seed in range(3)) - steady > 0.03
    assert mean(drifting("shuffled", False, seed) for seed in range(3)) - steady < 0.01


def test_corrected_readings_match_drift_free_ones_and_raw_ones_are_kept():
    steady = hil.load(hil.run("elm-iris", set=LINEAR)).power.values
    data, lit = hil.load(drifting("shuffled", True)), steady > 0
    assert np.sqrt(np.mean((data.power.values[lit] / steady[lit] - 1) ** 2)) < 1e-3
    assert 1.019 < (data.raw_power.values[lit] / steady[lit]).max() < 1.02


def test_gain_is_not_interpolated_across_a_resume():
    def readings(values, times, stretches):
        columns = (np.reshape(values, (-1, 1, 1)), np.reshape(times, (-1, 1)))
        return Readings(*columns, None, None, np.array(stretches))

    references = readings([2.0, 2.2, 1.6, 1.8], [0.0, 10, 20, 30], [1, 1, 2, 2])
    blocks = readings([0, 0, 0], [5.0, 19, 25], [1, 1, 2])
    np.testing.assert_allclose(relative_gain(blocks, references).ravel(), [1.05, 1.1, 0.85])
