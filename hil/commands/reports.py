"""Commands that present stored runs."""

from pathlib import Path
from typing import Annotated

import typer

from hil.commands.options import RunArgument

app = typer.Typer()


@app.command()
def report(
    run: RunArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, report.html in the run.")
    ] = None,
) -> None:
    """Write a run's results, figures and provenance as one HTML page."""
    from hil.reports.writing import figures_folder, write_report

    path = write_report(run, out or run)
    print(f"The report is in {path}")
    if figures_folder(path).is_dir():
        print(f"Its figures, as PNG, SVG, PDF and CSV, are in {figures_folder(path)}")


@app.command()
def watch(
    run: RunArgument,
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default, a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Show a run live in a browser, without disturbing it."""
    from hil.reports.live import serve

    serve(run, port, browser)


@app.command()
def export(
    run: RunArgument,
    file: Annotated[Path, typer.Argument(help="Ends in .nc for netCDF, or .csv for tables.")],
    point: Annotated[
        int | None, typer.Option(metavar="N", help="Of a sweep: all readings of this point.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
) -> None:
    """Write a run's readings, results and provenance as netCDF or CSV."""
    from hil.reports.exporting import write_export

    for path in write_export(run, file, force, point):
        print(f"Written: {path}")
