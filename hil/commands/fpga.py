"""Commands that build the FIR bank's gateware."""

import typer

app = typer.Typer()
