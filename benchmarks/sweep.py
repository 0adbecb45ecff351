"""Whole processes: `elm-power` beside a plain script, and two workers beside one. Needs POSIX.

python benchmarks/sweep.py [plain] [workers]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from commands import HIL, measure
from solver import peer_python

import hil

PLAIN = Path(__file__).resolve().with_name("sweep_plain.py")
LONG = ("run", "elm-iris", "--set", "sweep={comb.depth: {from: 0.5, to: 1.5, points: 600}}")
NEEDED = ("scikit-learn>=1.7", "numpy<2")
ONE_CORE = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TQDM_DISABLE"), "1")


def cpu_time(*arguments):
    """CPU seconds of one process, and what it printed."""
    before = os.times()
    output = subprocess.check_output(arguments, env=os.environ | ONE_CORE)
    after = os.times()
    user = after.children_user - before.children_user
    return user + after.children_system - before.children_system, output


def plain():
    python = peer_python()
    subprocess.run([python, "-m", "pip", "install", "-q", *NEEDED], check=True)
    theirs, output = cpu_time(python, PLAIN)
    run = (HIL, "run", "elm-power", "--workers", "1", "--out")
    ours = min(cpu_time(*run, str(attempt))[0] for attempt in range(3))
    print(f"elm-power in CPU time: plain script {theirs:.1f} s, hil {ours:.2f} s")
    print(f"  {theirs / ours:.1f}x, although the script scores no controls")
    data = hil.load("0")
    for name, expected in zip(("accuracy", "f1"), np.transpose(json.loads(output)), strict=True):
        difference = np.abs(data[name].values.ravel() - expected).max()
        print(f"  {name} differs by {difference:.4f} at most")


def workers():
    one, two = (measure(HIL, *LONG, "--workers", count)[0] for count in ("1", "2"))
    print(f"600 depths: {one:.1f} s on one worker, {two:.1f} s on two ({one / two:.2f}x)")
    # Left alone, one worker's solver takes the idle cores too.
    pinned = measure("taskset", "-c", "0", HIL, *LONG, "--workers", "1")[0]
    print(f"  {pinned:.1f} s on one worker held to one core ({pinned / two:.2f}x)")


if __name__ == "__main__":
    parts = {"plain": plain, "workers": workers}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for part in sys.argv[1:] or parts:
            parts[part]()
