"""Time per reading and memory along a million simulated readings. Needs Linux."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from commands import write_rows

from hil import runs
from hil.job import Job

ROWS = 111_112  # of nine readings


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    write_rows(ROWS)
    job = Job.load("elm-iris", "comb-lab", {"data": "{source: rows.csv, target: class}"})
    log = []

    def note(stage, done, readings):
        if stage.name == "rows":
            log.append((done, time.perf_counter(), resident_megabytes()))

    assert (
        runs.start(job, job.backend("sim"), None, runs.Audience(progress=note)).status == "finished"
    )

done, seconds, memory = np.array(log).T
marks = np.linspace(0, ROWS, 6)
pace = np.diff(np.interp(marks, done, seconds)) / np.diff(marks) / 9 * 1e6
for mark, microseconds in zip(marks[1:], pace, strict=True):
    megabytes = np.interp(mark, done, memory)
    print(f"to {mark * 9:9,.0f}: {microseconds:5.1f} µs a reading, {megabytes:4.0f} MB")
