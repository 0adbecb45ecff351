"""Commands that present stored runs."""

import typer

app = typer.Typer()
