"""Commands that read stored runs."""

from pathlib import Path
from typing import Annotated

import typer

from hil.commands.options import (
    JsonOption,
    RunArgument,
    SetOption,
    overrides,
)
from hil.errors import InputError

app = typer.Typer()


@app.command()
def analyze(run: RunArgument, values: SetOption = None, json: JsonOption = False) -> None:
    """Score a stored run again, with no light."""
    from hil import runs, terminal

    raise typer.Exit(terminal.show_result(runs.analyze(run, overrides(values)), json))


@app.command()
def compare(
    run: RunArgument,
    other: Annotated[Path | None, typer.Argument(help="By default, the run's twin.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, compare.png in the run.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Set a run against its simulated twin or another run, line by line."""
    from json import dumps

    from hil import comparison

    if plot and plot.exists():
        raise InputError(f"{plot} exists; choose another name")
    result, plot = comparison.compare(run, other), plot or run / "compare.png"
    result.plot(plot)
    if json:
        print(dumps(result.as_json() | {"plot": str(plot)}))
    else:
        print(*result.table(), f"The plot is in {plot}.", sep="\n")


@app.command("list")
def list_(
    folder: Annotated[Path, typer.Argument(help="Where to look for runs.")] = Path("runs"),
) -> None:
    """Show the shipped protocols and benches, and your runs."""
    from hil import terminal

    terminal.show_catalog(folder)
