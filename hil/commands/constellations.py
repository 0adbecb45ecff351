"""Commands that compress and restore constellation files."""

from pathlib import Path
from typing import Annotated

import typer

from hil.commands.options import JsonOption

app = typer.Typer()


@app.command()
def compress(
    model: Annotated[Path, typer.Argument(help="A model file, or a constellation run's folder.")],
    files: Annotated[
        list[Path], typer.Argument(help="CSV, .npz or .mat files of symbols; folders; or runs.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The new code file, ending in .npz.")],
    max_loss: Annotated[
        float | None,
        typer.Option(help="Keep the full mixture where the code loses more nats a symbol (0.05)."),
    ] = None,
    size: Annotated[
        int | None, typer.Option(help="Symbols in a constellation, to cut long captures (2048).")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Keep each constellation as a few numbers.

    They describe its density: the symbols themselves are NOT kept. The files are only read.
    """
    from json import dumps

    from hil.experiments.constellation import codec, codec_text
    from hil.experiments.constellation.files import SIZE

    result = codec.compress(
        model,
        files,
        out,
        max_loss=codec.MAX_LOSS if max_loss is None else max_loss,
        size=SIZE if size is None else size,
    )
    print(dumps(codec_text.as_json(result)) if json else "\n".join(codec_text.compressed(result)))


@app.command()
def restore(
    codes: Annotated[Path, typer.Argument(help="A file from `hil compress`.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A new .npz file; for symbols, also .csv.")
    ],
    symbols: Annotated[
        int | None, typer.Option(metavar="N", help="Draw N synthetic symbols from each density.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds the synthetic symbols.")] = 0,
    first: Annotated[int, typer.Option(min=1, help="Start at this constellation, from 1.")] = 1,
    last: Annotated[int | None, typer.Option(min=1, help="End with this constellation.")] = None,
) -> None:
    """Rebuild densities from a code file, or draw synthetic symbols.

    The measured symbols cannot be recovered.
    """
    from hil.experiments.constellation import codec, codec_text

    restored = codec.restore(codes, out, symbols=symbols, seed=seed, select=slice(first - 1, last))
    print(*codec_text.restored(restored, out), sep="\n")
