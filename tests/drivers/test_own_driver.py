import os
import subprocess
import sys
from pathlib import Path

import pytest

import hil
from hil.bench import Bench, driver_class
from hil.clock import VirtualClock
from hil.job import read_bench

from .servers import scpi, serving, socket_address

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = (DOCS / "examples" / "acme_meter.py").read_text(encoding="utf-8")
BY_CLASS = "acme_meter:AcmeMeter"


@pytest.fixture(autouse=True)
def example_on_the_path(monkeypatch):
    monkeypatch.syspath_prepend(DOCS / "examples")


def test_the_page_shows_the_example_in_under_60_lines():
    assert EXAMPLE in (DOCS / "own-driver.md").read_text(encoding="utf-8")
    assert len(EXAMPLE.splitlines()) < 60


def test_the_example_sets_and_measures():
    replies = {
        "*IDN?": "Acme,OPM-1,42,1.0",
        ":HEAD2:WAV? MIN": 800,
        ":HEAD2:WAV? MAX": 1700,
        ":HEAD2:POW?": "1.5E-3",
    }
    with serving(scpi(replies)) as port:
        entry = {"driver": BY_CLASS, "address": socket_address(port), "options": {"head": 2}}
        changes = {f"instruments.detector.{key}": value for key, value in entry.items()}
        part = read_bench("comb-ideal", changes).validate(Bench).instruments["detector"]
        meter = driver_class(part)("detector", part, VirtualClock())
        assert meter.connect().serial == "42"
        meter.set("wavelength", 1554.6e-9)
        meter.set("averaging", 0.1)
        meter.trigger()
        assert meter.fetch().tolist() == [[1.5e-3]]
        meter.close()
    assert replies[":HEAD2:WAV?"] == "1554.6"


def test_the_example_has_a_simulated_twin_held_to_its_ranges(few_rows):
    changes = {
        **few_rows,
        "bench.instruments.detector.driver": BY_CLASS,
        "bench.instruments.detector.ports": 1,
    }
    assert hil.run("elm-iris", backend="sim", set=changes).status == "finished"
    plan = hil.plan("elm-iris", set={**changes, "bench.instruments.detector.averaging": "20 s"})
    assert "use at most 10 s" in " ".join(plan.problems)


def test_the_example_is_found_by_entry_point(tmp_path):
    installed = tmp_path / "acme-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(f"[hil.drivers]\nacme-meter = {BY_CLASS}\n")
    script = "from hil import catalog; print(catalog.load_plugin('driver', 'acme-meter').expected)"
    path = os.pathsep.join([str(tmp_path), str(DOCS / "examples")])
    found = subprocess.check_output(
        [sys.executable, "-c", script], env={**os.environ, "PYTHONPATH": path}, text=True
    )
    assert found.strip() == "Acme OPM-1"
