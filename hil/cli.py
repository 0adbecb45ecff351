"""The `hil` command. Each command imports what it needs, so that help starts at once."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from hil.errors import HilError, InputError

app = typer.Typer(
    help="Run photonic computing experiments on a simulated, emulated or real bench.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ProtocolArgument = Annotated[
    str, typer.Argument(help="A protocol file, or a name from `hil list`.")
]
BenchArgument = Annotated[str, typer.Argument(help="A bench file, or a name from `hil list`.")]
RunArgument = Annotated[Path, typer.Argument(help="A run's folder.")]
BenchOption = Annotated[
    str | None, typer.Option(help="A bench file or name, in place of the protocol's.")
]
BackendOption = Annotated[
    str | None,
    typer.Option(help="sim, emulated or hardware. Required if the bench has addresses."),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help='Change a value, as in bench.fiber.length="2 km".'
    ),
]
SeedOption = Annotated[int | None, typer.Option(help="Seeds the row order, splits and noise.")]
OutOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run's folder. By default, one in runs/.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object, and only that.")]


def overrides(pairs: list[str] | None) -> dict[str, object]:
    values: dict[str, object] = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not (equals and key.strip()):
            raise InputError(f'--set {pair}: write KEY=VALUE, as in --set comb.power="0.1 W"')
        values[key.strip()] = value
    return values


@app.command()
def run(
    protocol: ProtocolArgument,
    bench: BenchOption = None,
    backend: BackendOption = None,
    values: SetOption = None,
    seed: SeedOption = None,
    out: OutOption = None,
    json: JsonOption = False,
) -> None:
    """Measure, store and score an experiment."""
    from hil import runs, terminal
    from hil.job import Job

    job = Job.load(protocol, bench, overrides(values), seed)
    with terminal.audience() as audience:
        result = runs.start(job, backend, out, audience)
    raise typer.Exit(terminal.show_result(result, json))


@app.command()
def plan(
    protocol: ProtocolArgument,
    bench: BenchOption = None,
    backend: Annotated[str | None, typer.Option(hidden=True)] = None,
    values: SetOption = None,
    seed: SeedOption = None,
    out: Annotated[Path | None, typer.Option(hidden=True)] = None,
    json: JsonOption = False,
) -> None:
    """Report a run's duration, powers and breaches. Takes run's options; touches nothing."""
    from hil import planning, terminal
    from hil.job import Job

    job = Job.load(protocol, bench, overrides(values), seed)
    raise typer.Exit(terminal.show_plan(planning.plan(job), json))


@app.command()
def resume(
    run: RunArgument,
    bench: Annotated[
        str | None, typer.Option(help="A bench file to take new addresses from.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Measure what a run still lacks, on the back-end it had."""
    from hil import runs, terminal

    with terminal.audience() as audience:
        result = runs.resume(run, audience, bench)
    raise typer.Exit(terminal.show_result(result, json))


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


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Windows pipe may have no γ
    try:
        app(prog_name="hil")
    except HilError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
