"""CPU time of `hil report` and `hil export` as runs grow, and what `hil watch` costs a run.

python benchmarks/reports.py [--rows 1000 10000 100000] [--points 1000 10000] [--keep DIR]
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd

import hil
from hil.reports.tables import write_csv

HIL = (sys.executable, "-m", "hil")
LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def start(*arguments):
    return subprocess.Popen(
        [*HIL, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )


def start_run(values, out):
    options = [f"--set={key}={value}" for key, value in values.items()]
    return start("run", "elm-iris", *options, "--out", out)


def usage(process):
    """CPU seconds and peak megabytes of a whole process."""
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode <= 0, process.args
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def table_of(folder, rows):
    label = np.arange(rows) % 3
    features = np.random.default_rng(0).normal(label[:, None], 0.7, (rows, 4))
    table = pd.DataFrame(features, columns=list("abcd")).assign(kind=np.array(list("pqr"))[label])
    table.to_csv(folder / f"{rows}.csv", index=False)
    return {"data.source": str(folder / f"{rows}.csv"), "data.target": "kind"}


def present(title, run, values):
    if not run.exists():
        usage(start_run(values, run))  # not in this process, whose peak memory children inherit
    commands = {
        "report": ["report", run],
        "netCDF": ["export", run, run / "export.nc", "--force"],
        "CSV": ["export", run, run / "export.csv", "--force"],
    }
    costs = {name: usage(start(*command)) for name, command in commands.items()}
    cells = [f"{name} {seconds:.1f} s, {peak:.0f} MB" for name, (seconds, peak) in costs.items()]
    size = (run / "report.html").stat().st_size / 1e6
    print(f"{title:>15}:", "; ".join(cells), f"; page {size:.2f} MB", flush=True)


def against_pandas(run, folder):
    frame = hil.load(run)[["power", "raw_power", "input_power", "label"]].to_dataframe()
    frame = frame.reset_index()
    began = time.process_time()
    write_csv(
        {name: frame[name].to_numpy(str if name == "label" else None) for name in frame},
        folder / "ours.csv",
    )
    between = time.process_time()
    frame.to_csv(folder / "theirs.csv", index=False)
    ours, theirs = between - began, time.process_time() - between
    assert pd.read_csv(folder / "ours.csv").equals(pd.read_csv(folder / "theirs.csv"))
    print(f"{len(frame):,} lines of CSV: {ours:.2f} s, and pandas {theirs:.2f} s", flush=True)


def watching(folder, rows):
    values = table_of(folder, rows)
    alone = usage(start_run(values, folder / "alone"))[0]
    run, began = start_run(values, folder / "watched"), time.monotonic()
    while not (folder / "watched" / "run.sqlite-wal").exists():
        time.sleep(0.1)
    time.sleep(1)
    watcher = start("watch", folder / "watched", "--no-browser")
    try:
        url = re.search(r"http://127\.0\.0\.1:\d+/", watcher.stdout.readline())[0]
        while b">Running<" in LOCAL.open(url).read():
            time.sleep(1)
    finally:
        watcher.terminate()
    watched, own = usage(run)[0], usage(watcher)[0]
    assert hil.load(folder / "alone").equals(hil.load(folder / "watched"))
    print(
        f"A run of {rows:,} rows: {alone:.1f} s alone, {watched:.1f} s watched, with the same data."
        f" The watcher used {own:.1f} s in {time.monotonic() - began:.0f} s of wall time."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[1000, 10_000, 100_000])
    parser.add_argument("--points", type=int, nargs="*", default=[1000, 10_000])
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        for rows in options.rows:
            present(f"{rows:,} rows", folder / f"rows-{rows}", table_of(folder, rows))
        for points in options.points:
            sweep = {
                "comb.power": {"from": "10 mW", "to": "300 mW", "points": points // 50},
                "bench.fiber.length": {"from": "0.1 km", "to": "2 km", "points": 50},
            }
            values = {"sweep": sweep, "readout.splits": 5}
            present(f"{points:,} points", folder / f"points-{points}", values)
        if options.rows:
            against_pandas(folder / f"rows-{max(options.rows)}", Path(scratch))
            watching(Path(scratch), min(max(options.rows), 30_000))


if __name__ == "__main__":
    main()
