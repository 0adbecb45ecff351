"""Commands that act on a bench."""

from pathlib import Path
from typing import Annotated

import typer

from hil.commands.options import (
    BackendOption,
    BenchArgument,
    JsonOption,
    OutOption,
    SeedOption,
    SetOption,
    TranscriptOption,
    overrides,
)

app = typer.Typer()


@app.command()
def check(
    bench: BenchArgument,
    backend: BackendOption = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="RUN", help="An earlier check to compare with.")
    ] = None,
    values: SetOption = None,
    seed: SeedOption = None,
    out: OutOption = None,
    junit: Annotated[Path | None, typer.Option(help="Write the JUnit XML here too.")] = None,
    transcript: TranscriptOption = None,
    json: JsonOption = False,
) -> None:
    """Test each instrument, and compare the bench with its twin. Exits with 1 on a failure."""
    from hil import terminal
    from hil.experiments.health import api

    with terminal.audience() as audience:
        result = api.check(
            bench,
            backend=backend,
            baseline=baseline,
            set=overrides(values),
            seed=seed,
            out=out,
            junit=junit,
            transcript=transcript,
            audience=audience,
        )
    raise typer.Exit(terminal.show_result(result, json))


@app.command()
def calibrate(
    bench: BenchArgument,
    write: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the new bench.")],
    backend: BackendOption = None,
    values: SetOption = None,
    seed: SeedOption = None,
    out: OutOption = None,
    json: JsonOption = False,
) -> None:
    """Measure a comb bench or a delay loop, so that its twin predicts it."""
    from hil import terminal
    from hil.experiments.health import api

    with terminal.audience() as audience:
        result = api.calibrate(
            bench,
            write,
            backend=backend,
            set=overrides(values),
            seed=seed,
            out=out,
            audience=audience,
        )
    raise typer.Exit(terminal.show_result(result, json))


@app.command()
def align(bench: BenchArgument, backend: BackendOption = None, values: SetOption = None) -> None:
    """Show a comb's lines live at the lowest power, until Ctrl-C or for ten minutes."""
    from hil import terminal
    from hil.experiments.health import api
    from hil.streams import to_stderr

    raise typer.Exit(
        terminal.show_result(api.align(bench, backend, overrides(values), to_stderr), False)
    )


@app.command()
def off(
    bench: Annotated[str, typer.Argument(help="A bench file, a protocol or a run's folder.")],
    values: SetOption = None,
) -> None:
    """End any run on a real bench, switch its light off and read that back."""
    from hil import api

    print("Confirmed off:", ", ".join(api.off(bench, set=overrides(values))))


@app.command()
def emulate(
    bench: BenchArgument,
    write: Annotated[
        Path, typer.Option(metavar="FILE", help="Where to write the bench with live addresses.")
    ],
    values: SetOption = None,
    secret: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Like --set, but kept out of FILE: a hidden fault."),
    ] = None,
    speed: Annotated[float | None, typer.Option(help="Run this many times real time.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the noise and the faults.")] = 0,
) -> None:
    """Serve a bench's emulators on this computer until stopped."""
    from hil import emulation
    from hil.job import read_bench

    document = read_bench(bench, overrides(values))
    if speed is not None:
        document = document.with_values({"emulated.speed": str(speed)}, "--speed: ")
    emulation.serve(document, write, overrides(secret), seed, lambda text: print(text, flush=True))
