import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

import hil
from hil import catalog
from hil.json_schemas import write_schemas


@pytest.fixture(scope="module")
def validators(tmp_path_factory):
    paths = write_schemas(tmp_path_factory.mktemp("schemas"))
    return {
        name: jsonschema.Draft202012Validator(json.loads(path.read_text(encoding="utf-8")))
        for name, path in paths.items()
    }


def read(path):
    return yaml.safe_load(Path(path).read_text(encoding="utf-8"))


@pytest.mark.parametrize("experiment", catalog.shipped("starter"))
def test_a_new_protocol_plans_cleanly_on_its_own_bench(command, experiment):
    assert command("new", "my lab/first try", "--experiment", experiment).status == 0
    protocol = Path("my lab/first try.yaml")
    assert read(protocol)["bench"] == "first try-bench.yaml"
    schema = protocol.read_text(encoding="utf-8").splitlines()[0].partition("$schema=")[2]
    assert (protocol.parent / schema).is_file()
    assert hil.plan(protocol).problems == []


def test_new_overwrites_nothing(command):
    Path("mine-bench.yaml").write_text("precious")
    outcome = command("new", "mine.yaml")
    assert (outcome.status, "exists" in outcome.err) == (2, True)
    assert [path.name for path in Path().iterdir()] == ["mine-bench.yaml"]
    assert Path("mine-bench.yaml").read_text() == "precious"


def test_every_shipped_file_satisfies_its_schema(validators):
    for path in catalog.shipped("bench").values():
        validators["bench"].validate(read(path))
    for path in (*catalog.shipped("protocol").values(), *catalog.shipped("starter").values()):
        validators[read(path)["experiment"]].validate(read(path))


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ("elm", "{experiment: elm, data: {source: iris}, comb: {powr: 1 W}}"),
        ("elm", "{experiment: elm, data: {source: iris}, comb: {power: 0.27}}"),
        ("elm", "{experiment: elm}"),
        ("bench", "instruments: {laser: {limits: {power: 13}}}"),
        ("bench", "instruments: {lazer: {}}"),
    ],
)
def test_an_editor_would_mark_mistakes(validators, schema, text):
    assert not validators[schema].is_valid(yaml.safe_load(text))


def test_the_shell_completes_shipped_names():
    words = {"_HIL_COMPLETE": "complete_bash", "COMP_WORDS": "hil run elm-ir", "COMP_CWORD": "2"}
    offered = subprocess.run(
        [sys.executable, "-m", "hil"], env=os.environ | words, capture_output=True, text=True
    )
    assert offered.stdout.split() == ["elm-iris"]
