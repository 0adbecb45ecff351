"""Whole runs of the shipped reservoir protocols."""

import numpy as np
import pytest

import hil
from hil.errors import InputError, InstrumentError, NotMeasuredError
from hil.job import Job
from hil.records import Memory
from hil.simulators.instruments import SimulatedFirBank

SMALL = {"bench.reservoir.nodes": 4, "data.warmup": 120, "data.train": 600, "data.test": 300}
FEW = {"data.systems": "BDS", "data.references": 4, "data.tests": 3, "data.warmup": 100}
FEW |= {"data.fitted": 300, "bench.reservoir.nodes": 3}
TWELVE_BITS = {"bench.instruments.digitizer.bits": 12, "bench.instruments.fir.fixed_point": True}


def simulated(protocol, kind, settings, seed=0):
    job = Job.load(protocol, f"reservoir-{kind}", settings, seed)
    records = job.simulate()
    return lambda changes={}: job.with_values(changes).experiment.analyze(records).metrics


def median(runs, name):
    return np.median([metrics[name] for metrics in runs])


def fail_at_pass(monkeypatch, number):
    passes, measure = [], SimulatedFirBank.measure

    def counted(bank):
        passes.append(bank)
        if len(passes) == number:
            raise InstrumentError("fir: unplugged")
        return measure(bank)

    monkeypatch.setattr(SimulatedFirBank, "measure", counted)


@pytest.mark.parametrize(
    ("kind", "bare", "filtered", "rank", "capacity"),
    [("tanh", (0.28, 0.52), (0.10, 0.27), 18, 5.01), ("laser", (0.2, 0.37), (0.1, 0.16), 16, 3.74)],
)
def test_four_nodes_match_an_independent_implementation(kind, bare, filtered, rank, capacity):
    settings = {"bench.reservoir.nodes": 4, "capacity.measure": True, "capacity.delays": 30}
    runs = [simulated("reservoir-lorenz", kind, settings, seed)() for seed in range(10)]
    assert bare[0] < median(runs, "no_filters_test_error") < bare[1]
    assert filtered[0] < median(runs, "test_error") < filtered[1]
    assert median(runs, "rank") == pytest.approx(rank, rel=0.15)
    assert median(runs, "capacity") == pytest.approx(capacity, abs=0.4)
    assert median(runs, "delay_line_capacity") == pytest.approx(19, abs=0.01)  # lags 1 to 19
    assert median(runs, "delay_line_test_error") > 0.98  # z is even in x


@pytest.mark.parametrize("kind", ["tanh", "laser"])
def test_the_greedy_bank_has_a_fifth_of_bessels_error_at_12_bits(kind):
    metrics = simulated("reservoir-lorenz", kind, TWELVE_BITS | {"filters.bank": "greedy"})
    assert metrics()["test_error"] < metrics({"filters.bank": "bessel"})["test_error"] / 5


def test_prediction_looks_13_steps_ahead():
    data = hil.load(hil.run("reservoir-predict", set=SMALL))
    ahead, now = data.input.values[13:720], data.target.values[:707]
    assert np.corrcoef(ahead, now)[0, 1] == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("settings", [{}, TWELVE_BITS])
def test_the_stored_bank_and_weights_give_the_predictions_and_the_score(settings):
    settings = settings | SMALL | {"data.train": 17_000, "filters.bank": "greedy"}
    result = hil.run("reservoir-narma", set=settings)
    data, fit = hil.load(result), 0.0
    terms = (data[f"term_{name}"].values for name in ("column", "node", "lag", "tap"))
    for column, node, lag, tap in zip(*terms, strict=True):
        fit += data.weight.values[column] * tap * np.roll(data.state.values[:, node], lag)
    used, test = data.part.values > 0, data.part.values == 2
    assert data.prediction.values[used] == pytest.approx(fit[used] + data.offset.item(), abs=2e-3)
    error = (data.prediction - data.target)[test].std() / data.target[test].std()
    assert result.metrics["test_error"] == pytest.approx(error.item())
    assert result.details["filtered_by"] == "fir"


def test_the_score_rests_on_the_benchs_own_sums(monkeypatch):
    monkeypatch.setattr(
        SimulatedFirBank,
        "measure",
        lambda bank: np.ones((len(bank.set_points["samples"].array), 20)),
    )
    assert simulated("reservoir-lorenz", "tanh", SMALL)()["test_error"] == pytest.approx(
        1, abs=1e-3
    )


def test_another_bank_is_analysed_as_a_new_run_would_measure_it():
    first, stride = hil.run("reservoir-lorenz", set=SMALL | TWELVE_BITS), {"filters.bank": "stride"}
    again = hil.analyze(first, set=stride)
    fresh = hil.run("reservoir-lorenz", set=SMALL | TWELVE_BITS | stride)
    assert again.metrics == fresh.metrics != first.metrics == hil.analyze(first).metrics
    assert (again.details["filtered_by"], fresh.details["filtered_by"]) == ("host", "fir")


