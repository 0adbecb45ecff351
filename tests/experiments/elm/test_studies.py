"""The entropies, both optimisers and SRBA, against analytic results and independent figures."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import jv

import hil
from hil.datasets import load_dataset
from hil.errors import HilError, InputError, InstrumentError, LimitError
from hil.experiments.elm import entropy
from hil.experiments.elm.protocol import Comb
from hil.experiments.elm.srba import beat_spectrum
from hil.job import Job
from hil.parts import Fiber
from hil.simulators import field_probe

LINES = np.arange(-entropy.EXTENT, entropy.EXTENT + 1)
WINDOW, SPACING = 256e-12, 15.625e9
SHORT_SRBA = {"srba.powers": 2, "srba.length": "50 km", "srba.taps": 201}
SMALL_SCAN = {
    "data.source": "iris",
    "encoding.components": "none",
    "readout.splits": 5,
    "optimize": "{beta2: [-23 ps^2/km], depth: [1, 2], power: [0.1 W, 0.2 W], taps: 3}",
}
SMALL_SEARCH = {
    "data.source": "iris",
    "search": "{power: [0.01 W, 0.27 W], components: [2, 4], lines: [5, 9], inner_splits: 4}",
}


def unencoded(comb):
    return math.sqrt(comb.power) * 1j**LINES * jv(LINES, comb.depth)


def plots_of(protocol, overrides, run):
    plots = list(Job.load(protocol, None, overrides).experiment.plots(hil.load(run)))
    for plot in plots:
        assert len({len(column) for column in plot.data.values()}) == 1
    return {plot.name: plot for plot in plots}


def own_iris(path, features, labels):
    table = np.column_stack([features, labels])
    np.savetxt(path, table, "%.6g", ",", header="a,b,c,d,kind", comments="")
    return {"data.source": str(path), "data.target": "kind"}


@given(depth=st.floats(0.1, 7), power=st.floats(0.01, 1), share=st.floats(0.01, 1))
def test_entropies_of_an_evenly_attenuated_comb(depth, power, share):
    comb = Comb().model_copy(update={"depth": depth, "power": power})
    spectrum, expected = unencoded(comb) * math.sqrt(share), -power * share * math.log(share)
    assert entropy.power_entropy(spectrum, comb) / WINDOW == pytest.approx(expected, abs=1e-9)
    assert entropy.phase_entropy(spectrum, comb) / WINDOW == pytest.approx(0, abs=1e-9)
    lines = entropy.central(entropy.line_powers(spectrum), 65)
    assert entropy.spectral_entropy(lines, comb) == pytest.approx(expected, abs=1e-6)


def test_phase_entropy_of_a_turned_comb_matches_quadrature():
    def density(x):
        phase = (math.cos(x) + 0.3) ** 2
        return -phase * math.log(phase / math.cos(x) ** 2)

    expected = quad(density, 0, math.pi, points=[math.pi / 2])[0] / math.pi
    found = entropy.phase_entropy(unencoded(Comb()) * np.exp(0.3j), Comb())
    assert found / WINDOW == pytest.approx(expected, rel=1e-3)


def test_a_spectrum_too_wide_for_the_entropies_is_refused():
    with pytest.raises(HilError, match="outgrows the 257 lines"):
        entropy.power_entropy(np.ones(len(LINES), complex), Comb())


@pytest.mark.parametrize(
    ("scheme", "power", "expected"),
    [
        ("sym", "0.27 W", {"power": [20.05, 20.04, 20.02, 19.84, 19.55]}),
        ("asym", "0.6 W", {"power": [26.40, 24.49, 16.54, -51.34, -20.09]}),
        (
            "asym",
            "0.27 W",
            {
                "power": [11.88, 11.47, 10.19, 4.367, -1.89],
                "phase": [39.64, 18.18, -67.31, -569.4, -1043],
                "spectral": [0.02214, 0.02753, 0.03882, 0.05646, 0.04100],
            },
        ),
    ],
)
def test_entropies_match_an_independent_integration(scheme, power, expected):
    overrides = {"encoding.scheme": scheme, "comb.power": power, "entropy.taps": 6}
    data = hil.load(hil.run("elm-entropy", set=overrides)).sel(z=[0, 1e3, 2e3, 4e3, 5e3])
    assert data["sample"].values.tolist() == [0, 1, 2, 50, 51, 52, 100, 101, 102]
    for kind, values in expected.items():
        scale = 1 if kind == "spectral" else 1e12
        assert data[f"mean_{kind}_entropy"].values * scale == pytest.approx(values, rel=0.01)
        by_class = data[f"{kind}_entropy"].values.reshape(3, 3, -1).mean(axis=1)
        np.testing.assert_allclose(data[f"class_{kind}_entropy"], by_class)


def test_faint_laser_noise_hardly_moves_the_entropies():
    short = {"entropy.taps": 2, "entropy.per_class": 1, "bench.fiber.length": "1 km"}
    quiet, noisy = (hil.run("elm-entropy", set=short | {"bench.noise": on}) for on in (False, True))
    assert noisy.metrics != quiet.metrics
    assert noisy.metrics == pytest.approx(quiet.metrics, rel=0.01, abs=0)


def test_the_detector_gives_the_spectral_entropy_through_any_loss():
    overrides = {"bench.noise": False, "bench.attenuator.loss": "13 dB"}
    result = hil.run("elm-entropy-lab", bench="comb-ideal", set=overrides)
    assert result.metrics == pytest.approx({"final_spectral_entropy": 0.02753}, rel=1e-3)
    assert list(plots_of("elm-entropy-lab", {}, result)) == ["spectral-entropy"]


def test_spectral_entropy_through_real_drivers_agrees_with_the_simulation():
    overrides = {"entropy.per_class": 1, "entropy.lines": 11}
    simulated, emulated = (
        hil.run("elm-entropy-lab", backend=backend, set=overrides).metrics
        for backend in ("sim", "emulated")
    )
    assert emulated == pytest.approx(simulated, rel=0.01)


def test_too_few_lines_to_calibrate_the_detector_are_refused():
    with pytest.raises(InputError, match=r"entropy\.lines.*read more"):
        hil.run("elm-entropy-lab", set={"entropy.lines": 9, "comb.depth": 4})


@pytest.mark.parametrize("protocol", ["elm-entropy", "elm-optimize", "elm-srba"])
@pytest.mark.parametrize("overrides", [{}, {"bench.instruments.probe": "{}"}])
def test_planning_refuses_the_field_on_a_real_bench(protocol, overrides):
    with pytest.raises(LimitError, match="no real bench gives"):
        hil.plan(protocol, bench="comb-lab", set=overrides)


def test_an_entropy_map_is_in_the_units_that_its_axis_names():
    overrides = {"sweep.bench.fiber.beta2": "[-5 ps^2/km, -20 ps^2/km]", "entropy.taps": 3}
    run = hil.run("elm-entropy-dispersion", set=overrides, workers=1)
    columns = plots_of("elm-entropy-dispersion", overrides, run)["power-entropy-map"].data
    assert columns["β2 (ps^2/km)"].tolist() == [-20] * 3 + [-5] * 3
    assert columns["E_pow (pJ)"][::3] == pytest.approx(11.88, rel=1e-3)


def test_the_scan_of_breast_cancer_ends_in_a_protocol_with_its_score():
    result = hil.run("elm-optimize")
    assert 1.2 <= result.metrics["scanned_depth"] <= 2
    assert result.metrics["confirmed"]
    assert any("tuned on this data" in line for line in result.summary)
    again = hil.run(result.run / "best.yaml").metrics
    assert again["accuracy"] == pytest.approx(result.metrics["scanned_accuracy"], abs=1e-3)
    assert len(plots_of("elm-optimize", {}, result)) == 4


def test_a_scan_that_accuracy_does_not_confirm_keeps_the_start():
    result = hil.run("elm-optimize", set=SMALL_SCAN | {"optimize.power": "[1 uW]"})
    assert not result.metrics["confirmed"]
    assert result.details["chosen"]["comb.power"] == "0.27 W"


def test_the_scan_names_the_power_that_is_over_the_limit():
    overrides = {"bench.instruments.laser.limits.power": "0.3 W", "optimize.power": "[0.5 W]"}
    with pytest.raises(LimitError, match=r"optimize\.power"):
        hil.run("elm-optimize", set=SMALL_SCAN | overrides)


def test_the_tuned_protocol_says_so_and_stands_beside_both_controls():
    metrics = hil.run("elm-cancer-tuned").metrics
    assert metrics["accuracy"] >= 0.97
    assert {"linear_twin_accuracy", "no_optics_accuracy"} <= metrics.keys()
    assert "tuned on this data" in Job.load("elm-cancer-tuned").protocol.description


def test_accuracy_dips_at_4_km_and_the_highest_power():
    lengths = "[2 km, 4 km, 5 km]"
    overrides = {"comb.power": "0.6 W", "encoding.scheme": "asym"}
    run = hil.run("elm-power", set=overrides | {"sweep.bench.fiber.length": lengths}, workers=1)
    assert hil.load(run).accuracy.values.ravel() == pytest.approx([0.958, 0.897, 0.939], abs=0.012)


def test_the_search_finds_the_kerr_effect_and_ends_in_a_protocol():
    overrides = SMALL_SEARCH | {"search": "{length: [1 m, 2 km], power: [1 uW, 0.27 W]}"}
    result = hil.run("elm-search", set=overrides)
    assert result.metrics["accuracy"] > result.metrics["linear_twin_accuracy"] + 0.08
    best = Job.load(result.run / "best.yaml")
    assert (best.bench.fiber.length, best.protocol.comb.power) == (2e3, 0.27)
    assert hil.run(result.run / "best.yaml").metrics["accuracy"] > 0.94
    assert list(plots_of("elm-search", overrides, result)) == ["outer-folds", "settings"]


def test_the_search_measures_only_within_the_limits():
    limit = "bench.instruments.laser.limits.power"
    result = hil.run("elm-search", set=SMALL_SEARCH | {limit: "0.1 W"})
    assert all("0.01 W" in name for name in hil.load(result).setting.values)
    assert any(line.startswith("2 of 4 settings") for line in result.summary)
    with pytest.raises(InputError, match="no setting is within the bench's limits"):
        hil.run("elm-search", set=SMALL_SEARCH | {limit: "1 mW"})


def test_a_fold_chooses_without_its_test_rows(tmp_path):
    iris, overrides = load_dataset("iris"), SMALL_SEARCH | {"data.holdout": 0}
    amplified = {"bench.instruments.amplifier": "{}", "bench.instruments.laser.power": "10 mW"}

    def search(features, labels):
        data = own_iris(tmp_path / "iris.csv", features, labels)
        job = Job.load("elm-search", None, overrides | amplified | data)
        records = job.simulate()
        return job.experiment.folds[0][1], [job.experiment.choose(records, n) for n in (0, 1)]

    test, before = search(iris.features, iris.labels)
    features, labels = iris.features.copy(), iris.labels.copy()
    features[test], labels[test] = 3 * features[test, ::-1], (labels[test] + 1) % 3
    _, after = search(features, labels)
    np.testing.assert_array_equal(after[0].inner, before[0].inner)
    assert after[0][:2] == before[0][:2]
    assert (after[1].inner < before[1].inner).all()


@pytest.mark.parametrize(
    ("protocol", "overrides", "variable"),
    [
        ("elm-search", SMALL_SEARCH, "inner_accuracy"),
        ("elm-optimize", SMALL_SCAN, "trial_accuracy"),
    ],
)
def test_rows_that_a_protocol_holds_out_take_no_part(tmp_path, protocol, overrides, variable):
    iris, found = load_dataset("iris"), []
    features = iris.features.copy()
    for _ in range(2):
        changed = overrides | own_iris(tmp_path / "iris.csv", features, iris.labels)
        result = hil.run(protocol, set=changed)
        found.append(hil.load(result)[variable].values)
        features[Job.load(protocol, None, changed).experiment.inputs["held_out"]] *= 2
    np.testing.assert_array_equal(*found)
    assert hil.run(result.run / "best.yaml").metrics["held_out_rows"] == 51


def test_a_numeric_target_is_refused(tmp_path):
    features = load_dataset("iris").features
    data = own_iris(tmp_path / "iris.csv", features, features.prod(axis=1))
    with pytest.raises(InputError, match="needs classes"):
        hil.run("elm-entropy", set=data)


@given(cycles=st.integers(4, 90), amplitude=st.floats(1e-3, 1), phase=st.floats(0, 6))
def test_a_beat_appears_at_its_frequency_and_amplitude(cycles, amplitude, phase):
    spectrum = beat_spectrum(
        1 + amplitude * np.cos(math.tau * cycles * np.arange(201) / 201 + phase)
    )
    assert spectrum.argmax() == cycles
    assert spectrum.max() == pytest.approx(20 * math.log10(amplitude), abs=0.01)


def test_a_faint_comb_follows_the_talbot_effect():
    overrides = {"srba.inputs": "[unencoded]", "srba.max_power": "1 nW", "srba.powers": 1}
    data = hil.load(hil.run("elm-srba", set=overrides)).squeeze()
    rate = -23e-27 * (math.tau * SPACING) ** 2 / 2
    field = np.exp(1j * rate * np.outer(data.z, LINES**2)) @ (1j**LINES * jv(LINES, 1))
    np.testing.assert_allclose(data.centre_power / 1e-9, np.abs(field) ** 2, atol=1e-5)
    strongest = data.beat_spectrum.idxmax("frequency").item()
    assert strongest == pytest.approx(-rate / math.tau, abs=data.frequency[1].item() / 2)


def test_srba_keeps_its_invariants_over_500_km():
    result = hil.run("elm-srba", set={"srba.powers": 1})
    assert result.metrics["max_hamiltonian_drift"] <= 1e-5
    assert result.metrics["max_energy_drift"] <= 1e-9
    assert result.metrics["max_grid_edge"] <= 1e-4
    assert result.metrics["max_soliton_order"] == pytest.approx(
        0.5 * (0.6 / 0.046) ** 0.5, rel=0.01
    )


def test_srba_draws_three_figures_of_a_comb():
    overrides = SHORT_SRBA | {"srba.inputs": "[sym]"}
    plots = plots_of("elm-srba", overrides, hil.run("elm-srba", set=overrides))
    assert list(plots) == ["srba-sym", "evolution-map-sym", "evolution-sym"]


def test_a_second_order_soliton_breathes_as_it_should():
    fiber, width = Fiber.model_construct(length=0.0, beta2=-23e-27, gamma=1.2e-3), 1e-12
    peak, time = 4 * 23e-27 / (1.2e-3 * width**2), np.fft.fftfreq(255) / SPACING
    lines = np.fft.fftshift(np.fft.fft(math.sqrt(peak) / np.cosh(time / width), norm="forward"))
    xi = np.linspace(0, math.pi, 301)
    power = field_probe.trace(lines, SPACING, fiber, xi * width**2 / 23e-27, 1e-7)[: len(xi)]
    expected = 4 * np.abs(1 + 3 * np.exp(4j * xi)) ** 2 / (5 + 3 * np.cos(4 * xi)) ** 2
    np.testing.assert_allclose(power / peak, expected, rtol=1e-3)


def test_a_trace_that_cannot_be_afforded_is_refused():
    with pytest.raises(InstrumentError, match="no affordable grid"):
        hil.run(
            "elm-srba", set={"srba.max_power": "100 W", "srba.powers": 1, "srba.length": "5000 km"}
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [({"bench.fiber.loss": "0.2 dB/km"}, "lossless"), ({"srba.row": 150}, "rows 0 to 149")],
)
def test_srba_refuses_what_it_cannot_do(change, message):
    with pytest.raises(InputError, match=message):
        hil.run("elm-srba", set=SHORT_SRBA | change)
