"""Commands that compress and restore constellation files."""

import typer

app = typer.Typer()
