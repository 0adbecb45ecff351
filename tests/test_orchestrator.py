"""Order, limits, faults and resuming, on simulated instruments that are made to misbehave."""

import json
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import hil
from hil.bench import Bench
from hil.errors import InstrumentError, LightLostError, LimitError, LinkError, UnsafeError
from hil.job import Job, choose_backend, read_bench
from hil.light import EMISSION, MASK, PUMP, PUMP_POWER
from hil.limits import Limits
from hil.profile import BLOCK_ALL
from hil.simulators.instruments import Simulated, SimulatedPhotodiode
from hil.simulators.light_path import POWER_ON
from hil.station import Station
from hil.store import Store


class Spy:
    """Logs every setting and trigger, and runs `self.traps[n]` at the n-th trigger."""

    def __init__(self, monkeypatch):
        self.log, self.traps, self.triggers, self.parts, self.dead = [], {}, 0, {}, set()
        originals = Simulated.set, Simulated.get, Simulated.connect, SimulatedPhotodiode.trigger
        self.twin_set = originals[0]

        def reachable(part):
            if self.parts.get(part.name) is part and part.name in self.dead:
                raise LinkError(f"{part.name}: no reply")

        def set_(part, setting, value):
            reachable(part)
            self.log.append((part.clock.now(), part.name, setting, value))
            originals[0](part, setting, value)

        def get(part, setting):
            reachable(part)
            return originals[1](part, setting)

        def connect(part):
            self.parts[part.name] = part
            reachable(part)
            return originals[2](part)

        def trigger(part):
            self.triggers += 1
            self.traps.pop(self.triggers, lambda: None)()
            self.log.append((part.clock.now(), part.name, "trigger", None))
            originals[3](part)

        for name, method in (("set", set_), ("get", get), ("connect", connect)):
            monkeypatch.setattr(Simulated, name, method)
        monkeypatch.setattr(SimulatedPhotodiode, "trigger", trigger)

    def sent(self, name, setting):
        return [(time, value) for time, *key, value in self.log if key == [name, setting]]

    def tamper(self, name, setting, value):
        self.twin_set(self.parts[name], setting, value)

    def lit(self):
        return [self.parts[name].set_points[setting] for name, setting in (EMISSION, PUMP)]


@pytest.fixture
def spy(monkeypatch):
    return Spy(monkeypatch)


@pytest.fixture
def run(few_rows):
    def run(out="run", bench="comb-lab", **more):
        values = few_rows | {"bench.noise": False, "measurement.reference_every": 4} | more
        return hil.run("elm-iris", bench=bench, set=values, out=out)

    return run


@pytest.fixture
def clean(run):
    """The readings of an undisturbed run. List it ahead of `spy`."""
    return hil.load(run("clean")).power.values


def fail(error):
    def trap():
        raise error

    return trap


def measured(folder="run"):
    return int(np.isfinite(hil.load(folder).power).all("line").sum())


def test_light_comes_up_last_and_goes_down_first(spy, run):
    spy.traps[16 + 9 * 14] = fail(KeyboardInterrupt())  # the closing reference's last reading
    with pytest.raises(KeyboardInterrupt):
        run()
    (seed_on,) = [time for time, on in spy.sent(*EMISSION) if on]
    (pump_on,) = [time for time, on in spy.sent(*PUMP) if on]
    assert max(spy.sent(name, "profile")[0][0] for name in ("encoder", "selector")) + 0.5 <= seed_on
    assert seed_on + 1 <= pump_on
    ramp = [entry for entry in spy.sent(*PUMP_POWER) if entry[0] >= seed_on]
    times, powers = np.array(ramp).T
    assert powers[0] == 0.05
    assert (np.diff(powers) / np.diff(times)).max() <= 0.1 + 1e-9
    assert spy.sent("detector", "trigger")[16][0] >= times[-1] + 5
    assert [entry[1:] for entry in spy.log[-3:]] == [
        (*PUMP, False),
        (*EMISSION, False),
        ("modulator", "output", False),
    ]


