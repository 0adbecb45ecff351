import json
import socket
import time
from pathlib import Path

import numpy as np
import pytest
from live_bench import LiveBench, wait_for, write_rows

import hil
from hil import transcripts, transcripts_recorder
from hil.simulators.emulators.rack import Rack
from hil.store import Store
from hil.transcripts import ReplayError, Secrets, read_transcript


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return dict([write_rows(tmp_path_factory.mktemp("rows") / "rows.csv", 10).split("=", 1)])


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, rows):
    return run(rows, "emulated", out=tmp_path_factory.mktemp("runs") / "run").run


def run(values, backend, bench="comb-lab", **options):
    return hil.run("elm-iris", bench=bench, backend=backend, set=values, **options)


def lines_of(folder):
    return Path(folder, "transcript.jsonl").read_text().splitlines(keepends=True)


def edited(lines):
    Path("edited.jsonl").write_text("".join(lines))
    return "edited.jsonl"


def assert_replays(folder, values, monkeypatch, rtol=0.0):
    monkeypatch.setattr(socket.socket, "connect", None)
    monkeypatch.setattr("serial.Serial", None)
    again = run(values, "replay", transcript=folder, out="again")
    assert again.backend == "replay"
    with Store.open(Path(folder)) as first, Store.open(again.run) as second:
        assert first.stage_names() == second.stage_names() != []
        for stage in first.stage_names():
            assert np.array_equal(first.readings(stage).values, second.readings(stage).values)
    np.testing.assert_allclose(hil.load(again).power, hil.load(folder).power, rtol=rtol)


def test_an_emulated_run_replays_exactly_with_no_address(recorded, rows, monkeypatch):
    header = json.loads(lines_of(recorded)[0])
    assert (header["recorded_on"], header["seed"], header["clock"]) == ("emulator", 0, "virtual")
    assert_replays(recorded, rows, monkeypatch)


def test_a_run_in_wall_time_replays_with_its_commits_and_seed_checks(rows, monkeypatch, tmp_path):
    with LiveBench(tmp_path, speed=100, values={"noise": True}) as live:
        first = run(rows, "hardware", live.file, out="run").run
    _, header, records = read_transcript(first)
    assert (header.clock, header.speed) == ("wall", 100)
    assert {r.data for r in records if r.kind == "due"} == {b"commit", b"seed check"}
    # The drift correction sees each trigger at the time of its command, a moment later.
    assert_replays(first, rows, monkeypatch, rtol=1e-4)


@pytest.mark.parametrize(
    ("victim", "kind", "failure"),
    [("detector", "missing", "timeout"), ("selector", "dropped", ""), ("detector", "garbled", "")],
)
def test_a_run_that_recovered_replays(victim, kind, failure, rows, monkeypatch, capsys):
    enter = Rack.__enter__

    def with_a_fault(rack):
        rack.emulators[victim].inject(kind, after=70)
        return enter(rack)

    monkeypatch.setattr(Rack, "__enter__", with_a_fault)
    values = rows | {"bench.instruments.detector.timeout": "0.5 s"}
    first = run(values, "emulated", out="run").run
    assert "reconnecting" in capsys.readouterr().err
    assert failure in {record.failure for record in read_transcript(first).records}
    assert_replays(first, values, monkeypatch)
    assert "reconnecting" in capsys.readouterr().err


def test_a_difference_is_reported_once_and_with_no_alarm(recorded, rows, command):
    lines = lines_of(recorded)
    number = max(n for n, line in enumerate(lines, start=1) if ":READ?" in line)
    lines[number - 1] = lines[number - 1].replace(":READ?", ":MEAS?")
    options = ("--bench", "comb-lab", "--backend", "replay", "--set", f"data={rows['data']}")
    status, out, err = command("run", "elm-iris", *options, "--transcript", edited(lines))
    text = " ".join((out + err).split())
    assert status == 1
    assert (
        f"edited.jsonl, line {number}: the replay differs on the detector's link"
        r" expected: write ':MEAS?\n' got: write ':READ?\n'"
    ) in text
    assert "LIGHT" not in text
    assert "reconnecting" not in text


def test_traffic_left_over_or_lacking_fails(recorded, rows):
    lines = lines_of(recorded)
    extra = '{"t": 0, "link": "laser", "write": "*RST"}\n'
    with pytest.raises(ReplayError, match=r"expected: write '\*RST'\n +got: +nothing more"):
        run(rows, "replay", transcript=edited([*lines[:-1], extra, lines[-1]]))
    with pytest.raises(ReplayError, match=r"(?s)after line 400.*nothing more.*cut short"):
        run(rows, "replay", transcript=edited([*lines[:400], lines[400][:9]]))


