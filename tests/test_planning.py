import json
import re
from pathlib import Path

import pytest
from scipy import special

import hil

PAPER_INTO_N7744A = """
base: comb-ideal
instruments:
  detector: {driver: keysight-n774x, range: 10 dBm, limits: {input_power: 16 dBm}}
"""


@pytest.fixture
def plan(few_rows):
    def plan(bench="comb-lab", **values):
        return hil.plan("elm-iris", bench=bench, set=few_rows | values)

    return plan


def load(plan, part, kind="in total"):
    return next(entry for entry in plan.loads if entry.part == part and kind in entry.kind)


@pytest.mark.parametrize("protocol", ["elm-iris", "elm-cancer"])
@pytest.mark.parametrize("bench", ["comb-ideal", "comb-lab", "comb-lab-4port"])
def test_shipped_protocols_fit_shipped_benches(command, protocol, bench):
    status, out, _ = command("plan", protocol, "--bench", bench, "--json")
    assert (status, json.loads(out)["problems"], list(Path().iterdir())) == (0, [], [])


def test_duration_is_the_sum_of_waits_that_cannot_overlap(plan):
    no_drivers = {f"bench.instruments.{name}.driver": None for name in ("laser", "amplifier")}
    dark = 1 + 16 * 0.01
    light = 1 + 3 * 0.5 + 5  # seed, ramp and warm-up
    blocks = (10 + 2) * 9 * 0.51 - 0.5  # the first reading's filters are part of the set-up
    assert plan(**no_drivers).duration_s == pytest.approx(dark + light + blocks, abs=0.3)


def test_the_plan_has_the_duration_of_a_run_through_the_real_drivers(plan, few_rows):
    data = hil.load(hil.run("elm-iris", bench="comb-lab", backend="emulated", set=few_rows))
    last_reading = float(data.reference_time[-1]) + 8 * 0.51
    assert plan().duration_s == pytest.approx(last_reading, rel=0.01)


def test_a_filter_in_transit_passes_everything(plan):
    result = plan("comb-ideal", **{"bench.fiber.length": "0 m"})
    assert load(result, "detector").power == pytest.approx(0.27)
    assert load(result, "selector", "one line").power == pytest.approx(0.27 * special.j0(1) ** 2)


def test_the_papers_power_straight_into_an_n7744a_is_refused(command):
    Path("lab.yaml").write_text(PAPER_INTO_N7744A)
    status, out, _ = command("plan", "elm-iris", "--bench", "lab.yaml", "--set", "comb.power=0.6 W")
    assert status == 1
    assert re.search(r"detector \(keysight-n774x\): up to 600 mW.*needs 11.8 dB more", out)
    assert re.search(r"detector: \d+ readings would be over its range of 10 mW", out)
    assert "selector: no rating; enter input_power, line_power" in out


def test_the_brillouin_threshold_is_estimated_unless_stated(plan):
    ideal = plan("comb-ideal")
    assert load(ideal, "fiber", "estimated").rating == pytest.approx(0.0336)
    assert "Brillouin" in ideal.warnings[0]
    assert load(plan(), "fiber", "stated").rating == 0.6
    assert "Brillouin" in plan(**{"bench.fiber.brillouin_threshold": None}).problems[0]


@pytest.mark.parametrize(
    ("values", "causes"),
    [
        ({"comb.power": "1 W", "comb.depth": 9}, ["comb.power", "at most 500 mW", "comb.depth"]),
        ({"bench.instruments.laser.power": "-5 dBm"}, ["under its minimum of 100 uW"]),
        ({"bench.instruments.laser.power": "1 W"}, ["the laser's power of 1 W is over"]),
        ({"bench.attenuator.loss": "6 dB"}, ["selector (waveshaper)", "in one line"]),
        ({"bench.instruments.selector.timeout": "20 s"}, ["seed cannot be watched"]),
    ],
)
def test_every_breach_is_listed(plan, values, causes):
    problems = "\n".join(plan(**values).problems)
    assert [cause for cause in causes if cause not in problems] == []


def test_readings_under_the_noise_floor_are_counted(plan, few_rows):
    values = {"bench.instruments.detector.noise": "100 nW"}
    quiet = hil.run("elm-iris", bench="comb-lab", set=few_rows | {"bench.noise": False})
    under = int((hil.load(quiet).power < 300e-9).sum())
    assert 0 < under < 90
    assert f"{under} of 90 readings" in plan(**values).warnings[0]
