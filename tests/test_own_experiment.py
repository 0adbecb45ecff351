import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.special import jn_zeros

import hil
from hil.errors import LimitError
from hil.store import Store

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(autouse=True)
def example(tmp_path):
    for name in ("depth_scan.py", "depth-scan.yaml"):
        shutil.copy(DOCS / "examples" / name, tmp_path)


def test_the_example_is_short_and_documented():
    source = (DOCS / "examples/depth_scan.py").read_text(encoding="utf-8")
    assert len(source.splitlines()) < 60
    assert source in (DOCS / "own-experiment.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("backend", ["sim", "emulated"])
def test_it_finds_the_first_zero_of_j0(backend):
    result = hil.run("depth-scan.yaml", backend=backend)
    assert result.metrics["null_depth"] == pytest.approx(jn_zeros(0, 1)[0], abs=0.05)
    assert hil.load(result).carrier.units == "W"


def test_it_is_planned():
    assert hil.plan("depth-scan.yaml").problems == []
    assert "--set power" in hil.plan("depth-scan.yaml", set={"power": "1 W"}).problems[0]
    with pytest.raises(LimitError, match="rf_power"):
        hil.run("depth-scan.yaml", set={"deepest": 30})


def test_it_is_resumed():
    whole = hil.run("depth-scan.yaml", set={"bench.noise": False})
    expected = hil.load(whole).carrier.values
    with Store.open(whole.run, write=True) as store:
        store.append("scan", 20)
        store.put_facts({"status": "interrupted"})
    assert len(hil.load(whole).depth) == 20
    np.testing.assert_allclose(hil.load(hil.resume(whole)).carrier, expected, rtol=1e-6)


def test_it_is_swept():
    sweep = {"sweep": "{bench.instruments.modulator.efficiency: [100 %, 120 %]}"}
    found = hil.load(hil.run("depth-scan.yaml", set=sweep, workers=1)).null_depth
    np.testing.assert_allclose(found, jn_zeros(0, 1) / [1.0, 1.2], atol=0.05)
