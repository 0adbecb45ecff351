"""The half of link.py that runs OptiCommPy, in the peers' environment."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from optic.models.channels import ssfm
from optic.utils import parameters
from solver_peers import best_time


def monitored(field, rate, steps):
    """The field behind each of the 25 amplifiers, with the same noise at any number of steps."""
    setup = parameters()
    setup.Fs, setup.Fc, setup.prgsBar = rate, 193.1e12, False
    setup.Ltotal = setup.Lspan = 80
    setup.hz = 80 / steps * (1 - 1e-14)  # it rounds the number of steps down
    setup.alpha, setup.D, setup.gamma = 0.2, 17.0, 1.3
    setup.amp, setup.NF = "edfa", 5
    fields = []
    for setup.seed in range(25):
        field = ssfm(field, setup)
        fields.append(field)
    return np.array(fields)


def main():
    task, folder, rate, *counts = sys.argv[1:]
    run = partial(monitored, np.load(Path(folder, "launched.npy")), float(rate))
    for steps in map(int, counts):
        if task == "time":
            run(steps)
            print(best_time(partial(run, steps)))
        else:
            np.save(Path(folder, f"{steps}.npy"), run(steps))


if __name__ == "__main__":
    main()