@pytest.mark.parametrize(
    ("number", "text", "message"),
    [
        (1, "run: 7", "not a transcript"),
        (1, '{"format": "hil-transcript", "version": 2}', "version 2"),
        (1, '{"format": "hil-transcript", "version": 1}', "line 1: damaged"),
        (5, '{"t": 0, "link": "las', "line 5: damaged"),
        (5, '{"t": 0, "link": "oven", "write": ""}', "line 5: damaged"),
        (5, '{"t": "noon", "link": "laser", "write": ""}', "line 5: damaged"),
        (5, '{"t": 0, "link": "laser", "read": "xy", "hex": true}', "line 5: damaged"),
        pytest.param(5, "[" * 100_000, "line 5: damaged", id="nested"),
    ],
)
def test_a_damaged_file_is_refused(number, text, message, recorded):
    lines = lines_of(recorded)[:9]
    lines[number - 1] = text + "\n"
    with pytest.raises(hil.InputError, match=message):
        read_transcript(Path(edited(lines)))


def test_what_cannot_be_replayed_is_refused_before_a_run_is_stored(recorded, rows, monkeypatch):
    other = rows | {"bench.instruments.laser.driver": "itla"}
    for values, options, message in (
        (rows, {}, "needs --transcript"),
        (rows, {"transcript": "."}, "cannot read a transcript"),
        (rows, {"transcript": recorded, "seed": 3}, "seed 0, not 3; use --seed 0"),
        (other, {"transcript": recorded}, "santec-tsl570 as the laser, where this bench has itla"),
    ):
        with pytest.raises(hil.InputError, match=message):
            run(values, "replay", **options)
    monkeypatch.setattr(transcripts, "MAX_BYTES", 1000)
    with pytest.raises(hil.InputError, match="at most"):
        run(rows, "replay", transcript=recorded)
    assert not Path("runs").exists()


def test_a_killed_run_keeps_its_transcript_and_a_resume_adds_one(tmp_path):
    with LiveBench(tmp_path, speed=100, rows=10) as live:
        process = live.start_run()
        wait_for(live.lit)
        wait_for(lambda: ":POW:STAT 1" in "".join(lines_of("run")))
        process.kill()
        wait_for(lambda: not live.lit())
        before = lines_of("run")
        hil.resume("run")
    assert lines_of("run") == before
    assert read_transcript(Path("run")).records[-1].kind != "end"
    assert read_transcript(Path("run/transcript-2.jsonl")).header.resumed
    with pytest.raises(hil.InputError, match="recorded by a resume"):
        run({}, "replay", transcript="run/transcript-2.jsonl")


def test_a_transcript_that_cannot_be_written_ends_no_run(rows, monkeypatch, capsys):
    monkeypatch.setattr(transcripts_recorder, "DISK_RESERVE", 1 << 62)
    assert run(rows, "emulated").status == "finished"
    assert capsys.readouterr().err.count("is incomplete (the disk is nearly full)") == 1


def test_no_password_is_recorded_or_needed_for_a_replay():
    def use(backend, password, **traffic):
        laser = {"driver": "keysight-laser", "options": {"password": password}}
        login = {"user": "lab", "password": password}
        parts = {"laser": laser, "detector": {"driver": "yokogawa-aq6370", "options": login}}
        with hil.open("comb-ideal", backend, {"instruments": parts}, **traffic) as bench:
            bench.laser.set(wavelength="1550 nm", power="1 mW", emission=True)
            return bench.laser.get("emission")

    assert use("emulated", "hunter2", record="wire.jsonl")
    text = Path("wire.jsonl").read_text()
    assert "hunter2" not in text.lower()
    assert r'":LOCK 0,<secret>\n"' in text
    assert r'"<secret>\r\n"' in text
    assert use("replay", "other", transcript="wire.jsonl")


def test_an_echoed_password_is_hidden_but_not_the_same_digits_in_a_reading():
    secrets = Secrets("1234")
    assert secrets.hide_in_reply(b'-224,"bad;:LOCK 0,1234"') == b'-224,"bad;:LOCK 0,<secret>"'
    assert secrets.hide_in_reply(b"1.1234E-3,1234.5") == b"1.1234E-3,1234.5"
    assert secrets.hide_in_request(b"KEY abc\n") == b"<secret>\n"
    assert secrets.hide_in_reply(b"key ABC\n") == b"<secret>\n"
    assert secrets.restore(b"<secret>\n") == b"KEY abc\n"


def test_a_deadline_that_ran_out_between_two_calls_is_replayed(monkeypatch):
    def use(backend, **traffic):
        values = {"instruments.detector.timeout": "0.3 s"}
        bench = hil.open("comb-lab", backend, values, **traffic)
        with bench, pytest.raises(hil.HilError, match="no reply to"):
            bench.detector.get("wavelength")

    def dawdle(self, data, timeout, secret=False):
        write(self, data, timeout, secret)
        if b"CORR:WAV" in data:
            time.sleep(timeout)

    write = transcripts_recorder._Tap.write
    monkeypatch.setattr(transcripts_recorder._Tap, "write", dawdle)
    use("emulated", record="wire.jsonl")
    assert '"close": "", "failure": "timeout"' in Path("wire.jsonl").read_text()
    use("replay", transcript="wire.jsonl")
