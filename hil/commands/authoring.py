"""Commands that help to write protocols and benches."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def new(
    name: Annotated[Path, typer.Argument(help="Writes NAME.yaml and NAME-bench.yaml.")],
    experiment: Annotated[str, typer.Option(help="elm, reservoir or constellation.")] = "elm",
) -> None:
    """Write a commented protocol and bench to edit."""
    from hil import starter

    protocol, bench = starter.create(name, experiment)
    print(f"Wrote {protocol} and {bench}. For a dry run: hil run {shlex.quote(str(protocol))}")


@app.command()
def schemas(
    folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path("schemas"),
) -> None:
    """Write JSON Schemas of protocol and bench files, for an editor."""
    from hil.json_schemas import write_schemas

    print(f"Wrote {len(write_schemas(folder))} schemas to {folder}.")
