"""The job that puts new data through a finished run's bench."""

from pathlib import Path

from hil import runs
from hil.catalog import PathLike
from hil.errors import InputError
from hil.job import Folders, Job, read_bench
from hil.store import Store


def prediction_job(
    run: PathLike, data: PathLike, bench: PathLike | None, backend: str | None
) -> Job:
    with Store.open(Path(run)) as store:
        trained = Job.stored(store, drivers=bench is None)
    predictor = trained.experiment_type.predictor
    if trained.protocol.sweep or predictor is None:
        kind = "a sweep" if trained.protocol.sweep else f"a run of {trained.protocol.experiment}"
        raise InputError(f"{run} is {kind}, which keeps no weights; predict from a single elm run")
    values = {
        "experiment": predictor,
        "description": "",
        "predict.run": Path(run),
        "predict.source": Path(data),
    }
    protocol = trained.protocol_file.with_values(values, literal=True)
    if bench is None and backend == "hardware":
        runs.require_passwords(trained)
    bench_file = trained.bench_file if bench is None else read_bench(bench, {})
    return Job(protocol, bench_file, Folders(trained.folders.protocol, Path.cwd()))
