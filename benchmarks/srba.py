"""Time SRBA's 500 km traces beside gnlse and OptiCommPy, at equal drift of the Hamiltonian.

    python benchmarks/srba.py

Ours is charged for its checks and repeats. The peers are given our grid and their cheapest setting.
"""

import json
import os
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
from solver import SPACING, iris_combs, peer_python
from solver_peers import best_time

from hil.parts import Fiber
from hil.simulators.field_probe import trace

FIBER = Fiber.model_construct(length=500e3, beta2=-23e-27, gamma=1.2e-3)
DISTANCES = np.linspace(0, FIBER.length, 2001)
DRIFT = 1e-5
CASES = [("ASYM", 0.05), ("ASYM", 0.27), ("ASYM", 0.6), ("unencoded", 0.15), ("unencoded", 0.45)]


def launched(name, power, points):
    if name == "ASYM":
        return iris_combs(power, 1, points)[0][0]
    return np.sqrt(power) * np.exp(1j * np.cos(2 * np.pi * np.arange(points) / points))


def run_peers(field):
    request = {
        "field": np.c_[field.real, field.imag].tolist(),
        "fibre": (1 / (SPACING * len(field)), FIBER.length, FIBER.beta2, FIBER.gamma),
        "taps": len(DISTANCES),
        "drift": DRIFT,
    }
    reply = subprocess.check_output(
        [peer_python(), Path(__file__).with_name("srba_peers.py")],
        input=json.dumps(request).encode(),
        env=os.environ | {"TQDM_DISABLE": "1", "OMP_NUM_THREADS": "1"},
    )
    return json.loads(reply)


def main():
    print("| Comb | Points | Ours | gnlse | OptiCommPy |\n| --- | ---: | ---: | ---: | ---: |")
    for name, power in CASES:
        lines = np.fft.fftshift(np.fft.fft(launched(name, power, 63), norm="forward"))
        run = partial(trace, lines, SPACING, FIBER, DISTANCES, DRIFT)
        _, drift, _, points, _ = run()[len(DISTANCES) :]
        ours = best_time(run)
        cells = [f"{name}, {power} W", f"{points:.0f}", f"{ours:.3f} s, {drift:.0e}"] + [
            f"{seconds:.2f} s, {theirs:.0e} ({seconds / ours:.0f}x)"
            for seconds, theirs in run_peers(launched(name, power, int(points))).values()
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
