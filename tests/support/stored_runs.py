"""Small runs to report on."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from hil import runs
from hil.job import Job
from hil.sweeps.farm import Workers

AWKWARD = ("<script>alert(1)</script>", "=1+1", r"$\frac$ 猫")


def awkward_rows(folder, count=30):
    """Overrides for a table whose classes have the `AWKWARD` names."""
    label = np.arange(count) % len(AWKWARD)
    features = np.random.default_rng(0).normal(label[:, None], 0.4, (count, 4))
    table = pd.DataFrame(features, columns=list("abcd")).assign(kind=np.array(AWKWARD)[label])
    table.to_csv(Path(folder, "rows.csv"), index=False)
    return {"data.source": str(Path(folder, "rows.csv")), "data.target": "kind"}


def run_with_progress(values, out, progress):
    """On the simulated lab bench, committing after every block or point."""
    job = Job.load("elm-iris", "comb-lab", values)
    audience = runs.Audience(lambda notice: None, progress)
    with (
        patch("hil.orchestrator.COMMIT_INTERVAL", 0.0),
        patch("hil.sweeps.farm.COMMIT_INTERVAL", 0.0),
    ):
        return runs.start(job, job.backend("sim"), Path(out), audience, workers=Workers(1))


def cut_run(values, out, stage_name, blocks):
    """Interrupted at the first commit that has this many blocks of the stage."""

    def progress(stage, done, readings):
        if stage.name == stage_name and done >= blocks:
            raise KeyboardInterrupt

    return run_with_progress(values, out, progress)
