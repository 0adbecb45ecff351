"""Whole processes: `elm-power` beside a plain script, and two workers beside one."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from commands import HIL, measure
from solver import peer_python

import hil

PLAIN = Path(__file__).resolve().with_name("sweep_plain.py")
LONG = ("run", "elm-iris", "--set", "sweep={comb.depth: {from: 0.5, to: 1.5, points: 600}}")

python = peer_python()
subprocess.run([python, "-m", "pip", "install", "--quiet", "scikit-learn", "numpy<2"], check=True)
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    start = time.perf_counter()
    plain = np.array(
        json.loads(subprocess.check_output([python, PLAIN], stderr=subprocess.DEVNULL))
    )
    theirs = time.perf_counter() - start
    print(f"elm-power as a plain script, with no controls: {theirs:.1f} s")
    for workers in ("1", "2"):
        runs = (
            ("run", "elm-power", "--workers", workers, "--out", f"{workers}-{n}") for n in range(3)
        )
        ours = min(measure(HIL, *arguments)[0] for arguments in runs)
        print(f"  hil, {workers} worker(s): {ours:.2f} s ({theirs / ours:.0f}x)")
    difference = np.abs(hil.load("1-0").accuracy.values.ravel() - plain[:, 0])
    print(f"  accuracies differ by {difference.max():.4f} at most")
    one, two = (measure(HIL, *LONG, "--workers", workers)[0] for workers in ("1", "2"))
    print(f"600 depths: {one:.1f} s on one worker, {two:.1f} s on two ({one / two:.2f}x)")
