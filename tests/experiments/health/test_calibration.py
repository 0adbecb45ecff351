import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from true_benches import random_truth

import hil
from hil.experiments.health.comb_fit import share_out_loss
from hil.experiments.health.comb_probes import depth_from
from hil.units import parse_quantity


def test_a_calibrated_twin_predicts_rows_it_has_not_seen(secretly, command):
    truth, expected = random_truth(0)
    secretly("comb-lab", truth)
    result = hil.calibrate("comb-lab", "mine.yaml", backend="truth")
    for name, tolerance in (("v_pi", 0.01), ("beta2", 0.05), ("gamma", 0.02)):
        assert result.metrics[name] == pytest.approx(expected[name], rel=tolerance)
        assert (
            abs(result.metrics[name] - expected[name]) < 4 * result.metrics[f"{name}_uncertainty"]
        )
    assert result.metrics["bench_time_s"] < 600
    assert "γ and the transmission into the fibre cannot be told apart" in "".join(result.summary)
    misfit = {}
    for bench in ("comb-lab", "mine.yaml"):
        run = hil.run("elm-iris", bench=bench, backend="truth").run
        misfit[bench] = json.loads(command("compare", run, "--json").out)["rms"]
        assert (run / "compare.png").read_bytes().startswith(b"\x89PNG")
    assert misfit["mine.yaml"] < 0.2 < 2 < misfit["comb-lab"]
    assert hil.check("mine.yaml", backend="truth").metrics["failed"] == 0


def test_what_the_readings_do_not_show_is_left_as_stated():
    result = hil.calibrate("comb-lab", "mine.yaml", set={"bench.fiber.length": "0 m"})
    unknown = {entry["name"] for entry in result.details["estimates"] if entry["value"] is None}
    assert {"gamma", "beta2"} <= unknown
    assert "beta2: -23 ps^2/km" in Path("mine.yaml").read_text()


def test_a_users_file_is_not_overwritten(command):
    Path("lab.yaml").write_text("base: comb-lab")
    assert command("calibrate", "lab.yaml", "--write", "lab.yaml").status == 2
    assert (Path("lab.yaml").read_text(), Path("runs").exists()) == ("base: comb-lab", False)


def test_compensation_undoes_the_blur_between_neighbours():
    filters = "{resolution: 10 GHz, grid: 1 GHz}"
    blurred = {f"bench.instruments.{name}": filters for name in ("encoder", "selector")}
    plain = {"bench.noise": False, "bench.fiber.length": "0 m", "readout.lines": 7}
    stamp = {"bench.calibrated": "{format: 1, date: today, source: a test}"}
    ideal = hil.load(hil.run("elm-iris", set=plain)).power.sel(line=[-2, -1, 0, 2])

    def error(values):
        power = hil.load(hil.run("elm-iris", set=plain | values)).power.sel(line=ideal.line)
        ratio = (power / power.sel(line=0)) / (ideal / ideal.sel(line=0))
        return float(np.median(np.abs(ratio.drop_sel(line=0) - 1)))

    assert error(blurred | stamp) < 1e-3 < 0.05 < error(blurred)


@given(st.floats(0.05, 2.3))
def test_depth_inverts_the_bessel_ratio(depth):
    assert depth_from(*special.jv([-1, 0, 1], depth) ** 2) == pytest.approx(depth, abs=1e-4)


@given(st.floats(0, 20), st.floats(0, 20), st.floats(0, 60))
def test_shared_loss_adds_up_and_never_understates_the_power_between(first, last, total):
    shares = share_out_loss({"first": first, "last": last}, total - first - last)
    losses = [parse_quantity(text, "1 dB") for text in shares.values()]
    assert sum(losses) == pytest.approx(total, abs=1e-5)
    assert 0 <= losses[0] <= first + 1e-6
    assert losses[1] >= 0


def test_align_shows_each_line_at_low_power_and_stores_nothing(command):
    status, _, shown = command("align", "comb-ideal", "--set", "duration=1 s")
    *levels, depth = map(float, shown.splitlines()[-1].split(" s")[1].split())
    assert levels == pytest.approx(20 * np.log10(np.abs(special.jv(range(-2, 3), 1))), abs=0.06)
    assert (status, depth, list(Path().iterdir())) == (0, 1.0, [])


def test_compare_two_runs(command):
    quiet = {"bench.noise": False}
    first = hil.run("elm-iris", set=quiet)
    second = hil.run("elm-iris", set=quiet | {"bench.attenuator.loss": "2 dB"})
    result = hil.compare(first, second).as_json()
    assert [entry["mean"] for entry in result["columns"]] == pytest.approx([2.0] * 9)
    status, _, err = command("compare", first.run, hil.run("elm-cancer").run)
    assert (status, "did not measure the same" in err) == (2, True)
