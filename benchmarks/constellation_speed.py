"""Time the mixture fit beside scikit-learn's, and weigh `hil compress` on many constellations.

    python benchmarks/constellation_speed.py

Times are CPU times on one thread. Measuring memory needs Linux.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from hil.experiments.constellation.compressors import fit
from hil.experiments.constellation.densities import IDEAL, Mixtures, grid_variance
from hil.experiments.constellation.storage import save_model

# A child's ru_maxrss starts from its parent's, so the child reads its own peak.
WEIGHED = """
import atexit, pathlib, re, time
from hil.cli import main
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
atexit.register(lambda: print(peak(), time.process_time()))
main()
"""


def noisy(snr_db, size, rng):
    return Mixtures.on_the_grid(5 / 10 ** (np.asarray(snr_db, float) / 10)).sample(size, rng)


def scikit_learn(points, variance):
    """From our starting point, so that it runs no k-means, and with our stopping rule."""
    return GaussianMixture(
        16,
        tol=1e-4,
        init_params="random_from_data",
        weights_init=np.full(16, 1 / 16),
        means_init=np.c_[IDEAL.real, IDEAL.imag],
        precisions_init=np.tile(np.eye(2) / variance, (16, 1, 1)),
    ).fit(points)


def best_of_three(work):
    times = []
    for _ in range(3):
        began, result = time.process_time(), work()
        times.append(time.process_time() - began)
    return min(times), result


def race(snr_db, size, rng, count=20):
    symbols = noisy([snr_db] * count, size, rng)
    points = np.stack([symbols.real, symbols.imag], axis=-1)
    ours, mixtures = best_of_three(lambda: Mixtures.fit(symbols))
    theirs, fitted = best_of_three(lambda: list(map(scikit_learn, points, grid_variance(symbols))))
    gap = abs(mixtures.score(symbols) - list(map(GaussianMixture.score, fitted, points))).max()
    print(
        f"{snr_db:2} dB, {size:5} symbols: {1e3 * ours / count:6.3f} ms against"
        f" {1e3 * theirs / count:6.1f} ms, {theirs / ours:4.0f}x; scores differ by {gap:.0e}"
    )


def weigh(count, folder, rng):
    source, out = folder / f"{count}.npz", folder / f"codes-{count}.npz"
    np.savez(source, symbols=noisy(rng.uniform(16, 31, count), 2048, rng))
    command = [
        sys.executable,
        "-c",
        WEIGHED,
        "compress",
        folder / "model.npz",
        source,
        "--out",
        out,
    ]
    peak, seconds = subprocess.check_output(command, text=True).split()[-2:]
    print(
        f"{count:6} constellations: {int(peak) * 1024 / 1e6:.0f} MB peak, {float(seconds):.1f} s;"
        f" {source.stat().st_size / 1e6:.0f} MB become {out.stat().st_size / 1e3:.0f} kB"
    )


def main():
    rng = np.random.default_rng(0)
    with threadpool_limits(1):
        for snr_db, size in (
            *((snr_db, 2048) for snr_db in (30, 24, 20, 17, 15)),
            (20, 256),
            (20, 20480),
        ):
            race(snr_db, size, rng)
    with tempfile.TemporaryDirectory() as name:
        save_model(fit(noisy(rng.uniform(16, 31, 500), 2048, rng)), Path(name) / "model.npz")
        for count in (1000, 10_000):
            weigh(count, Path(name), rng)


if __name__ == "__main__":
    main()