def test_no_filters_is_its_own_control_and_needs_no_fir_bank():
    settings = SMALL | {"filters.count": 0, "bench.instruments.fir": "null"}
    metrics = hil.run("reservoir-memory", set=settings).metrics
    assert metrics["capacity"] == pytest.approx(metrics["no_filters_capacity"])


@pytest.mark.parametrize(("protocol", "settings"), [("lorenz", SMALL), ("sprott", FEW)])
def test_a_cut_run_loads_and_resumes_to_the_same_result(monkeypatch, protocol, settings):
    whole = hil.run(f"reservoir-{protocol}", set=settings)
    fail_at_pass(monkeypatch, 2)
    with pytest.raises(InstrumentError):
        hil.run(f"reservoir-{protocol}", set=settings, out="cut")
    data = hil.load("cut")
    if protocol == "sprott":
        assert data.signature.notnull().all(["system", "column"]).sum() == 1
        with pytest.raises(NotMeasuredError):
            hil.analyze("cut")
    else:
        assert data.state.notnull().all()
    assert hil.resume("cut").metrics == whole.metrics


def test_a_run_cut_before_any_state_loads_as_blank():
    experiment = Job.load("reservoir-lorenz", None, SMALL).experiment
    variables = experiment.variables(Memory())
    assert np.isnan(variables["state"].values).all() and "prediction" not in variables


def test_sprott_with_four_nodes_matches_an_independent_implementation():
    settings = {"bench.reservoir.nodes": 4, "data.references": 20, "data.tests": 40}
    result = hil.run("reservoir-sprott", set=settings)
    metrics, counts = result.metrics, hil.load(result).confusion
    runs = [metrics, *(simulated("reservoir-sprott", "tanh", settings, n)() for n in range(1, 5))]
    bare = median(runs, "no_filters_error_rate_euclidean")
    assert median(runs, "error_rate_euclidean") < 0.063 and 0.065 < bare < 0.23
    assert median(runs, "no_filters_error_rate") < bare / 2
    assert counts.shape == (19, 19) and (counts.sum("predicted") == 40).all()
    assert 1 - np.trace(counts) / 760 == pytest.approx(metrics["error_rate"])
    plain = hil.analyze(result, set={"classifier.distance": "euclidean"}).metrics
    assert plain["error_rate"] == metrics["error_rate_euclidean"]


def test_a_sweep_and_the_runs_draw_their_figures():
    sweep = {"sweep.bench.reservoir.nodes": "[2, 3]", "seed": 1, "capacity.delays": 5}
    lengths = {key: value for key, value in SMALL.items() if key.startswith("data")}
    runs = {
        "nodes": (lengths | sweep, {"nodes"}),
        "narma": (SMALL, {"controls", "prediction", "states", "bank"}),
        "memory": (SMALL, {"controls", "memory", "states"}),
        "sprott": (FEW, {"controls", "confusion"}),
    }
    for protocol, (settings, expected) in runs.items():
        data = hil.load(hil.run(f"reservoir-{protocol}", set=settings, workers=1))
        experiment = Job.load("reservoir-sprott" if protocol == "sprott" else "reservoir-lorenz")
        if protocol == "nodes":
            axes = ["reservoir_nodes", "filters_count"]
            (plot,) = plots = list(experiment.experiment.sweep_plots(data, axes))
            assert len(plot.figure.axes) == 3 and len(plot.figure.axes[0].lines) == 6
            assert plot.data["capacity"].tolist() == data.capacity.values.ravel().tolist()
        else:
            plots = list(experiment.experiment.plots(data))
        assert {plot.name for plot in plots} == expected


def test_the_plan_of_the_lab_bench_holds_and_names_a_bank_that_is_too_large():
    lengths = {"data.warmup": 120, "data.train": 600, "data.test": 100}
    plan = hil.plan("reservoir-lorenz", bench="reservoir-lab", set=lengths)
    assert plan.duration_s > 1 and not plan.problems
    with pytest.raises(InputError, match=r"filters.*4200 terms"):
        hil.run("reservoir-lorenz", bench="reservoir-lab", set=lengths | {"filters.count": 20})


@pytest.mark.parametrize(
    ("protocol", "settings", "message"),
    [
        ("lorenz", {"data.target": "w"}, "data.target: lorenz has no such target"),
        ("lorenz", {"data.source": "lorentz"}, "the built-in sources are"),
        ("lorenz", {"data.train": 50}, "100 weights, too many for 50 training rows"),
        ("lorenz", {"data.warmup": 3}, "do not cover a lag of 4"),
        ("lorenz", {"filters.stride": 4}, "for 'bank: stride' alone"),
        ("lorenz", {"bench.reservoir.nodes": 1000}, "the limit is 4,096"),
        ("lorenz", {"bench": "comb-ideal"}, "needs a reservoir"),
        ("memory", {"data.horizon": 1}, "has none"),
        ("sprott", {"data.systems": "BZ"}, "letters from A to S"),
        ("sprott", {"data.fitted": 30}, "40 weights"),
        ("sprott", {"data.tests": 10_000}, "the limit is"),
    ],
)
def test_impossible_protocols_are_refused(protocol, settings, message):
    with pytest.raises(InputError, match=message):
        hil.run(f"reservoir-{protocol}", set=settings)
