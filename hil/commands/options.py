"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

from hil.errors import InputError


def _names(kind: Literal["protocol", "bench", "backend"]) -> Callable[[str], list[str]]:
    """For the shell to complete. Where nothing matches, it goes on to complete paths."""

    def complete(incomplete: str) -> list[str]:
        from hil import catalog

        if kind == "backend":
            return list(catalog.plugins(kind))
        return [*catalog.shipped(kind), *(path.name for path in Path().glob("*.y*ml"))]

    return complete


ProtocolArgument = Annotated[
    str,
    typer.Argument(
        help="A protocol file, or a name from `hil list`.", autocompletion=_names("protocol")
    ),
]
BenchArgument = Annotated[
    str,
    typer.Argument(help="A bench file, or a name from `hil list`.", autocompletion=_names("bench")),
]
RunArgument = Annotated[Path, typer.Argument(help="A run's folder.")]
BenchOption = Annotated[
    str | None,
    typer.Option(
        help="A bench file or name, in place of the protocol's.", autocompletion=_names("bench")
    ),
]
BackendOption = Annotated[
    str | None,
    typer.Option(
        help="sim, emulated, hardware or replay. Required if the bench has addresses.",
        autocompletion=_names("backend"),
    ),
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
TranscriptOption = Annotated[
    Path | None, typer.Option(help="For --backend replay: a transcript, or the run that has it.")
]
WorkersOption = Annotated[
    int | None, typer.Option(help="Processes for a simulated sweep. By default, one a core.")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run a simulated sweep on a Dask cluster.")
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
