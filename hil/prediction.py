"""The job that puts new data through a finished run's bench."""

from pathlib import Path

from hil import runs
from hil.catalog import PathLike
from hil.errors import InputError
from hil.job import Folders, Job
from hil.store import Store


def prediction_job(
    run: PathLike, data: PathLike, bench: PathLike | None, backend: str | None
) -> Job:
    with Store.open(Path(run)) as store:
        trained = runs.job_to_rerun(store, bench, backend)
    predictor = trained.experiment_type.predictor
    if trained.protocol.sweep or predictor is None:
        kind = "a sweep" if trained.protocol.sweep else f"a run of {trained.protocol.experiment}"
        raise InputError(f"{run} is {kind}, which keeps no weights; predict from a single elm run")
    values = {"experiment": predictor, "predict.run": Path(run), "predict.source": Path(data)}
    protocol = trained.protocol_file.with_values(values, literal=True)
    return Job(protocol, trained.bench_file, Folders(trained.folders.protocol, Path.cwd()))


def predict(
    run: PathLike,
    data: PathLike,
    *,
    backend: str | None = None,
    bench: PathLike | None = None,
    out: PathLike | None = None,
) -> runs.Result:
    """Do what `hil predict` does. `hil.load` of the result has the `prediction` of each row."""
    job, folder = prediction_job(run, data, bench, backend), Path(out) if out else None
    return runs.start(job, job.backend(backend), folder, runs.Audience()).or_raise()
