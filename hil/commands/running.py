"""Commands that run a protocol."""

from pathlib import Path
from typing import Annotated

import typer

from hil.commands.options import (
    BackendOption,
    BenchOption,
    JsonOption,
    OutOption,
    ProtocolArgument,
    RunArgument,
    SchedulerOption,
    SeedOption,
    SetOption,
    TranscriptOption,
    WorkersOption,
    overrides,
)

app = typer.Typer()


@app.command()
def run(
    protocol: ProtocolArgument,
    bench: BenchOption = None,
    backend: BackendOption = None,
    values: SetOption = None,
    seed: SeedOption = None,
    out: OutOption = None,
    transcript: TranscriptOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    json: JsonOption = False,
) -> None:
    """Measure, store and score an experiment."""
    from hil import runs, terminal
    from hil.job import Job
    from hil.sweeps.farm import Workers

    job = Job.load(protocol, bench, overrides(values), seed)
    with terminal.audience() as audience:
        result = runs.start(
            job,
            job.backend(backend, transcript),
            out,
            audience,
            workers=Workers(workers, scheduler),
        )
    raise typer.Exit(terminal.show_result(result, json))


@app.command()
def plan(
    protocol: ProtocolArgument,
    bench: BenchOption = None,
    backend: Annotated[str | None, typer.Option(hidden=True)] = None,
    values: SetOption = None,
    seed: SeedOption = None,
    out: Annotated[Path | None, typer.Option(hidden=True)] = None,
    json: JsonOption = False,
) -> None:
    """Report a run's duration, powers and breaches. Takes run's options; touches nothing."""
    from hil import planning, terminal
    from hil.job import Job

    job = Job.load(protocol, bench, overrides(values), seed)
    raise typer.Exit(terminal.show_plan(planning.plan(job), json))


@app.command()
def predict(
    run: RunArgument,
    data: Annotated[Path, typer.Argument(help="A table with the run's feature columns.")],
    backend: BackendOption = None,
    bench: Annotated[str | None, typer.Option(help="A bench file, in place of the run's.")] = None,
    out: OutOption = None,
    json: JsonOption = False,
) -> None:
    """Put new rows through a finished run's bench, preprocessing and weights."""
    from hil import runs, terminal
    from hil.prediction import prediction_job

    job = prediction_job(run, data, bench, backend)
    with terminal.audience() as audience:
        result = runs.start(job, job.backend(backend), out, audience)
    raise typer.Exit(terminal.show_result(result, json))


@app.command()
def resume(
    run: RunArgument,
    bench: Annotated[
        str | None, typer.Option(help="A bench file to take new addresses from.")
    ] = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    json: JsonOption = False,
) -> None:
    """Measure what a run still lacks, on the back-end it had."""
    from hil import runs, terminal
    from hil.sweeps.farm import Workers

    with terminal.audience() as audience:
        result = runs.resume(run, audience, bench, Workers(workers, scheduler))
    raise typer.Exit(terminal.show_result(result, json))
