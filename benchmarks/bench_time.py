"""Bench time in real time, with 0.5 s filters: against the plan, the floor and a plain loop."""

import json
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import hil
from hil.job import Job, choose_backend
from hil.profile import Profile

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
from live_bench import LiveBench

ROWS, LINES, SETTLE, AVERAGING = 50, 9, 0.5, 0.01


def plain_loop(bench, rows=5):
    """Seconds a row of set, wait, read through the same drivers, with no light."""
    job = Job.load("elm-iris", bench.file)
    parts = choose_backend("hardware", job.bench, 0).instruments
    for part in parts.values():
        part.connect()
    parts["detector"].set("averaging", AVERAGING)
    start = time.perf_counter()
    for row in range(rows):
        parts["encoder"].set(
            "profile", Profile.slots(192.78e12, 15.625e9, [row] * LINES, outside=0)
        )
        time.sleep(SETTLE)
        for line in range(LINES):
            parts["selector"].set(
                "profile", Profile.slots(192.78e12 + line * 15.625e9, 15.625e9, [0])
            )
            time.sleep(SETTLE)
            parts["detector"].measure()
    for part in parts.values():
        part.close()
    return (time.perf_counter() - start) / rows


for name, steps in (("comb-lab-4port", 3), ("comb-lab", 9)):
    with tempfile.TemporaryDirectory() as folder, LiveBench(folder, name, 1, ROWS) as bench:
        planning = bench.start("plan", "elm-iris", *bench.options, "--json")
        planned = json.loads(planning.communicate()[0])["duration_s"]
        start = time.perf_counter()
        assert bench.start_run().wait() == 0
        whole = time.perf_counter() - start
        data = hil.load(bench.folder / "run")
        stored = datetime.fromisoformat(data.ended) - datetime.fromisoformat(data.started)
        # From the first reference to the last, which is every row and all but one reference.
        measuring = float(data.reference_time[-1] - data.reference_time[0])
        floor = (ROWS + data.sizes["reference"] - 1) * steps * (SETTLE + AVERAGING)
        plain = plain_loop(bench)
    print(f"{name}, {ROWS} rows")
    print(
        f"  planned {planned:.1f} s; first to last record {stored.total_seconds():.1f} s;", end=" "
    )
    print(f"whole command {whole:.1f} s ({whole / planned - 1:+.1%})")
    print(f"  measuring {measuring:.1f} s against a floor of {floor:.1f} s", end=" ")
    print(f"({measuring / floor - 1:+.1%})")
    print(
        f"  {measuring / ROWS:.2f} s a row, references included; a plain loop {plain:.2f} s",
        end=" ",
    )
    print(f"({plain * ROWS / measuring:.2f}x)")
