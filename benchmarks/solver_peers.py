"""The half of solver.py that runs in the peers' environment, and the timing that both use."""

import json
import math
import pickle
import sys
import time
from functools import partial
from typing import NamedTuple

import numpy as np

TOLERANCE = 1e-6


class Case(NamedTuple):
    fields: np.ndarray
    dt: float
    length: float
    beta2: float
    gamma: float
    loss: float = 0.0

    def error(self, fields, reference):
        """The worst spectral amplitude, over the root of its field's power at the fibre's end."""
        errors = np.abs(np.fft.fft(fields - reference, norm="forward")).max(axis=-1)
        powers = np.mean(np.abs(reference) ** 2, axis=-1)
        return float(np.max(errors / np.sqrt(powers)))


def best_time(run, clock=time.process_time):
    """The shortest of as many runs as fit in a second, and of two at least."""
    times = []
    while len(times) < 2 or sum(times) < 1:
        start = clock()
        run()
        times.append(clock() - start)
    return min(times)


def step_counts():
    return [{"steps": steps} for steps in sorted({round(1.15**n) for n in range(90)})]


def coarsest(case, reference, solve, settings):
    """Setting, seconds a field and error at the first setting that meets the tolerance.

    The search is free, although a user would have to pay for it.
    """
    for setting in settings:
        run = partial(solve, **setting)
        with np.errstate(all="ignore"):  # the coarsest settings may diverge
            if not case.error(run(case.fields[:1]), reference[:1]) <= TOLERANCE:
                continue
            error = case.error(run(case.fields), reference)
        if error <= TOLERANCE:
            label = ", ".join(f"{name} {value}" for name, value in setting.items())
            return label, best_time(partial(run, case.fields)) / len(case.fields), error
    raise RuntimeError(f"No setting of {solve} reaches {TOLERANCE}.")


def run_gnlse(case, fields, method, rtol):
    import gnlse

    points = fields.shape[-1]
    setup = gnlse.GNLSESetup()
    setup.resolution, setup.time_window = points, case.dt * (points - 1) * 1e12
    setup.wavelength, setup.fiber_length, setup.z_saves = 1554.6, case.length, 2
    setup.nonlinearity = case.gamma
    setup.dispersion_model = gnlse.DispersionFiberFromTaylor(
        10 * math.log10(math.e) * case.loss, [case.beta2 * 1e24]
    )
    setup.method, setup.rtol = method, rtol
    results = []
    for field in fields:
        setup.pulse_model, setup.atol = field, rtol * np.linalg.norm(field) / points
        results.append(gnlse.GNLSE(setup).run().At[-1])
    return np.array(results)


def run_opticommpy(case, fields, steps):
    from optic.models.channels import ssfm
    from optic.utils import parameters
    from scipy.constants import c

    setup = parameters()
    setup.Fs, setup.Fc, setup.amp, setup.prgsBar = 1 / case.dt, 193.1e12, None, False
    setup.Ltotal = setup.Lspan = case.length / 1e3
    setup.hz = setup.Lspan / steps * (1 - 1e-14)  # it rounds the number of steps down
    setup.alpha, setup.gamma = 1e4 * math.log10(math.e) * case.loss, case.gamma * 1e3
    setup.D = -case.beta2 * 2 * math.pi * setup.Fc**2 / c * 1e6
    return np.array([ssfm(field, setup) for field in fields])


def main():
    fields, reference, fibre = pickle.load(sys.stdin.buffer)
    case = Case(np.array(fields), *fibre)
    search = partial(coarsest, case, np.array(reference))
    rtols = [float(f"{10 ** (-n / 4):.1e}") for n in range(12, 48)]
    integrators = [
        search(partial(run_gnlse, case), [{"method": method, "rtol": rtol} for rtol in rtols])
        for method in ("RK45", "DOP853")
    ]
    rows = {
        "gnlse": min(integrators, key=lambda row: row[1]),
        "OptiCommPy": search(partial(run_opticommpy, case), step_counts()),
    }
    json.dump(rows, sys.stdout)


if __name__ == "__main__":
    main()
