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

app = typer.Typer()


@app.command()
def analyze(run: RunArgument, values: SetOption = None, json: JsonOption = False) -> None:
    """Score a stored run again, with no light."""
    from hil import runs, terminal

    raise typer.Exit(terminal.show_result(runs.analyze(run, overrides(values)), json))


@app.command("list")
def list_(
    folder: Annotated[Path, typer.Argument(help="Where to look for runs.")] = Path("runs"),
) -> None:
    """Show the shipped protocols and benches, and your runs."""
    from hil import terminal

    terminal.show_catalog(folder)
