"""Figures that need no screen, in one style."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hil.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Plot(NamedTuple):
    name: str  # for its files
    caption: str
    figure: "Figure"
    data: Mapping[str, Any]  # what it shows, as equally long columns with the unit in each name


def new_figure(width: float = 6.4, height: float = 4.0) -> "Figure":
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=130, layout="constrained")


def plain(text: object) -> str:
    """A user's text as a label: Matplotlib would read what is between dollars as a formula."""
    return str(text).replace("$", r"\$")


def save(figure: "Figure", path: Path) -> None:
    try:
        figure.savefig(path)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot write the plot to {path}: {error}") from None
