"""Check the coherent link against its reference SNRs, and time it beside OptiCommPy.

    python benchmarks/link.py [speed] [snr]

OptiCommPy runs in the environment that solver.py installs for its peers.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from solver import peer_python
from solver_peers import best_time

from hil.experiments.constellation.receiver import Receiver, snr_db
from hil.job import Job
from hil.simulators.coherent_link import CoherentLink
from hil.simulators.shots import Shot

SHOWN = [0, 4, 9, 24]
# SNR in dB after 1, 5, 10 and 25 spans, and its tolerance.
REFERENCE = {
    "no Kerr effect": ({"bench.fiber.gamma": "0 /(W km)"}, [31.9, 24.9, 21.9, 17.9], 0.3),
    "no amplifier noise": ({"bench.noise": False}, [40.0, 30.4, 26.8, 22.1], 1.0),
    "both": ({}, [31.4, 23.9, 20.7, 16.5], 0.2),
}
AGREEMENT = 0.05  # dB
STEPS = (6, 8, 10, 12, 14, 16, 20, 24)
CONVERGED = 80


def load(**values):
    return Job.load("constellation-compress", overrides=values)


def check_snr():
    print("| Link | SNR in dB after 1, 5, 10, 25 spans | Reference | Within | CPU s, 90 runs |")
    print("| --- | --- | --- | --- | ---: |")
    for name, (values, expected, tolerance) in REFERENCE.items():
        job, start = load(**values), time.process_time()
        found = job.experiment.capture.constellations(job.simulate())
        seconds = time.process_time() - start
        snr = found.snr_db[found.scenario == "optimal"].reshape(-1, 25).mean(axis=0)[SHOWN]
        within = "yes" if np.abs(snr - expected).max() <= tolerance else "NO"
        print(f"| {name} | {snr.round(2)} | {expected} ± {tolerance} | {within} | {seconds:.1f} |")


def first_shot(job):
    stage = next(job.experiment.capture.stages())
    settings = {**job.bench.presets(), **stage.setup, **stage.block(0)[0].changes}
    waveform = settings["generator", "waveform"]
    rate = settings["generator", "sample_rate"]
    return Shot(waveform.array, rate, 0.0, rate, waveform.array.shape[1], 0.0, (0, 1), settings)


def ours(steps):
    job = load(**{"bench.link.steps": steps, "bench.link.frozen_noise": "0 %"})
    respond = partial(CoherentLink(job.bench, 0).respond, [first_shot(job)])
    volts = respond()[0]
    return volts[::2] + 1j * volts[1::2], partial(best_time, respond)


def opticommpy(field, rate, folder):
    def ask(task, *steps):
        script = Path(__file__).with_name("link_peers.py")
        command = [peer_python(), script, task, folder, *map(str, (rate, *steps))]
        quiet = os.environ | {"TQDM_DISABLE": "1", "OMP_NUM_THREADS": "1"}
        return subprocess.check_output(command, env=quiet)

    np.save(folder / "launched.npy", field)
    ask("save", *STEPS, CONVERGED)
    return lambda steps: (np.load(folder / f"{steps}.npy"), lambda: float(ask("time", steps)))


def coarsest(solve, measure):
    """Steps a span and seconds, at the first count that agrees with the converged SNRs."""
    converged = measure(solve(CONVERGED)[0])
    for steps in STEPS:
        records, timer = solve(steps)
        if np.abs(measure(records) - converged).max() <= AGREEMENT:
            return steps, timer()
    raise RuntimeError("No number of steps agrees.")


def compare_speed():
    job = load()
    capture, shot = job.experiment.capture, first_shot(job)
    frame, sent = capture.frame, capture.sent("optimal", 0)
    receiver = Receiver(frame, job.bench.fiber, capture.spans * job.bench.fiber.length)

    def measure(records, start=0):
        periodic = records.take(np.arange(frame.points) - start, axis=1, mode="wrap")
        return snr_db(receiver.receive(periodic, sent).symbols, sent)

    burst = frame.burst(sent) * math.sqrt(job.protocol.link.power / 10)
    window = np.pad(burst, (0, (1 << burst.size.bit_length()) - burst.size))
    rows = {"ours": (window.size, *coarsest(ours, measure))}
    for name, field, start in (
        ("OptiCommPy, the same burst", window, 0),
        ("OptiCommPy, one bare period", burst[frame.period], frame.period.start),
    ):
        with tempfile.TemporaryDirectory() as folder:
            solve = opticommpy(field, shot.rate, Path(folder))
            rows[name] = (field.size, *coarsest(solve, partial(measure, start=start)))
    rows["ours, at its default steps"] = (window.size, "", ours(None)[1]())
    print("| 25 spans, a monitor after each | Samples | Steps a span | CPU ms | Time over ours |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for name, (size, steps, seconds) in rows.items():
        ratio = seconds / rows["ours"][2]
        print(f"| {name} | {size} | {steps} | {seconds * 1e3:.1f} | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("speed", "snr"):
        {"speed": compare_speed, "snr": check_snr}[part]()
