"""The full Sprott task as a whole `hil run`, beside a script on reservoirpy and SciPy.

Both use one core, the same series and the same reservoir. The script is handed its series and
works out no controls; `hil run` makes the series, scores both controls and stores the run. It
needs POSIX. `python benchmarks/sprott.py 220` times the script on 220 of each system's 1,100
sections, and scales its time up.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

for pool in ("OMP", "OPENBLAS", "NUMBA"):
    os.environ[f"{pool}_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
from commands import HIL  # noqa: E402
from reservoirpy.nodes import Reservoir  # noqa: E402
from scipy import linalg, signal  # noqa: E402

import hil  # noqa: E402
from hil.experiments.reservoir.protocol import SPROTT_SYSTEMS  # noqa: E402
from hil.experiments.reservoir.signatures import sprott_sections  # noqa: E402
from hil.job import Job  # noqa: E402
from hil.simulators.reservoirs import network  # noqa: E402

REFERENCES, TESTS, WARMUP, FITTED, RIDGE = 100, 1000, 1000, 1000, 1e-2


def ours(tests, folder):
    """CPU seconds, peak megabytes and metrics."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    arguments = ("--set", f"data.tests={tests}", "--out", folder, "--json")
    output = subprocess.check_output([HIL, "run", "reservoir-sprott", *arguments])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, after.ru_maxrss / 1024, json.loads(output)["metrics"]


def theirs(sections, part):
    """The signatures, and the share of test sections that are nearest to a wrong mean."""
    reservoir = Reservoir(
        W=network(part, 0), Win=part.mask(0)[:, None], bias=part.bias, lr=1 - part.alpha
    )
    taps = [signal.bessel(order, 1, analog=True)[1][1:] for order in range(1, 6)]
    signatures = np.empty((*sections.shape[:2], len(taps) * part.nodes))
    penalty = RIDGE**2 * np.eye(signatures.shape[-1])
    for index in np.ndindex(sections.shape[:2]):
        series = sections[index]
        states = reservoir.run(series[:-1, None])[WARMUP - 4 :]
        features = np.hstack([signal.lfilter(each, 1, states, axis=0) for each in taps])[4:]
        gram, overlap = features.T @ features + penalty, features.T @ series[WARMUP + 1 :]
        signatures[index] = linalg.cho_solve(linalg.cho_factor(gram), overlap)
    means = signatures[:REFERENCES].mean(axis=0)
    distances = [np.linalg.norm(signatures[REFERENCES:] - mean, axis=-1) for mean in means]
    return signatures, np.mean(np.argmin(distances, axis=0) != np.arange(len(means)))


def main(timed):
    with tempfile.TemporaryDirectory() as scratch:
        ours(1, Path(scratch, "compiling"))
        seconds, memory, metrics = ours(TESTS, Path(scratch, "run"))
        stored = hil.load(Path(scratch, "run"))["signature"].values[:timed]
    wrong = metrics["error_rate_euclidean"]
    print(f"hil run: {seconds:.1f} s, {memory:.0f} MB, {100 * wrong:.3f} % wrong", flush=True)
    sections = sprott_sections(SPROTT_SYSTEMS, timed, WARMUP + FITTED + 1)
    start = time.process_time()
    signatures, wrong = theirs(sections, Job.load("reservoir-sprott").bench.reservoir)
    peer = (time.process_time() - start) * (REFERENCES + TESTS) / timed
    print(f"reservoirpy and SciPy: {peer:.1f} s ({peer / seconds:.1f}x)")
    print(f"  {100 * wrong:.3f} % wrong, of the first {timed - REFERENCES} tests of each system")
    apart = np.linalg.norm(stored - signatures, axis=-1) / np.linalg.norm(signatures, axis=-1)
    print(f"signatures differ by {apart.max():.1e} at most")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else REFERENCES + TESTS)
