import json

import numpy as np
import pytest
from captures import INSTANT_LINKS, bench_job, captured, states_of
from hypothesis import given, settings
from hypothesis import strategies as st

import hil
from hil.errors import HilError, InputError, LightLostError, LimitError, OverRangeError
from hil.experiments.reservoir.capture import Capture
from hil.experiments.reservoir.capture_probes import phase_change
from hil.records import Memory
from hil.simulators.instruments import SimulatedDigitizer
from hil.simulators.reservoirs import DelayLoop

SECTIONS = np.random.default_rng(0).uniform(-2, 2, (3, 1200))
SERIES = SECTIONS[0]
IDEAL = ("reservoir-tanh", "reservoir-laser")
QUIET = {"noise": False, "instruments.digitizer.bits": "null", "instruments.generator.bits": "null"}
SHORT = {"instruments.generator.memory": 6000}
BRIEF = [
    f"--set={setting}"
    for setting in (
        "data.warmup=100",
        "data.train=1000",
        "data.test=500",
        "bench.instruments.generator.memory=10000",
    )
]


def rms(difference):
    return float(np.sqrt(np.mean(difference**2)))


@pytest.mark.parametrize("bench", IDEAL)
def test_each_section_starts_from_rest_and_sees_no_later_input(bench):
    states = states_of(bench, SECTIONS)
    assert states.shape == (3, 1200, 20)
    assert np.array_equal(states[2, :500], states_of(bench, SECTIONS[2, :500]))
    changed = states_of(bench, np.r_[SECTIONS[2, :499], 3.0])
    assert np.abs(changed[499] - states[2, 499]).max() > 0.01


@settings(max_examples=12)
@given(st.sampled_from(IDEAL), st.integers(1, 9), st.integers(700, 1100), st.booleans())
def test_blocks_give_the_states_of_one_shot(bench, nodes, steps_that_fit, keep):
    whole = states_of(bench, SECTIONS[:2], {"reservoir.nodes": nodes})
    values = {"reservoir.nodes": nodes, "instruments.digitizer.memory": steps_that_fit * nodes}
    if keep:
        capture, store = captured(bench, SECTIONS[:2], values, keep=lambda _, states, n: states + n)
        assert np.abs(capture.kept(store, "s") - whole - [[[0]], [[1]]]).max() < 1e-12
    else:
        capture, store = captured(bench, SECTIONS[:2], values)
        assert store.done("s") >= 4
        assert np.abs(capture.states(store, "s") - whole).max() < 1e-12


def test_blocks_give_the_states_of_one_shot_on_the_loop():
    values = QUIET | {"reservoir.clock_error": "0 %"}
    whole = states_of("reservoir-lab", SERIES, values)
    assert np.abs(states_of("reservoir-lab", SERIES, values | SHORT) - whole).max() < 1e-7


@pytest.mark.parametrize("bench", IDEAL)
@pytest.mark.parametrize("bits", [8, 12])
def test_all_nodes_share_one_range_that_the_signal_fills(bench, bits):
    capture, store = captured(bench, SECTIONS, {"instruments.digitizer.bits": bits})
    states, exact = capture.states(store, "s"), states_of(bench, SECTIONS)
    codes, (offset, step) = capture.codes(store, states), capture.scale(store)
    assert np.abs(states - exact).max() <= step * 2 ** (15 - bits) * (1 + 1e-9)
    assert 1.05 <= step * 2**16 / np.ptp(exact) < (1.1 if bits == 8 else 1.055)
    assert not (codes % 2 ** (16 - bits)).any()
    assert np.abs(offset + step * codes - states).max() < 1e-12


def test_a_noisy_digitizer_does_not_clip():
    noisy = {"bits": 12, "noise": "5 mV"}
    values = {f"instruments.digitizer.{key}": value for key, value in noisy.items()}
    error = states_of("reservoir-laser", SECTIONS, values) - states_of("reservoir-laser", SECTIONS)
    assert rms(error) == pytest.approx(5e-3, rel=0.02)


@settings(max_examples=12)
@given(st.floats(0, 70), st.floats(-1.5, 1.5), st.floats(-50, 50))
def test_the_trigger_delay_and_the_clocks_are_found_at_any_bias(delay, phase, ppm):
    values = {
        "instruments.digitizer.delay": f"{delay} us",
        "reservoir.clock_error": f"{ppm / 1e4} %",
    }
    series = np.resize(SERIES, 3000)
    capture, store = captured("reservoir-lab", series, values | {"reservoir.phase": phase})
    found = capture.variables(store)
    assert found["trigger_delay"].values == pytest.approx(delay * 1e-6, abs=5e-9)
    assert found["clock_error"].values == pytest.approx(ppm * 1e-6, abs=1.5e-6)
    # The map gives each slot's end, and the loop's points lie across the slot.
    ends = states_of("reservoir-laser", series, {"reservoir.phase": phase}).ravel()
    states = capture.states(store, "s").ravel() - 0.004
    assert rms(states[1:] - (ends[1:] + ends[:-1]) / 2) < 1.5e-3


def test_the_loop_leaks_no_later_input_into_a_row():
    values = QUIET | {"reservoir.nodes": 2}
    ordinary = states_of("reservoir-lab", np.zeros(100), values)
    kicked = states_of("reservoir-lab", np.eye(100)[50], values)
    change = np.abs(kicked - ordinary).max(axis=1)
    assert change[:50].max() < 0.01 * change[50]


def test_an_echo_taller_than_the_first_answer_is_not_taken_for_it():
    values = {"reservoir.feedback": 4, "reservoir.response": "20 ns", "reservoir.phase": 0}
    job = bench_job("reservoir-lab", values)
    capture = Capture(job, {})
    store = job.simulate(stages=[next(capture.stages(Memory()))])
    assert capture.variables(store)["trigger_delay"].values == pytest.approx(2.37e-6, abs=1e-8)


