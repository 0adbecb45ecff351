"""Whole-process times of the commands, and how a run grows with its rows. Needs POSIX."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

HIL = str(Path(sys.executable).with_name("hil"))


def measure(*arguments):
    """Wall seconds and peak megabytes of one process."""
    start = time.perf_counter()
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def write_rows(count):
    generator = np.random.default_rng(0)
    label = generator.integers(3, size=count)
    table = np.column_stack([generator.normal(label[:, None], 0.7, (count, 4)), label])
    np.savetxt("rows.csv", table, "%.5g", ",", header="a,b,c,d,class", comments="")


def main():
    commands = {
        "import sklearn.linear_model": (sys.executable, "-c", "import sklearn.linear_model"),
        "hil --help": (HIL, "--help"),
        "hil run elm-iris": (HIL, "run", "elm-iris"),
    }
    rounds = [[measure(*command)[0] for command in commands.values()] for _ in range(7)]
    best = np.min(rounds, axis=0)
    for name, seconds in zip(commands, best, strict=True):
        print(f"{name:30}{seconds:6.2f} s  {seconds / best[0]:5.2f}x")
    data = ("--set", "data={source: rows.csv, target: class}")
    for bench in ("comb-ideal", "comb-lab"):
        for count in (10_000, 100_000):
            write_rows(count)
            seconds, memory = measure(HIL, "run", "elm-iris", "--bench", bench, *data)
            print(f"{bench:12}{count:8} rows {seconds:8.1f} s {memory:6.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
