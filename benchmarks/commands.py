"""Whole-process time and memory of every command, on small and large inputs. Needs POSIX.

python benchmarks/commands.py [start] [small] [large] [cold] [python]
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

HIL = str(Path(sys.executable).with_name("hil"))

SMALL = """
list
new mine
plan elm-iris --bench comb-lab
run wine.yaml --out wine
run digits.yaml --out digits
run elm-iris --bench comb-lab --backend emulated --out emulated
predict digits digits.csv
analyze digits --set readout.model=logistic
resume digits
compare digits
report digits
export digits digits.nc
check comb-lab
calibrate comb-lab --write calibrated.yaml
run reservoir-lorenz
run reservoir-lorenz --bench reservoir-lab
run constellation-compress --out link
compress link link --out codes.npz
restore codes.npz --out densities.npz
"""
LARGE = """
run 10000.yaml
run 100000.yaml --out large
run 100000.yaml --bench comb-lab
plan 100000.yaml --bench comb-lab
predict large 100000.csv
analyze large --set readout.model=logistic
report large
export large large.csv
run series-100000.yaml
run series-1000000.yaml --out series
report series
run wine.yaml --set 'sweep={comb.depth: {from: 0.5, to: 2, points: 1000}}'
run wine.yaml --set 'sweep={comb.depth: {from: 0.5, to: 2, points: 10000}}' --out sweep
report sweep
"""
COLD = """
run elm-iris
run reservoir-lorenz
run constellation-compress
"""


def measure(*arguments, **environment):
    """Wall seconds and peak megabytes of one process."""
    start = time.perf_counter()
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def write_rows(count, name="rows.csv", target="class"):
    generator = np.random.default_rng(0)
    label = generator.integers(3, size=count)
    table = np.column_stack([generator.normal(label[:, None], 0.7, (count, 4)), label])
    np.savetxt(name, table, "%.5g", ",", header=f"a,b,c,d,{target}", comments="")


def write_inputs():
    """In a process of its own, since a child's peak memory starts from its parent's."""
    from sklearn import datasets

    generator = np.random.default_rng(0)
    for name in ("wine", "digits"):
        getattr(datasets, f"load_{name}")(as_frame=True).frame.to_csv(f"{name}.csv", index=False)
    for count in (10_000, 100_000):
        write_rows(count, f"{count}.csv", "target")
    for name in ("wine", "digits", 10_000, 100_000):
        data = f"{{source: {name}.csv, target: target}}"
        Path(f"{name}.yaml").write_text(f"experiment: elm\ndata: {data}")
    for count in (100_000, 1_000_000):
        step = np.arange(count)
        level = np.sin(0.3 * step) * np.sin(0.011 * step) + generator.normal(0, 0.05, count)
        np.savetxt(f"series-{count}.csv", level, "%.5f", header="level", comments="")
        data = f"{{source: series-{count}.csv, horizon: 3}}"
        Path(f"series-{count}.yaml").write_text(f"experiment: reservoir\ndata: {data}")


def each_of(commands, cold=False):
    for command in commands.strip().splitlines():
        cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=".")} if cold else {}
        seconds, memory = measure(HIL, *shlex.split(command), **cache)
        print(f"{seconds:7.1f} s {memory:5.0f} MB  {'cold: ' * cold}hil {command}", flush=True)


def start():
    commands = {
        "import sklearn.linear_model": (sys.executable, "-c", "import sklearn.linear_model"),
        "hil --help": (HIL, "--help"),
        "hil run elm-iris": (HIL, "run", "elm-iris"),
    }
    rounds = [[measure(*command)[0] for command in commands.values()] for _ in range(7)]
    best = np.min(rounds, axis=0)
    for name, seconds in zip(commands, best, strict=True):
        print(f"{name:30}{seconds:6.2f} s  {seconds / best[0]:5.2f}x")


def python():
    import hil

    rows, comb = np.random.default_rng(0).normal(size=(100_000, 13)), hil.CombTransformer()
    run = hil.run("wine.yaml")
    for name, call in {
        "hil.run of Wine": lambda: hil.run("wine.yaml"),
        "hil.load": lambda: hil.load(run),
        "hil.predict": lambda: hil.predict(run, "wine.csv"),
        "hil.open, on emulators": lambda: hil.open("comb-lab", backend="emulated").close(),
        "CombTransformer, 178 rows": lambda: comb.fit_transform(rows[:178]),
        "CombTransformer, 100,000 rows": lambda: comb.fit_transform(rows),
    }.items():
        times = []
        for _ in range(1 if "100,000" in name else 2):
            began = time.perf_counter()
            call()
            times.append(f"{time.perf_counter() - began:.3f} s")
        print(f"{name:32}{', then '.join(times)}", flush=True)


if __name__ == "__main__":
    parts = {
        "start": start,
        "small": lambda: each_of(SMALL),
        "large": lambda: each_of(LARGE),
        "cold": lambda: each_of(COLD, cold=True),
        "python": python,
    }
    here = str(Path(__file__).resolve().parent)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        measure(sys.executable, "-c", "import commands; commands.write_inputs()", PYTHONPATH=here)
        for part in sys.argv[1:] or parts:
            parts[part]()
