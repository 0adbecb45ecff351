"""The ELM's scores beside their controls, as means over seeds, and the optical readout's time."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn import datasets

import hil
from hil.job import Job


def mean_metrics(protocol, bench, seeds):
    jobs = (Job.load(protocol, bench, seed=seed) for seed in range(seeds))
    runs = [job.experiment.analyze(job.simulate()).metrics for job in jobs]
    return {name: np.mean([run[name] for run in runs]) for name in runs[0]}


def prediction_time(folder, optical):
    values = {"readout.optical": optical, "data.holdout": 1 / 3}
    run = hil.run("elm-optical", set=values, out=folder / f"trained-{optical}")
    new = hil.predict(run, folder / "cancer.csv", out=folder / f"predicted-{optical}")
    return float(hil.load(new).reference_time[-1])


def main(folder):
    datasets.load_wine(as_frame=True).frame.to_csv(folder / "wine.csv", index=False)
    datasets.load_breast_cancer(as_frame=True).data.to_csv(folder / "cancer.csv", index=False)
    (folder / "wine.yaml").write_text("experiment: elm\ndata: {source: wine.csv, target: target}")
    for protocol, bench, seeds in (
        ("elm-iris", "comb-ideal", 10),
        ("elm-iris", "comb-lab", 10),
        ("elm-cancer", None, 10),
        (folder / "wine.yaml", "comb-ideal", 20),
        (folder / "wine.yaml", "comb-lab", 20),
        ("elm-optical", "comb-lab", 20),
    ):
        metrics = mean_metrics(protocol, bench, seeds)
        scores = (f"{k} {value:.4f}" for k, value in metrics.items() if k.endswith("accuracy"))
        print(f"{Path(protocol).stem} on {bench or 'its bench'}, {seeds} seeds:", ", ".join(scores))
    optical, digital = (prediction_time(folder, choice) for choice in (True, False))
    print(f"Predicting 569 rows: {optical:.0f} s optically, {digital:.0f} s line by line")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