def test_a_delay_too_long_to_find_is_not_taken_for_a_short_one():
    with pytest.raises(LightLostError, match="does not answer within 75 us"):
        states_of("reservoir-lab", SERIES, {"instruments.digitizer.delay": "200 us"})


def test_drift_of_the_bias_and_the_light_is_taken_back():
    drifting = INSTANT_LINKS | {
        "reservoir.bias_drift": "1.2 V/min",
        "reservoir.fade": "60 %/min",
        "instruments.generator.settle": "1 s",
    }
    sections = np.tile(SERIES[:200], (4, 1))
    held = states_of("reservoir-lab", sections, drifting | {"reservoir.bias_tolerance": 0.06})
    free = states_of("reservoir-lab", sections, drifting | {"reservoir.bias_tolerance": 2})
    assert rms(held[-1] - held[0]) < 0.25 * rms(free[-1] - free[0])
    with pytest.raises(HilError, match="bias moves by more than"):
        states_of("reservoir-lab", sections, drifting)
    del drifting["reservoir.bias_drift"]
    faded = states_of("reservoir-lab", sections, drifting)
    assert faded[-1].mean() == pytest.approx(faded[0].mean(), rel=0.005)


def test_lost_light_ends_the_run_and_a_resume_completes_it(monkeypatch):
    whole, shots, store = states_of("reservoir-lab", SERIES, SHORT | {"noise": False}), [], Memory()
    with monkeypatch.context() as patch:
        patch.setattr(DelayLoop, "_light", lambda _, shot: shots.append(shot) or len(shots) < 6)
        with pytest.raises(LightLostError, match="the light is lost"):
            captured("reservoir-lab", SERIES, SHORT | {"noise": False}, store=store)
    assert len(shots) == 6
    assert store.done("s") <= 3
    resumed = states_of("reservoir-lab", SERIES, SHORT | {"noise": False}, store=store)
    assert np.array_equal(resumed, whole)


def test_a_clipped_trace_is_never_used(monkeypatch):
    shots, store = [], Memory()
    monkeypatch.setattr(DelayLoop, "_light", lambda _, shot: shots.append(1) or len(shots) // 3 + 1)
    with pytest.raises(OverRangeError, match=r"clipped.*reservoir\.gain"):
        captured("reservoir-lab", SERIES, store=store)
    assert (store.done("probe 0"), store.done("s")) == (1, 0)


@pytest.mark.parametrize(
    ("bench", "values", "error", "message"),
    [
        ("comb-ideal", {}, InputError, "this needs a reservoir"),
        ("reservoir-lab", {"instruments.laser.power": "null"}, InputError, "state the power"),
        ("reservoir-lab", {"reservoir.input_gain": 10}, LimitError, "limit of 5 V"),
        ("reservoir-tanh", {"instruments.generator.memory": 100}, InputError, "overlaps by"),
        (
            "reservoir-tanh",
            {"instruments.generator.memory": 1000, "reservoir.spectral_radius": 1.2},
            InputError,
            "state the bench's reservoir.washout",
        ),
    ],
)
def test_what_cannot_be_captured_is_explained(bench, values, error, message):
    with pytest.raises(error, match=message):
        states_of(bench, SERIES, values)


@given(st.floats(-1.5, 1.5), st.floats(-10, 10), st.integers(-3, 3))
def test_a_change_of_phase_is_the_shortest_one(change, since, turns):
    assert phase_change(since + change + turns * np.pi, since) == pytest.approx(change, abs=1e-12)


def test_the_real_drivers_give_the_simulated_states():
    series, values = SERIES[:300], {"noise": False, "instruments.digitizer.bits": 12}
    simulated = states_of("reservoir-lab", series, values)
    emulated = states_of("reservoir-lab", series, values, backend="emulated")
    assert rms(emulated - simulated) < 0.003 * simulated.std()


def test_the_lab_bench_plans_and_resumes(command, monkeypatch):
    options = ["reservoir-lorenz", "--bench", "reservoir-lab", "--json", *BRIEF]
    assert json.loads(command("plan", *options).out)["problems"] == []
    whole = json.loads(command("run", *options).out)
    measure, calls = SimulatedDigitizer.measure, []

    def breaks_down(digitizer):
        calls.append(1)
        if len(calls) == 5:
            raise OverRangeError("digitizer: on fire")
        return measure(digitizer)

    monkeypatch.setattr(SimulatedDigitizer, "measure", breaks_down)
    assert command("run", *options, "--out", "cut").status == 1
    assert 0.1 < np.isnan(hil.load("cut").state).mean() < 0.9
    resumed = json.loads(command("resume", "cut", "--json").out)
    assert resumed["metrics"]["test_error"] == pytest.approx(whole["metrics"]["test_error"], 0.01)


def test_a_loop_far_dimmer_than_stated_is_not_used(monkeypatch):
    monkeypatch.setattr(DelayLoop, "_light", lambda _, shot: 0.08)
    with pytest.raises(LightLostError, match=r"under half of the 0\.5 V"):
        captured("reservoir-lab", SERIES)


def test_the_states_follow_the_lasers_power():
    values = {"noise": False, "reservoir.feedback": 0, "reservoir.dark": "0 V"}
    bright, dim = (
        states_of("reservoir-lab", SERIES, values | {"instruments.laser.power": power})
        for power in ("10 mW", "3 mW")
    )
    assert dim.mean() / bright.mean() == pytest.approx(0.3, rel=0.02)
