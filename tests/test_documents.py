from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil import catalog
from hil.documents import Document
from hil.errors import InputError
from hil.job import Job

IRIS = catalog.locate("protocol", "elm-iris").read_text()
LAB = catalog.locate("bench", "comb-lab").read_text()


def line_of(text, fragment):
    return text[: text.rindex(fragment)].count("\n") + 1


@pytest.mark.parametrize(
    ("old", "new", "fix"),
    [
        ("0.27 W", "0.27 nm", "write it like '0.27 W'"),
        ("0.27 W", "0.27", "needs a unit"),
        ("0.27 W", "-1 W", "use at least 1 nW"),
        ("depth: 1.0", "depth: .nan", "should be a valid number"),
        ("depth: 1.0", "depth: NaN", "should be a finite number"),
        ("depth: 1.0", "dept: 1.0", "did you mean 'depth'?"),
        ("depth: 1.0", "depth: 1.0, depth: 2", "duplicate key 'depth'"),
        ("readout:", "comb:", "(also on line 5); keep one"),
        ("lines: 9", "lines: 8", "use 9"),
        ("scheme: asym", "scheme: assym", "'sym' or 'asym'"),
        ("experiment: elm", "experiment: eml", "did you mean 'elm'?"),
        ("bench: comb-ideal", "bench: comb-idael", "did you mean 'comb-ideal'?"),
        ("source: iris", "source: absent.csv", "absent.csv"),
        ("scaling: global", "components: 9", "between 1 and 4"),
        ("encoding:", "\tencoding:", "indent with spaces"),
    ],
)
def test_a_bad_protocol_exits_2_with_file_line_and_fix(command, old, new, fix):
    text = IRIS.replace(old, new)
    Path("mine.yaml").write_text(text)
    status, out, err = command("run", "mine.yaml", "--json")
    assert (status, out) == (2, "")
    assert f"mine.yaml, line {line_of(text, new)}:" in err
    assert fix in err
    assert [path.name for path in Path().iterdir()] == ["mine.yaml"]


@pytest.mark.parametrize(
    ("old", "new", "fix"),
    [
        ("rf_gain: 20 dB", "rf_gain: 20 dBm", "write it like '20 dB'"),
        ("unseeded:", "unseded:", "did you mean 'unseeded'?"),
        ("  selector:", "  selecter:", "did you mean 'selector'?"),
        ("length: 1 km", "length: 1,5 km", "decimal point"),
    ],
)
def test_a_bad_bench_exits_2_with_file_line_and_fix(command, old, new, fix):
    text = LAB.replace(old, new)
    Path("lab.yaml").write_text(text)
    status, _, err = command("run", "elm-iris", "--bench", "lab.yaml")
    assert status == 2
    assert f"lab.yaml, line {line_of(text, new)}:" in err
    assert fix in err
    assert not Path("runs").exists()


def test_a_value_past_the_benchs_limit_is_traced_to_its_line(command):
    Path("mine.yaml").write_text(IRIS.replace("0.27 W", "2 W"))
    status, _, err = command("run", "mine.yaml", "--bench", "comb-lab")
    assert status == 2
    assert "mine.yaml, line 5: comb.power" in err
    assert "use at most 500 mW" in err
    assert not Path("runs").exists()


def test_an_override_is_blamed_by_its_option(command):
    status, _, err = command("run", "elm-iris", "--set", "bench.fiber.length=2")
    assert status == 2
    assert "--set bench.fiber.length: '2' needs a unit" in err


def test_a_file_from_a_windows_editor_reads_the_same():
    saved = "\ufeff" + IRIS.replace("asym", "ASYM").replace("\n", "\r\n\r\n")
    Path("mine.yaml").write_bytes(saved.encode())
    assert Job.load("mine.yaml").protocol == Job.load("elm-iris").protocol


def test_overriding_an_alias_leaves_its_twin_alone():
    shared = "{encoder: &filter {loss: 5 dB}, selector: *filter}"
    Path("lab.yaml").write_text(f"base: comb-ideal\ninstruments: {shared}")
    bench = Job.load("elm-iris", "lab.yaml", {"bench.instruments.encoder.loss": "1 dB"}).bench
    assert [bench.instruments[name].loss for name in ("encoder", "selector")] == [1, 5]


def test_a_bench_builds_on_its_base_and_paths_start_at_the_file():
    Path("lab").mkdir()
    Path("lab/short.yaml").write_text("base: comb-lab\nfiber: {length: 20 m}")
    Path("lab/mine.yaml").write_text(IRIS.replace("comb-ideal", "short.yaml"))
    bench = Job.load("lab/mine.yaml").bench
    assert (bench.fiber.length, bench.fiber.gamma) == (20, pytest.approx(1.2e-3))
    Path("lab/short.yaml").write_text("base: short.yaml")
    with pytest.raises(InputError, match="does not lead back here"):
        Job.load("lab/mine.yaml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: " + "[" * 5000 + "]" * 5000, "nested deeper"),
        ("a: &loop [*loop]", "nested deeper"),
        (
            "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(9)),
            "aliases",
        ),
        ("# " + "x" * 1_000_001, "larger than"),
        ("- a\n- b", "expected 'key: value'"),
        ("a: \0", "control characters"),
    ],
    ids=range(6),
)
def test_files_past_the_limits_are_refused(text, cause):
    Path("big.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        Document.read(Path("big.yaml"))


def test_python_tags_build_nothing():
    Path("tag.yaml").write_text("a: !!python/object/apply:pathlib.Path [x]")
    assert Document.read(Path("tag.yaml")).data == {"a": ["x"]}


words = st.text(st.characters(codec="utf-8", exclude_categories=["C", "Zl", "Zp"]), max_size=8)
trees = st.recursive(
    st.none() | words | st.sampled_from(["no", "null", "1e-7", "010", "~"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(words, trees, max_size=3))
def test_a_written_document_reads_back_unchanged(data):
    Document("x", data).write(Path("again.yaml"))
    assert Document.read(Path("again.yaml")).data == data
