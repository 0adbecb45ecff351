"""The solver against reference figures, exact solutions and an independent integrator."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.special import jv

from hil.errors import InputError
from hil.simulators import nls_methods
from hil.simulators.nls import GridError, ToleranceError, propagate, propagate_lines

SPACING = 15.625e9
BETA2, GAMMA = -23e-27, 1.2e-3
FIBRE = {"beta2": BETA2, "gamma": GAMMA}
IRIS_ROW = (np.array([5.1, 3.5, 1.4, 0.2]) - 0.1) / 7.8
SYM = np.r_[IRIS_ROW, 1, IRIS_ROW[::-1]]
ASYM = np.r_[IRIS_ROW, 1, IRIS_ROW]

both_methods = pytest.mark.parametrize("method", ["splitting", "rk4ip"])


def comb(power, mask=ASYM, depth=1.0, half_width=15):
    numbers = np.arange(-half_width, half_width + 1)
    lines = np.sqrt(power) * 1j**numbers * jv(numbers, depth)
    lines[abs(numbers) <= 4] *= mask
    return lines


def sample(lines, points):
    half_width = lines.shape[-1] // 2
    bins = np.zeros((*lines.shape[:-1], points), complex)
    bins[..., np.arange(-half_width, half_width + 1)] = lines
    return np.fft.ifft(bins, norm="forward")


def spectrum(field):
    return np.fft.fft(field, norm="forward")


def through_fibre(field, length, **options):
    """Propagate fields that span one period of the comb."""
    return propagate(field, dt=1 / (SPACING * field.shape[-1]), length=length, **FIBRE | options)


def assert_within(field, expected, tolerance):
    root_power = np.sqrt(np.mean(abs(expected) ** 2, axis=-1, keepdims=True))
    assert np.max(abs(spectrum(field - expected)) / root_power) <= tolerance


def coupled_lines(lines, keep, length, beta2, gamma, beta3=0.0, loss=0.0, spacing=SPACING):
    """Lines -keep..keep by DOP853, mixed by direct convolution: no transform and no aliasing."""
    omega = 2 * np.pi * spacing * np.arange(-keep, keep + 1)
    linear = 1j * (beta2 / 2 * omega**2 - beta3 / 6 * omega**3) - loss / 2

    def slope(z, envelope):
        drift = np.exp(linear * z)
        a = envelope * drift
        return 1j * gamma * np.convolve(np.convolve(a, a), a[::-1].conj(), "valid") / drift

    start = np.pad(lines, keep - len(lines) // 2)
    solution = solve_ivp(slope, (0, length), start, "DOP853", rtol=1e-11, atol=1e-13)
    return solution.y[:, -1] * np.exp(linear * length)


@both_methods
@pytest.mark.parametrize(
    ("mask", "power", "length", "dbm"),
    [
        (SYM, 0.27, 1e3, "-33.5891 -15.9193 -10.1472 -20.3305 21.9889 -20.3305 -10.1472 -15.9193 -33.5891"),  # noqa: E501
        (ASYM, 0.27, 1e3, "-30.4929 -15.1190 -11.6205 0.3429 21.9360 13.4609 -0.8424 -17.0586 -32.8306"),  # noqa: E501
        (ASYM, 0.6, 4e3, "11.6719 14.9429 18.1382 17.4361 17.2585 12.1208 17.6868 16.1976 13.4121"),
    ],
)  # fmt: skip
def test_line_powers_match_the_reference(mask, power, length, dbm, method):
    options = {"spacing": SPACING, "keep": 4, "tolerance": 1e-7, "method": method}
    lines = propagate_lines(comb(power, mask), length=length, **options, **FIBRE)
    assert 10 * np.log10(abs(lines) ** 2 / 1e-3) == pytest.approx(
        np.array(dbm.split(), float), abs=1e-3
    )


@both_methods
@pytest.mark.parametrize("points", [384, 512, 777, 1024, 2048, 8192])
def test_fundamental_soliton_keeps_its_shape(points, method):
    width = 5e-12
    time = np.linspace(-24, 24, points, endpoint=False) * width
    peak = -BETA2 / (GAMMA * width**2)
    soliton = np.sqrt(peak) / np.cosh(time / width)
    field = propagate(soliton, dt=time[1] - time[0], length=5e3, method=method, **FIBRE)
    assert_within(field, soliton * np.exp(1j * GAMMA * peak * 5e3 / 2), 1e-6)


@both_methods
def test_akhmediev_breather_grows_and_returns(method):
    a, power = 0.25, 0.3
    growth, frequency = np.sqrt(8 * a * (1 - 2 * a)), 2 * np.sqrt(1 - 2 * a)
    period = 2 * np.pi / frequency * np.sqrt(-BETA2 / (GAMMA * power))
    ripple = np.sqrt(2 * a) * np.cos(2 * np.pi * np.arange(128) / 128)
    xi = np.linspace(-3, 3, 7)[:, None]
    above = (1 - 4 * a) * np.cosh(growth * xi) + 1j * growth * np.sinh(growth * xi) + ripple
    exact = np.sqrt(power) * np.exp(1j * xi) * above / (ripple - np.cosh(growth * xi))
    taps = (xi[:, 0] + 3) / (GAMMA * power)
    fields = propagate(exact[0], dt=period / 128, length=taps, method=method, **FIBRE)
    assert_within(fields, exact, 1e-6)


@pytest.mark.parametrize("gamma", [0, 1e-13])
def test_talbot_revival(gamma):
    field = sample(comb(0.27), 32)
    talbot = 1 / (np.pi * SPACING**2 * -BETA2)
    half, whole = through_fibre(field, [talbot / 2, talbot], gamma=gamma)
    assert_within(half, np.roll(field, 16), 1e-8)
    assert_within(whole, field, 1e-8)


@pytest.mark.parametrize(
    ("length", "options", "drift"),
    [(5e3, {"tolerance": 1e-8}, 1e-8), (500e3, {"steps": 20_000}, 1e-5)],
)
def test_energy_and_hamiltonian_are_conserved(length, options, drift):
    fields = through_fibre(sample(comb(0.6), 256), np.linspace(0, length, 51), **options)
    omega = 2 * np.pi * SPACING * np.fft.fftfreq(256, 1 / 256)
    energy = np.mean(abs(fields) ** 2, axis=-1)
    hamiltonian = BETA2 * abs(spectrum(fields)) ** 2 @ omega**2
    hamiltonian += GAMMA * np.mean(abs(fields) ** 4, axis=-1)
    assert energy == pytest.approx(energy[0], rel=1e-9)
    assert hamiltonian == pytest.approx(hamiltonian[0], rel=drift)


@both_methods
def test_lossy_self_phase_modulation_is_exact(method):
    field, loss, length = sample(comb(0.1), 256), 4.6e-5, 80e3
    phase = GAMMA * abs(field) ** 2 * -np.expm1(-loss * length) / loss
    result = through_fibre(field, length, beta2=0, loss=loss, method=method)
    assert_within(result, field * np.exp(1j * phase - loss * length / 2), 1e-6)


@both_methods
@pytest.mark.parametrize("gamma", [0, GAMMA])
def test_loss_and_third_order_dispersion_match_coupled_lines(gamma, method):
    fibre = {"length": 3e3, "beta2": -8e-27, "beta3": 2e-38, "gamma": gamma, "loss": 2e-4}
    lines = propagate_lines(
        comb(0.4), spacing=SPACING, keep=32, tolerance=1e-9, method=method, **fibre
    )
    assert abs(lines - coupled_lines(comb(0.4), 32, **fibre)).max() < 1e-9 * np.linalg.norm(lines)


def test_noise_between_the_lines_matches_coupled_lines():
    lines = np.random.default_rng(0).normal(size=(129, 2)) @ [1e-4, 1e-4j]
    lines[::4] += comb(0.27, half_width=16)
    fibre = {"spacing": SPACING / 4, "keep": 128, "length": 2e3, **FIBRE}
    error = propagate_lines(lines, tolerance=1e-7, **fibre) - coupled_lines(lines, **fibre)
    assert abs(error).max() < 1e-7 * np.linalg.norm(lines)


@given(
    power=st.floats(0.001, 0.5),
    depth=st.floats(0, 3),
    mask=st.lists(st.floats(0.01, 1), min_size=9, max_size=9),
    length=st.floats(1, 2.5e3),
    beta2=st.floats(-25e-27, 25e-27),
    loss=st.sampled_from([0, 4.6e-5, 1e-3]),
    digits=st.floats(3, 8),
    method=st.sampled_from(["splitting", "rk4ip"]),
)
def test_true_error_is_within_tolerance(power, depth, mask, length, beta2, loss, digits, method):
    lines, tolerance = comb(power, mask, depth), 10**-digits
    fibre = {"keep": 100, "length": length, "beta2": beta2, "gamma": GAMMA, "loss": loss}
    result = propagate_lines(lines, spacing=SPACING, tolerance=tolerance, method=method, **fibre)
    assert abs(result - coupled_lines(lines, **fibre)).max() <= tolerance * np.linalg.norm(result)


@given(
    seed=st.integers(0, 1000),
    power=st.floats(1e-4, 3e-3),
    length=st.floats(5e3, 30e3),
    digits=st.floats(3, 8),
)
@settings(max_examples=15)
def test_a_weak_kerr_effect_on_a_flat_spectrum_is_within_tolerance(seed, power, length, digits):
    lines = np.exp(2j * np.pi * np.random.default_rng(seed).random(17)) * np.sqrt(power / 17)
    fibre = {"spacing": 4e9, "keep": 56, "length": length, "loss": 4.6e-5, **FIBRE}
    result = propagate_lines(lines, tolerance=10**-digits, **fibre)
    error = abs(result - coupled_lines(lines, **fibre)).max()
    assert error <= 10**-digits * np.linalg.norm(result)


def kicks_and_nodes(method):
    count = nls_methods.DISTINCT_DRIFTS[method]
    kicks, drifts = nls_methods.KICKS[method, :count], nls_methods.DRIFTS[method, :count]
    return np.r_[kicks, kicks[::-1]], np.cumsum(np.r_[0, drifts, drifts[-2::-1]])


def test_the_sixth_order_splitting_meets_its_order_conditions():
    b, c = kicks_and_nodes(nls_methods.SIXTH_ORDER)
    gaps = np.tril(c[:, None] - c)
    sums = [c[-1], b.sum(), b @ c**2, b @ c**4]
    sums += [b @ gaps @ b, b @ gaps**3 @ b, (b * c) @ gaps @ (b * c), b @ (gaps @ b) ** 2]
    assert sums == pytest.approx([1, 1, 1 / 3, 1 / 5, 1 / 6, 1 / 20, 1 / 30, 1 / 20], abs=2e-15)


def test_lobatto_kicks_integrate_polynomials_exactly():
    b, c = kicks_and_nodes(nls_methods.LOBATTO)
    degrees = np.arange(2 * len(b) - 2)
    assert c ** degrees[:, None] @ b == pytest.approx(1 / (degrees + 1), abs=1e-14)


def test_fixed_steps_give_lines_and_samples_the_same_result():
    lines, options = comb(0.3, half_width=31), {"steps": 5, "method": "strang"}
    direct = propagate_lines(lines, spacing=SPACING, keep=31, length=2e3, **FIBRE, **options)
    sampled = np.fft.fftshift(spectrum(through_fibre(sample(lines, 64), 2e3, **options)))
    assert direct == pytest.approx(sampled[1:], abs=1e-14)


def test_mixing_products_that_alias_onto_their_own_tones_are_found():
    # On 64 points, line 48 of tones at ±16 lands on line -16, and the grid's edge stays dark.
    lines = np.zeros(33, complex)
    lines[[0, -1]] = 0.3
    fibre = {"spacing": SPACING / 16, "keep": 208, "length": 2e3, **FIBRE}
    error = propagate_lines(lines, **fibre) - coupled_lines(lines, **fibre)
    assert abs(error).max() < 1e-6 * np.linalg.norm(lines)


def test_a_phase_matched_product_beyond_the_grid_is_found():
    # Line 32 grows, while its alias on 64 points, line -32, is held down by dispersion.
    lines = np.zeros(49, complex)
    lines[[24 + 16, 24 + 24]] = 0.07, 0.00125
    fibre = {"keep": 64, "length": 2900, "beta2": -7e-27, "beta3": -3e-39, "gamma": GAMMA}
    error = propagate_lines(lines, spacing=SPACING, **fibre) - coupled_lines(lines, **fibre)
    assert abs(error).max() < 1e-6 * np.linalg.norm(lines)


@pytest.mark.parametrize("taps", [[0, 1, 700, 701, 4e3], np.linspace(0, 4e3, 1001)])
def test_taps_match_separate_runs(taps):
    fields = sample(np.array([[comb(0.1), comb(0.6)]]), 256)
    tapped = through_fibre(fields, taps)
    assert tapped.shape == (1, 2, len(taps), 256)
    assert np.array_equal(tapped[:, :, 0], fields)
    for tap in (1, len(taps) // 2, -1):
        assert_within(tapped[:, :, tap], through_fibre(fields, taps[tap], tolerance=1e-9), 1e-6)


@pytest.mark.parametrize(
    ("method", "order", "steps"), [("splitting", 6, 8), ("strang", 2, 80), ("rk4ip", 4, 40)]
)
def test_fixed_steps_converge_at_the_order_of_the_method(method, order, steps):
    field = sample(comb(0.6), 256)
    exact = through_fibre(field, 3e3, beta2=-4e-27, tolerance=1e-12)
    coarse, fine = (
        abs(through_fibre(field, 3e3, beta2=-4e-27, steps=count, method=method) - exact).max()
        for count in (steps, 2 * steps)
    )
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.3)


@pytest.mark.parametrize("points", [32, 45, 64])
def test_a_spectrum_that_outgrows_the_grid_is_refused(points):
    fields = sample(np.array([comb(0.01), comb(0.6)]), points)
    with pytest.raises(GridError, match=f"field 1 outgrows its grid of {points} points"):
        through_fibre(fields, 5e3)


def test_outgrowing_the_grid_on_the_way_is_refused():
    launched = sample(comb(0.6), 256)
    # The conjugate of a propagated field retraces its path, here through a sharp pulse and back.
    there = through_fibre(launched, 5.5e3, tolerance=1e-9).conj()
    ends = abs(spectrum(np.array([there, launched])))[:, 32:-32]
    assert ends.max() < 1e-7
    with pytest.raises(GridError):
        through_fibre(there[::4], 5.5e3)


def test_a_small_grid_is_refused_only_if_a_line_beyond_it_exceeds_the_tolerance():
    field, expected = sample(comb(0.27), 32), coupled_lines(comb(0.27), 32, 5e3, **FIBRE)
    root_power = np.linalg.norm(expected)
    beyond = abs(expected[32 + 16]) / root_power
    lines = np.fft.fftshift(spectrum(through_fibre(field, 5e3, tolerance=1.2 * beyond)))
    assert abs(lines - expected[16:48]).max() < beyond * root_power
    with pytest.raises(GridError):
        through_fibre(field, 5e3, tolerance=0.8 * beyond)


def test_linear_and_empty_fibres_accept_any_spectrum():
    noise = np.random.default_rng(0).normal(size=(3, 10)) + 0j
    assert np.array_equal(through_fibre(noise, 0), noise)
    assert abs(spectrum(through_fibre(noise, 1e4, gamma=0))) == pytest.approx(abs(spectrum(noise)))


def test_chaos_is_refused_but_runs_with_fixed_steps():
    # Modulation instability amplifies rounding errors into a train of pulses.
    field = sample(comb(0.3, mask=1, depth=1e-13), 256)
    with pytest.raises(ToleranceError, match="chaotic"):
        through_fibre(field, 100e3)
    assert np.mean(abs(through_fibre(field, 100e3, steps=2000)) ** 2) == pytest.approx(0.3)


def test_dispersion_in_the_wrong_unit_is_refused_at_once():
    with pytest.raises(ToleranceError, match="units are not SI"):
        through_fibre(sample(comb(0.27), 64), 5e3, beta2=-23)


@pytest.mark.parametrize("gamma", [0, GAMMA])
def test_results_do_not_depend_on_the_batch_or_the_workers(gamma):
    rng = np.random.default_rng(0)
    lines = np.array([comb(power, rng.random(9)) for power in rng.uniform(0, 0.6, 301)])
    lines[7] = 0
    options = {"length": [500, 3e3], "beta2": BETA2, "gamma": gamma}
    for run, batch in (
        (lambda x, **kw: propagate_lines(x, spacing=SPACING, keep=4, **options, **kw), lines),
        (lambda x, **kw: through_fibre(x, **options, **kw), sample(lines, 200)),
    ):
        together = run(batch, workers=1)
        assert np.array_equal(run(batch[::-1], workers=3)[::-1], together)
        assert np.array_equal([run(one) for one in batch[:40]], together[:40])
        assert not together[7].any()


def test_padding_and_keep_do_not_change_the_lines():
    options = {"spacing": SPACING, "length": 4e3, **FIBRE}
    wide = propagate_lines(np.pad(comb(0.6), 500), keep=900, **options)
    assert np.array_equal(wide[896:905], propagate_lines(comb(0.6), keep=4, **options))


def test_odd_inputs_are_handled_and_left_untouched():
    lines = np.array([comb(0.27), comb(0.27) * 1e-170])
    before = lines.copy()
    options = {"spacing": SPACING, "length": 1e3, "keep": 15, **FIBRE}
    faint = propagate_lines(lines, **options)[1] * 1e170
    assert np.array_equal(lines, before)
    assert faint == pytest.approx(propagate_lines(lines[0], **options | {"gamma": 0}), abs=1e-7)
    assert through_fibre(np.zeros((0, 64)), [1, 2]).shape == (0, 2, 64)
    assert propagate([2], dt=1e-12, length=100, **FIBRE) == pytest.approx(2 * np.exp(400j * GAMMA))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("field", [1, np.nan]),
        ("field", [np.inf]),
        ("field", 1.0),
        ("field", ["light"]),
        ("dt", 0),
        ("dt", "1 ps"),
        ("length", -1),
        ("length", np.nan),
        ("length", [2, 1]),
        ("length", []),
        ("beta2", np.inf),
        ("loss", -1e-5),
        ("tolerance", 0),
        ("tolerance", 1),
        ("method", "euler"),
        ("steps", 2.5),
        ("workers", 0),
    ],
)
def test_bad_input_is_named(name, value):
    with pytest.raises(InputError, match=f"^{name} "):
        propagate(**{"field": [1, 1], "dt": 1e-12, "length": 1, **FIBRE, name: value})


@pytest.mark.parametrize(("name", "value"), [("lines", [1, 1]), ("spacing", -1), ("keep", -1)])
def test_bad_lines_are_named(name, value):
    with pytest.raises(InputError, match=f"^{name} "):
        propagate_lines(
            **{"lines": [1], "spacing": 1, "keep": 0, "length": 1, **FIBRE, name: value}
        )


def test_a_linear_fibre_imports_neither_numba_nor_scipy():
    script = (
        "import sys; from hil.simulators.nls import propagate;"
        "propagate([1, 0], dt=1e-12, length=1, beta2=1e-26, gamma=0);"
        "print({'numba', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
