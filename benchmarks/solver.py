"""Time the solver beside gnlse, OptiCommPy and a batched scipy.fft RK4IP, at equal error.

    python benchmarks/solver.py

The first run installs the two peers into .venv-solver-peers: gnlse needs NumPy 1.
"""

import json
import os
import pickle
import subprocess
import time
import venv
from functools import partial
from pathlib import Path

import numpy as np
import scipy.fft
from scipy.special import jv
from sklearn.datasets import load_iris
from solver_peers import TOLERANCE, Case, best_time, coarsest, step_counts

from hil.simulators.nls import propagate

PEERS = ["gnlse==2.0.0", "OptiCommPy==0.11.0", "numpy<2"]
ENVIRONMENT = Path(__file__).resolve().parent.parent / ".venv-solver-peers"
PEER_ROWS = 3  # the peers take one field a call, so a few rows give their time for each
SPACING = 15.625e9


def iris_combs(power, depth, points):
    """All 150 rows in the ASYM encoding, over one period."""
    rows = load_iris().data
    rows = (rows - rows.min()) / (rows.max() - rows.min())
    numbers = np.fft.fftfreq(points, 1 / points)
    lines = np.tile(np.sqrt(power) * 1j**numbers * jv(numbers, depth), (len(rows), 1))
    lines[:, np.arange(-4, 5)] *= np.c_[rows, np.ones(len(rows)), rows]
    return np.fft.ifft(lines, norm="forward"), 1 / (SPACING * points)


def qam_blocks(blocks=4, symbols=2048, baud=64e9, power=0.8e-3):
    """16-QAM in sinc pulses, at four samples a symbol."""
    levels = np.random.default_rng(0).choice([-3, -1, 1, 3], (blocks, symbols, 2))
    lines = np.zeros((blocks, 4 * symbols), complex)
    lines[:, np.fft.fftfreq(symbols, 1 / symbols).astype(int)] = np.fft.fft(levels @ [1, 1j])
    return np.fft.ifft(lines) * 4 * np.sqrt(power / 10), 1 / (4 * baud)


def cases():
    return {
        "Iris, 0.27 W, 5 km": Case(*iris_combs(0.27, 1, 64), 5e3, -23e-27, 1.2e-3),
        "Iris, 0.6 W, 4 km": Case(*iris_combs(0.6, 1, 128), 4e3, -23e-27, 1.2e-3),
        "Iris, m = 3, 0.2 W, 1.3 km": Case(*iris_combs(0.2, 3, 64), 1.3e3, -25e-27, 1.2e-3),
        "16-QAM, 80 km with loss": Case(*qam_blocks(), 80e3, -21.75e-27, 1.3e-3, 4.6e-5),
    }


def ours(case, fields, tolerance=TOLERANCE, workers=1):
    fibre = {name: getattr(case, name) for name in ("dt", "length", "beta2", "gamma", "loss")}
    return propagate(fields, **fibre, tolerance=tolerance, workers=workers)


def scipy_rk4ip(case, fields, steps):
    step = case.length / steps
    omega = 2 * np.pi * scipy.fft.fftfreq(fields.shape[-1], case.dt)
    half = np.exp((1j * case.beta2 * omega**2 - case.loss) * step / 4)

    def kerr(lines):
        field = scipy.fft.ifft(lines)
        return scipy.fft.fft(1j * case.gamma * step * (field.real**2 + field.imag**2) * field)

    lines = scipy.fft.fft(fields)
    for _ in range(steps):
        middle, k1 = half * lines, half * kerr(lines)
        k2 = kerr(middle + k1 / 2)
        k3 = kerr(middle + k2 / 2)
        k4 = kerr(half * (middle + k3))
        lines = half * (middle + (k1 + 2 * (k2 + k3)) / 6) + k4 / 6
    return scipy.fft.ifft(lines)


def peer_python():
    python = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    ready = ENVIRONMENT / "ready"
    if not ready.exists():
        venv.create(ENVIRONMENT, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet"]
        # gnlse builds with pkg_resources, which later setuptools lacks.
        subprocess.run([*install, "setuptools<81", "wheel"], check=True)
        subprocess.run([*install, "--no-build-isolation", *PEERS], check=True)
        ready.touch()
    return python


def run_peers(case, reference):
    rows = np.linspace(0, len(reference) - 1, PEER_ROWS).astype(int)
    # Plain lists, because NumPy 1 cannot unpickle the arrays of NumPy 2.
    request = (case.fields[rows].tolist(), reference[rows].tolist(), tuple(case[1:]))
    reply = subprocess.run(
        [peer_python(), Path(__file__).with_name("solver_peers.py")],
        input=pickle.dumps(request),
        stdout=subprocess.PIPE,
        env=os.environ | {"TQDM_DISABLE": "1", "OMP_NUM_THREADS": "1"},
        check=True,
    )
    return json.loads(reply.stdout)


def compare(name, case):
    count, points = case.fields.shape
    reference = ours(case, case.fields, tolerance=TOLERANCE / 10)
    batch = best_time(lambda: ours(case, case.fields)) / count
    alone = best_time(lambda: [ours(case, field) for field in case.fields]) / count
    error = case.error(ours(case, case.fields), reference)
    rows = {"propagate": ("batch", batch, error), "propagate, alone": ("one a call", alone, error)}
    rows |= run_peers(case, reference)
    rows["scipy.fft RK4IP"] = coarsest(case, reference, partial(scipy_rk4ip, case), step_counts())
    for solver, (setting, seconds, error) in rows.items():
        print(
            f"| {name} ({points}) | {solver} | {setting} | {seconds * 1e6:,.1f} | {error:.0e} "
            f"| {seconds / batch:,.1f} |",
            flush=True,
        )


def compare_cores(case):
    fields = np.tile(case.fields, (40, 1))
    one, every = (
        best_time(partial(ours, case, fields, workers=workers), clock=time.perf_counter)
        for workers in (1, None)
    )
    print(f"\n{len(fields)} fields run {one / every:.2f}x as fast on {os.cpu_count()} cores.")


def main():
    print("| Case (points) | Solver | Setting | µs a field | Error | Time over ours |")
    print("| --- | --- | --- | ---: | ---: | ---: |")
    named = cases()
    for name, case in named.items():
        compare(name, case)
    compare_cores(next(iter(named.values())))


if __name__ == "__main__":
    main()
