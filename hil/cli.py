"""The `hil` command."""

import io
import sys

import typer

from hil.commands import authoring, bench, constellations, fpga, reports, results, running
from hil.errors import HilError

app = typer.Typer(
    help="Run photonic computing experiments on a simulated, emulated or real bench.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (authoring, running, bench, results, reports, constellations, fpga):
    app.registered_commands += group.app.registered_commands


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Windows pipe may have no γ
    try:
        app(prog_name="hil")
    except HilError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
