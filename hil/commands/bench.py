"""Commands that act on a bench."""

from pathlib import Path
from typing import Annotated

import typer

from hil.commands.options import (
    BenchArgument,
    SetOption,
    overrides,
)

app = typer.Typer()


@app.command()
def off(bench: BenchArgument, values: SetOption = None) -> None:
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
