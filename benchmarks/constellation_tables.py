"""Check every compressor's likelihood at full size, and race the default against the autoencoder.

    python benchmarks/constellation_tables.py [fresh] [impaired] [repeated] [--run RUN]

RUN is a finished `constellation-compress` run, whose readings save simulating the link for the
first two sets. Needs the `autoencoder` extra. Times are CPU times; pin it to one core.
The reference figures are those of an independent implementation, on its own random draw.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

from hil.experiments.constellation import compressors, study
from hil.experiments.constellation.collection import held_for_testing
from hil.experiments.constellation.densities import Constellations
from hil.experiments.constellation.method import Method
from hil.job import Job
from hil.records import Memory
from hil.store import Store

ANOTHER_DRAW = 0.05  # moves a whole column
SAME_DRAW, NETWORKS = 0.01, 0.02  # for a row less the mixture's
LOST = -np.inf

# Own score in each band of 500 km, own mean, held-out mean.
FRESH = {
    "mixture": (-1.145, -2.370, -2.904, -3.256, -2.441, -2.494),
    "image-64": (-1.209, -2.168, -2.551, -2.781, -2.194, LOST),
    "image-128": (-0.879, -1.664, -1.890, -2.001, -1.620, LOST),
    "mixture-pca (3)": (-1.172, -2.393, -2.928, -3.279, -2.466, -2.469),
    "image-pca-64 (3)": (-1.343, -2.441, -2.957, -3.301, -2.531, -2.534),
    "autoencoder-64 (3)": (-1.327, -2.438, -2.957, -3.302, -2.527, -2.530),
    "autoencoder-128 (3)": (-1.215, -2.413, -2.947, -3.302, -2.491, -2.494),
    "autoencoder-64 (8, fine-tuned)": (-1.328, -2.439, -2.958, -3.305, -2.529, -2.531),
    "autoencoder-128 (13, fine-tuned)": (-1.216, -2.414, -2.953, -3.316, -2.497, -2.502),
    "one-variance (1)": (-1.173, -2.395, -2.929, -3.281, -2.467, -2.469),
    "log-cholesky-pca (1)": (-1.169, -2.394, -2.928, -3.280, -2.465, -2.467),
    "log-cholesky-pca (2)": (-2.468,),
    "log-cholesky-pca (3)": (-2.468,),
}
# Held-out means.
IMPAIRED = {
    "mixture": (-2.623,),
    "one-variance (1)": (-2.817,),
    "autoencoder-64 (3)": (-2.664,),
    "autoencoder-128 (3)": (-2.648,),
    "log-cholesky-pca (1)": (-2.808,),
    "log-cholesky-pca (2)": (-2.695,),
    "log-cholesky-pca (3)": (-2.611,),
}
NETWORK_SIZES = [Method(method="autoencoder", bins=bins) for bins in (64, 128)]
COMMON = [
    *(Method(numbers=numbers) for numbers in (1, 2, 3)),
    Method(method="one-variance"),
    Method(method="mixture-pca"),
]
SETS = {
    "fresh": (
        FRESH,
        [
            *COMMON,
            *NETWORK_SIZES,
            Method(method="image-pca"),
            Method(method="autoencoder", numbers=8, halves="fine-tuned"),
            Method(method="autoencoder", bins=128, numbers=13, halves="fine-tuned"),
        ],
    ),
    "impaired": (IMPAIRED, [*COMMON, *NETWORK_SIZES]),
    "repeated": ({}, [Method(), *(m.model_copy(update={"epochs": 60}) for m in NETWORK_SIZES)]),
}


def scores_and_times(job, records, methods):
    found = job.experiment.capture.constellations(records)
    test = held_for_testing(found.scenario, found.run, job.protocol.split, "run")
    tested, heldout = Constellations(found.symbols[test]), found.heldout[test]
    table = [study.score_mixtures(tested, heldout)]
    table += [study.score_images(tested, heldout, bins)[0] for bins in (64, 128)]
    seconds = {}
    for method in methods:
        began = time.process_time()
        model = compressors.fit(found.symbols[~test], method)  # EM too, where it needs it
        seconds[method.name] = time.process_time() - began
        table.append(study.score(model, tested, heldout, subsets=1, seed=0))
    return study.by_band(table, found.distance_km[test]), seconds


def misses(rows, reference):
    ours = {row["model"]: [*row["own"].values(), row["heldout"]["all"] or LOST] for row in rows}
    for name, expected in reference.items():
        columns = slice(-len(expected), None)
        got, expected = np.array(ours[name][columns]), np.array(expected)
        known = np.isfinite(expected)
        error = got[known] - expected[known]
        drawn = np.subtract(ours["mixture"][columns], reference["mixture"][columns])[known]
        worst, relative = abs(error).max(), abs(error - drawn).max()
        print(f"  {name:34} off by {worst:.3f}; less the mixture's row, by {relative:.3f}")
        allowed = NETWORKS if "autoencoder" in name else SAME_DRAW
        if worst > ANOTHER_DRAW or relative > allowed or (np.isfinite(got) != known).any():
            yield name


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("sets", nargs="*", default=["fresh", "impaired"])
    parser.add_argument("--run", type=Path)
    options, failed, readings = parser.parse_args(), [], {}
    if options.run:
        with Store.open(options.run) as store:
            readings[False] = Memory({n: list(store.chunks(n)) for n in store.stage_names()})
    for name in options.sets:
        reference, methods = SETS[name]
        job = Job.load("constellation-compress", overrides={"link.set": name})
        if (repeated := name == "repeated") not in readings:  # impairments come afterwards
            readings[repeated] = job.simulate()
        rows, seconds = scores_and_times(job, readings[repeated], methods)
        print(f"\n{name}", *study.table_lines(rows), sep="\n")
        print("Training:", "; ".join(f"{key} {value:.2f} s" for key, value in seconds.items()))
        if reference:
            failed += [f"{name}: {model}" for model in misses(rows, reference)]
            heldout = {row["model"]: row["heldout"]["all"] for row in rows}
            ours, theirs = Method().name, NETWORK_SIZES[1].name
            lead, ratio = heldout[ours] - heldout[theirs], seconds[theirs] / seconds[ours]
            print(f"{ours} leads {theirs} by {lead:.3f} nats, and trains {ratio:.0f}x faster")
            failed += [f"{name}: the race"] * (lead <= 0 or ratio < 10)
    sys.exit("Outside tolerance: " + "; ".join(failed) if failed else 0)


if __name__ == "__main__":
    main()
