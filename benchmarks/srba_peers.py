"""The half of srba.py that runs in the peers' environment. It reads and writes JSON."""

import json
import math
import sys
import time
from functools import partial

import gnlse
import numpy as np
from solver_peers import Case, run_opticommpy

MOST_TRIES = 7


def hamiltonian_drift(case, fields):
    omega = 2 * np.pi * np.fft.fftfreq(fields.shape[1], case.dt)
    dispersive = np.abs(np.fft.fft(fields, norm="forward")) ** 2 @ (case.beta2 * omega**2 / 2)
    kerr = case.gamma / 2 * np.mean(np.abs(fields) ** 4, axis=1)
    total = dispersive + kerr
    return float(np.abs(total - total[0]).max() / (abs(dispersive[0]) + kerr[0]))


def trace_gnlse(method, case, taps, effort):
    points, setup = len(case.fields), gnlse.GNLSESetup()
    setup.resolution, setup.time_window = points, case.dt * (points - 1) * 1e12
    setup.wavelength, setup.fiber_length, setup.z_saves = 1554.6, case.length, taps
    setup.nonlinearity, setup.pulse_model = case.gamma, case.fields
    setup.dispersion_model = gnlse.DispersionFiberFromTaylor(0, [case.beta2 * 1e24])
    setup.method, setup.rtol = method, 1e-7 / effort
    setup.atol = setup.rtol * np.linalg.norm(case.fields) / points
    return gnlse.GNLSE(setup).run().At


def trace_opticommpy(case, taps, effort):
    """Its error goes with the square of the step."""
    span, steps = case._replace(length=case.length / (taps - 1)), math.ceil(20 * effort**0.5)
    fields = [case.fields]
    for _ in range(taps - 1):
        fields.extend(run_opticommpy(span, fields[-1:], steps))
    return np.array(fields)


def cheapest(trace, case, taps, target):
    """CPU seconds and drift of the quickest run within the target. The search is free."""
    effort, passing = 1.0, []
    for _ in range(MOST_TRIES):
        start = time.process_time()
        fields = trace(case, taps, effort)
        seconds, drift = time.process_time() - start, hamiltonian_drift(case, fields[::8])
        if drift <= target:
            passing.append((seconds, drift))
        if 0.7 * target <= drift <= target:
            break
        effort *= min(drift / (0.9 * target), 16)
    return min(passing)


def main():
    request = json.load(sys.stdin)
    case = Case(np.array(request["field"]) @ [1, 1j], *request["fibre"])
    trace_opticommpy(case, 2, 1)  # it compiles at first
    search = partial(cheapest, case=case, taps=request["taps"], target=request["drift"])
    integrators = (search(partial(trace_gnlse, method)) for method in ("RK45", "DOP853"))
    json.dump({"gnlse": min(integrators), "OptiCommPy": search(trace_opticommpy)}, sys.stdout)


if __name__ == "__main__":
    main()