def test_filters_settle_together_and_nothing_is_sent_twice(spy, run):
    spy.traps[16 + 9 * 5 + 1] = fail(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        run()
    triggers = [time for time, _ in spy.sent("detector", "trigger")][16:]
    assert np.diff(triggers) == pytest.approx(0.51)
    assert len(spy.sent("selector", "profile")) == 9 + 4 * 8 + 1
    assert len(spy.sent("laser", "wavelength")) == len(spy.sent("modulator", "depth")) == 1


@pytest.mark.parametrize("trigger", [3, 20, 26, 50, 70, 142])
def test_a_passing_fault_costs_no_reading(clean, spy, run, trigger):
    spy.traps[trigger] = fail(LinkError("detector: no reply"))
    data = hil.load(run())
    np.testing.assert_array_equal(data.power, clean)
    assert "no reply; reconnecting" in data.events


def test_rows_read_after_a_silent_reboot_are_measured_again(clean, spy, run):
    at_power_on = POWER_ON["modulator"].items()
    spy.traps[85] = lambda: [spy.tamper("modulator", *setting) for setting in at_power_on]
    np.testing.assert_array_equal(hil.load(run()).power, clean)


def test_an_encoder_that_reboots_to_blocking_is_loaded_again(clean, spy, run):
    spy.traps[82] = lambda: spy.tamper(*MASK, BLOCK_ALL)
    np.testing.assert_array_equal(hil.load(run()).power, clean)
    assert [on for _, on in spy.sent(*PUMP)][:5] == [False, True, False, True, False]


@pytest.mark.parametrize("name", ["laser", "modulator", "encoder", "selector"])
def test_a_lasting_fault_ends_safely_and_resumes(clean, spy, run, name):
    spy.traps[85] = lambda: spy.dead.add(name)
    with pytest.raises((LinkError, UnsafeError), match=f"{name}: no reply"):
        run()
    assert spy.lit() == [name == "laser", False]
    assert (hil.load("run").status, 4 <= measured() < 10) == ("failed", True)
    spy.dead.clear()
    np.testing.assert_array_equal(hil.load(hil.resume("run")).power, clean)


def test_the_seed_stays_on_while_the_amplifier_is_out_of_reach(spy, run):
    spy.traps[50] = lambda: spy.dead.add("amplifier")
    with pytest.raises(UnsafeError, match=r"(?s)STILL BE ON.*amplifier: NOT CONFIRMED.*its seed"):
        run()
    assert spy.lit() == [True, True]
    assert spy.parts["modulator"].set_points["output"] is False


def test_faults_that_allow_no_progress_are_not_retried_forever(spy, run):
    spy.traps = {trigger: fail(LinkError("detector: no reply")) for trigger in range(30, 999)}
    with pytest.raises(LinkError):
        run()
    assert (spy.triggers, spy.lit()) == (30 + 5, [False, False])


def test_an_amplifier_that_loses_its_seed_is_off_within_its_limit(clean, spy, run):
    spy.traps[85] = lambda: spy.tamper(*EMISSION, False)
    with pytest.raises(LightLostError, match="under its minimum"):
        run()
    lost = spy.sent("detector", "trigger")[83][0]
    assert lost < min(time for time, on in spy.sent(*PUMP) if time > lost and not on) < lost + 4
    assert measured() == 4
    np.testing.assert_array_equal(hil.load(hil.resume("run")).power, clean)


@pytest.mark.parametrize("commit_interval", [0.0, 60.0])
def test_losing_the_light_stops_the_run_and_withdraws_doubtful_rows(
    clean, spy, run, monkeypatch, commit_interval
):
    monkeypatch.setattr("hil.orchestrator.COMMIT_INTERVAL", commit_interval)
    spy.traps[85] = lambda: spy.parts["laser"].path.change(("attenuator", "attenuation"), 30, 0)
    with pytest.raises(LightLostError, match="light is lost"):
        run()
    assert (measured(), spy.lit()) == (0 if commit_interval else 4, [False, False])
    np.testing.assert_array_equal(hil.load(hil.resume("run")).power, clean)


@pytest.mark.parametrize("ending", ["cord back", "stopped"])
def test_rows_read_in_the_dark_between_two_references_are_not_kept(clean, spy, run, ending):
    def attenuate(loss):
        return lambda: spy.parts["laser"].path.change(("attenuator", "attenuation"), loss, 0)

    spy.traps[16 + 9 * 2 + 5] = attenuate(60)
    spy.traps[16 + 9 * 4 + 1] = attenuate(0) if ending == "cord back" else fail(KeyboardInterrupt())
    with suppress(KeyboardInterrupt):
        run()
    np.testing.assert_array_equal(hil.load(hil.resume("run")).power, clean)


def test_rows_that_are_dim_by_right_are_kept(run):
    on_the_carriers_null = {"bench": "comb-ideal", "comb.depth": 2.405, "readout.lines": 5}
    Path("few.csv").write_text("a,b,species\n" + "0,0,x\n1,1,y\n0.9,1,y\n0.01,0,x\n" * 3)
    low_power = {"comb.power": "1 mW", "bench.noise": False}
    power = hil.load(run(**on_the_carriers_null | low_power)).power.sum("line")
    assert (power > 0).all() and (power < 0.001 * power.max()).sum() == 6


def test_a_laser_turned_down_and_off_by_hand_stays_off(spy, run):
    spy.traps[40] = lambda: [
        spy.tamper("laser", *change) for change in (("power", 1e-3), ("emission", False))
    ]
    with pytest.raises(LightLostError, match="switched from outside"):
        run(**{"bench.instruments.amplifier": None, "comb.power": "10 mW"})
    assert [on for _, on in spy.sent(*EMISSION)].count(True) == 1


def test_an_rf_output_switched_off_by_hand_stays_off(spy, run):
    spy.traps[40] = lambda: spy.tamper("modulator", "output", False)
    with pytest.raises(LightLostError, match="modulator was switched from outside"):
        run()


def test_a_run_resumes_after_its_project_has_moved(clean, spy, few_rows, monkeypatch, tmp_path):
    Path("project").mkdir()
    Path("few.csv").rename("project/few.csv")
    monkeypatch.chdir("project")
    spy.traps[85] = fail(KeyboardInterrupt())
    values = few_rows | {"data.source": "few.csv", "bench.noise": False}
    with pytest.raises(KeyboardInterrupt):
        hil.run("elm-iris", bench="comb-lab", set=values, out="run")
    monkeypatch.chdir(tmp_path)
    Path("project").rename("moved")
    np.testing.assert_array_equal(hil.load(hil.resume("moved/run")).power, clean)


def test_a_bench_with_no_light_at_all_is_not_scored(run):
    with pytest.raises(LightLostError, match="is dark"):
        run(**{"bench.noise": True, "bench.attenuator.loss": "200 dB"})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_every_whole_row(spy, run, number):
    noisy = {"bench": "comb-ideal", "bench.noise": True}
    spy.traps[85] = lambda: [signal.raise_signal(number) for _ in range(2)]
    with pytest.raises(KeyboardInterrupt, match=number.name):
        run(**noisy)
    assert (hil.load("run").status, measured()) == ("interrupted", 5)
    assert spy.parts["laser"].set_points["emission"] is False
    assert hil.analyze("run").status == "interrupted"
    resumed, whole = hil.load(hil.resume("run")), hil.load(run("whole", **noisy))
    np.testing.assert_array_equal(resumed.raw_power, whole.raw_power)
    assert resumed.sizes["reference"] == whole.sizes["reference"] + 1
    assert (np.diff(resumed.reference_time) > 0).all()


def test_a_full_disk_ends_safely_and_resumes(clean, spy, run, monkeypatch):
    monkeypatch.setattr("hil.orchestrator.COMMIT_INTERVAL", 0.0)
    append, stores = Store.append, []
    monkeypatch.setattr(Store, "append", lambda *call: (stores.append(call[0]), append(*call)))
    spy.traps[50] = lambda: stores[0]._db.execute("PRAGMA max_page_count=1")
    with pytest.raises(hil.HilError, match="disk is full"):
        run()
    assert (spy.lit(), hil.load("run").status != "finished") == ([False, False], True)
    np.testing.assert_array_equal(hil.load(hil.resume("run")).power, clean)


def test_a_bug_in_a_driver_ends_safely_and_names_the_instrument(spy, run):
    spy.traps[50] = fail(ZeroDivisionError("oops"))
    with pytest.raises(InstrumentError, match="detector: its driver failed: ZeroDivisionError"):
        run()
    assert spy.lit() == [False, False]


def test_resume_refuses_changed_data_or_instruments(spy, run, command, monkeypatch):
    spy.traps[50] = fail(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        run()
    table = Path("few.csv").read_text()
    Path("few.csv").write_text(table.replace("5.1", "5.2", 1))
    status, _, err = command("resume", "run")
    assert (status, "data has changed" in err) == (2, True)
    Path("few.csv").write_text(table)
    with monkeypatch.context() as patch:
        patch.setattr(SimulatedPhotodiode, "connect", lambda part: hil.roles.Identity("A", "B"))
        status, _, err = command("resume", "run")
    assert (status, "detector: its identity has changed" in err) == (2, True)
    assert hil.load("run").status == "interrupted"
    for _ in range(2):
        assert json.loads(command("resume", "run", "--json").out)["status"] == "finished"


def test_limits_and_the_carrier_are_enforced_at_each_setting():
    bench = read_bench("comb-lab", {}).validate(Bench)
    stages = Job.load("elm-iris", "comb-lab").experiment.stages(Store.create(None, {}, {}))
    with Station.open(choose_backend("sim", bench, 0), Limits(bench), print) as station:
        with pytest.raises(LimitError, match="while the laser is off"):
            station.apply({PUMP: True})
        station.apply(list(stages)[-1].setup)
        for changes, cause in (
            ({MASK: BLOCK_ALL}, "must pass the carrier"),
            ({PUMP_POWER: 0.51}, "at most 500 mW"),
            ({("laser", "power"): float("nan")}, "not a number"),
            ({("modulator", "depth"): 8.0}, "rf_power"),
        ):
            with pytest.raises(LimitError, match=cause):
                station.apply(changes)
        station.apply({EMISSION: False})
        assert station.controls.get(PUMP) is False
