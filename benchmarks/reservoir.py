"""The leaky tanh reservoir against reservoirpy on one core, in process time.

Ours is timed as a run does it, through the simulated generator and digitizer and the orchestrator.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", JAX_ENABLE_X64="1")
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"

import time

import numpy as np
from reservoirpy import nodes as numpy_nodes
from reservoirpy.jax import nodes as jax_nodes
from scipy import sparse

from hil.experiments.reservoir.capture import Capture
from hil.job import Job
from hil.limits import Limits
from hil.orchestrator import measure
from hil.records import Memory
from hil.simulators.reservoirs import build_reservoir, network
from hil.station import Station

CASES = ((10, 100_000, 40), (100, 20_000, 4), (500, 4_000, 1))  # nodes, steps, wanted ratio
ROUNDS = 5


def contestants(nodes, series):
    job = Job.for_bench("check", "reservoir-tanh", {"bench.reservoir.nodes": nodes})
    part, backend = job.bench.reservoir, job.backend("sim")
    device, matrix = build_reservoir(job.bench, 0), network(part, 0)

    def through_the_bench():
        capture, store = Capture(job, {"s": series}), Memory()
        with Station.open(backend, Limits(job.bench), print) as station:
            measure(station, capture.stages(store), store)
        return capture.states(store, "s")

    def peer(library, weights):
        node = library.Reservoir(
            W=weights, Win=part.mask(0)[:, None], bias=np.ones(nodes), lr=1 - part.alpha
        )
        node.initialize(series[:, None])

        def run():
            node.reset()
            return np.asarray(node.run(series[:, None]))

        return run

    return {
        "ours, a whole capture": through_the_bench,
        "ours, the network alone": lambda: device.states(series),
        "reservoirpy, dense": peer(numpy_nodes, matrix),
        "reservoirpy, sparse": peer(numpy_nodes, sparse.csr_array(matrix)),
        "reservoirpy, JAX": peer(jax_nodes, matrix),
    }


def main():
    for nodes, steps, wanted in CASES:
        runs = contestants(nodes, np.random.default_rng(0).normal(size=steps))
        reference = runs["reservoirpy, dense"]()
        errors = {name: np.abs(run() - reference).max() for name, run in runs.items()}
        best = dict.fromkeys(runs, np.inf)
        for _ in range(ROUNDS):
            for name, run in runs.items():
                start = time.process_time()
                run()
                best[name] = min(best[name], time.process_time() - start)
        plain = min(best["reservoirpy, dense"], best["reservoirpy, sparse"])
        print(f"{nodes} nodes, {steps:,} steps; wanted: {wanted} times reservoirpy")
        for name, seconds in best.items():
            print(
                f"  {name:26}{seconds / steps * 1e6:9.3f} µs a step"
                f"{plain / seconds:8.1f} x NumPy's{best['reservoirpy, JAX'] / seconds:7.1f} x JAX's"
                f"   largest difference {errors[name]:.0e}",
                flush=True,
            )


if __name__ == "__main__":
    main()
