"""The simulated FIR bank beside SciPy and NumPy, in CPU time on one core."""

import sys
import time
import timeit
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.drivers.fir_rig import bessel_bank

TAPS = [signal.bessel(order, 1, analog=True)[1][1:] for order in range(1, 6)]
REVERSED = np.array([np.pad(taps[::-1], (5 - len(taps), 0)) for taps in TAPS])


def with_lfilter(samples):
    return np.hstack([signal.lfilter(taps, 1.0, samples, axis=0) for taps in TAPS])


def with_ndimage(samples):
    sums = np.empty((len(samples), 5, samples.shape[1]))
    for index, taps in enumerate(TAPS):
        origin = -(len(taps) // 2)
        ndimage.convolve1d(samples, taps, 0, sums[:, index], "constant", origin=origin)
    return sums.reshape(len(samples), -1)


def with_matmul(samples):
    windows = sliding_window_view(np.pad(samples, ((4, 0), (0, 0))), 5, axis=0)
    return (REVERSED @ windows.swapaxes(1, 2)).reshape(len(samples), -1)


def compare(rows, channels):
    samples, design = np.random.default_rng(0).normal(size=(rows, channels)), bessel_bank(channels)
    ours, times = design.apply(samples, False), []
    for way in (lambda x: design.apply(x, False), with_lfilter, with_ndimage, with_matmul):
        assert np.abs(way(samples) - ours).max() < 1e-12
        number = max(10**6 // samples.size, 1)
        timer = timeit.Timer(lambda way=way: way(samples), timer=time.process_time)
        times.append(min(timer.repeat(5, number)) / number)
    print(f"{rows:8} {channels:8}", *(f"{seconds * 1e3:9.3f}" for seconds in times))


if __name__ == "__main__":
    print("    rows channels  ours, ms   lfilter   ndimage    matmul")
    with threadpool_limits(1):
        for size in ((2001, 8), (22_000, 20), (22_000, 100), (100_000, 8), (1_000_000, 8)):
            compare(*size)
