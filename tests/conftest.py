import sys
from collections import namedtuple

import pytest
from hypothesis import HealthCheck, settings

from hil.cli import main
from hil.datasets import load_dataset

Outcome = namedtuple("Outcome", "status out err")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HIL_STATE", str(tmp_path / "state"))


@pytest.fixture
def command(capsys, monkeypatch):
    """Run `hil` in this process. Returns its exit status, standard output and standard error."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["hil", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Outcome(ending.value.code or 0, *capsys.readouterr())

    return call


@pytest.fixture
def few_rows(tmp_path):
    """Overrides that swap Iris for every fifteenth row of it."""
    iris = load_dataset("iris")
    rows = zip(iris.features[::15], iris.labels[::15], strict=True)
    lines = [",".join([*map(str, values), iris.classes[label]]) for values, label in rows]
    (tmp_path / "few.csv").write_text("\n".join(["a,b,c,d,species", *lines]))
    return {"data.source": str(tmp_path / "few.csv"), "data.target": "species", "data.holdout": 0}
