"""`hil` in its own process, on the hardware back-end, against emulators that we can look into."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

import hil
from hil.bench import Bench
from hil.clock import WallClock
from hil.job import read_bench
from hil.simulators.emulators.rack import Rack
from hil.store import DATABASE, Store

HIL = (sys.executable, "-m", "hil")


def wait_for(condition, patience=30.0):
    """Seconds until the condition held."""
    start = time.monotonic()
    while not condition():
        assert time.monotonic() - start < patience, "waited in vain"
        time.sleep(0.005)
    return time.monotonic() - start


def write_rows(path, count):
    generator = np.random.default_rng(0)
    label = np.arange(count) % 2
    table = np.column_stack([generator.normal(label[:, None], 0.5, (count, 4)), label])
    np.savetxt(path, table, "%.4g", ",", header="a,b,c,d,class", comments="")
    return f"data={{source: {json.dumps(str(path))}, target: class}}"


class LiveBench:
    def __init__(self, folder, base="comb-lab", speed=50, rows=12, values=None):
        self.folder, self.file = Path(folder), Path(folder, "live.yaml")
        self.document = read_bench(base, {"noise": False, "emulated.speed": speed} | (values or {}))
        self.rack = Rack(self.document.validate(Bench), WallClock(speed))
        self.options = ["--bench", self.file, "--set", write_rows(self.folder / "rows.csv", rows)]
        self.triggers = []  # the wall time of each reading that the detector took
        self.stack = ExitStack()

    def __enter__(self):
        self.stack.enter_context(self.rack)
        live = {f"instruments.{name}.address": at for name, at in self.rack.addresses.items()}
        self.document.with_values(live, literal=True).write(self.file)
        note = self.rack.path.note
        self.rack.path.note = lambda *call: (self.triggers.append(time.monotonic()), note(*call))
        return self

    def __exit__(self, *error):
        self.stack.close()

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [*HIL, *map(str, arguments)], text=True, start_new_session=True, **pipes | options
        )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def start_run(self, out="run", *more, **options):
        arguments = ("--backend", "hardware", "--out", self.folder / out, "--json", *more)
        return self.start("run", "elm-iris", *self.options, *arguments, **options)

    def lit(self):
        """The sources that are on."""
        with self.rack.lock:
            switches = (("laser", "emission"), ("amplifier", "enabled"))
            return {name for name, key in switches if self.rack.twins[name].set_points[key]}

    def power(self, out="run"):
        return hil.load(self.folder / out).power.values


def watchdog_of(process):
    (child,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return int(child)


def _twice(process):
    for _ in range(2):
        process.send_signal(signal.SIGINT)
        time.sleep(0.01)


ENDINGS = {
    "kill -9": lambda bench, process: process.kill(),
    "kill -9 of the group": lambda bench, process: os.killpg(process.pid, signal.SIGKILL),
    "freeze": lambda bench, process: process.send_signal(signal.SIGSTOP),
    "Ctrl-C twice": lambda bench, process: _twice(process),
    "SIGTERM": lambda bench, process: process.terminate(),
    "SIGHUP": lambda bench, process: process.send_signal(signal.SIGHUP),
    "watchdog killed": lambda bench, process: os.kill(watchdog_of(process), signal.SIGKILL),
    "hil off": lambda bench, process: bench.start("off", bench.file),
}
PASSING = ("late", "partial", "garbled", "missing", "dropped", "reboot")


def mishap(bench, kind, moment, victim="selector"):
    """Strike a run `moment` seconds after its light came on, and carry it through to its end.

    Returns the seconds until the light was off and the seconds of readings lost beyond the block
    in flight, or None for each if the run rode the fault out.
    """
    process = bench.start_run()
    wait_for(bench.lit)
    time.sleep(moment)
    emulator = bench.rack.emulators[victim]
    if kind in PASSING:
        emulator.inject(kind)
        _, errors = process.communicate(timeout=60)
        assert (process.returncode, emulator.delivered.total(), bench.lit()) == (0, 1, set()), (
            errors
        )
        return None, None
    if kind == "dead":
        emulator.kill()
    else:
        ENDINGS[kind](bench, process)
    # What cannot be reached stays on, and so does an unreachable amplifier's seed.
    excused = {"laser": {"laser"}, "amplifier": {"laser", "amplifier"}}.get(victim, set())
    off_after = wait_for(lambda: bench.lit() <= (excused if kind == "dead" else set()))
    _, errors = process.communicate(timeout=60)
    assert process.returncode != 0, errors
    assert "Traceback" not in errors, errors
    emulator.revive()
    wait_for(lambda: not bench.lit())
    assert hil.load(bench.folder / "run").status in ("interrupted", "failed")
    lost = bench.triggers[_stored_triggers(bench.folder / "run") : -9]
    resumed = bench.start("resume", bench.folder / "run", "--json")
    out, errors = resumed.communicate(timeout=60)
    assert (resumed.returncode, bench.lit()) == (0, set()), errors
    assert json.loads(out)["status"] == "finished"
    return off_after, lost[-1] - lost[0] if lost else 0.0


def _stored_triggers(run):
    count = 0
    with suppress(hil.HilError), Store.open(run) as store:
        for stage in store.stage_names():
            count += len(store.readings(stage).time)
    assert (run / DATABASE).exists()
    return count
