"""Figures that need no screen, in one style."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hil.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# What each prefix of a metric's name stands for.
CONTROLS = {
    "": "this bench",
    "digital_": "its lines, digitally",
    "linear_twin_": "its twin with γ = 0",
    "no_optics_": "no optics",
    "no_filters_": "no filters",
    "delay_line_": "linear delay line",
}
_SCORE_LABELS = {
    "f1": "F1 (macro)",
    "r2": "R²",
    "rmse": "rms error",
    "nmse": "NMSE",
    "nrmse": "NRMSE",
}
_LONGEST_LABEL = 24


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


def shortened(text: object) -> str:
    """A user's text as a label that leaves room for the plot."""
    line = " ".join(str(text).split())
    return plain(line if len(line) <= _LONGEST_LABEL else line[: _LONGEST_LABEL - 1] + "…")


def score_label(metric: str) -> str:
    return _SCORE_LABELS.get(metric, metric.replace("_", " "))


def with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit not in ("", "1") else name


def save(figure: "Figure", path: Path) -> None:
    try:
        figure.savefig(path)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot write the plot to {path}: {error}") from None
