"""`hil report`: the page, and each figure as files to publish."""

import re
from pathlib import Path

import numpy as np
from matplotlib.collections import Collection, QuadMesh
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hil.errors import HilError, InputError
from hil.reports import page
from hil.reports.files import replacing
from hil.reports.snapshot import Snapshot
from hil.reports.tables import write_csv

_DPI = 200
_IMAGE_FORMATS = ("png", "svg", "pdf")
_MOST_VECTOR_POINTS = 5000  # beyond this, an artist makes an SVG or PDF large and slow


def write_report(run: Path, path: Path) -> Path:
    """If a part cannot be made, the rest is written before the error is raised."""
    with Snapshot.take(run) as snapshot:
        if path.is_dir():
            path /= "report.html"
        earlier = _earlier_figures(path)
        results = page.gather(snapshot, _DPI)
        for picture in results.pictures:
            with results.attempting(f"files of the figure '{picture.plot.name}'"):
                _write_figure(picture, figures_folder(path), snapshot)
        parts = page.render_heading(snapshot), page.render_body(snapshot, results)
    _write(path, page.render_page(snapshot.name, *parts).encode(errors="replace"))
    for stem in earlier - {picture.stem for picture in results.pictures}:
        for file_format in (*_IMAGE_FORMATS, "csv"):
            (figures_folder(path) / f"{stem}.{file_format}").unlink(missing_ok=True)
    if results.problems:
        raise HilError("\n  ".join([f"the report in {path} is not complete:", *results.problems]))
    return path


def figures_folder(report_path: Path) -> Path:
    return report_path.with_name(f"{report_path.stem}-figures")


def _earlier_figures(path: Path) -> set[str]:
    """Those of the report that is being replaced. Any other file is refused."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {path}: give a name that ends in .html, or an existing folder")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        html = path.read_text("utf-8", "replace") if path.exists() else page.GENERATOR
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    if page.GENERATOR not in html:
        raise InputError(f"{path} exists and is not a report; choose another --out")
    return set(re.findall(r'<figure data-files="([\w-]+)">', html))


def _write_figure(picture: page.Picture, folder: Path, snapshot: Snapshot) -> None:
    stem, plot, png = picture
    _rasterize_dense(plot.figure)
    for file_format in _IMAGE_FORMATS:
        content = png if file_format == "png" else page.draw(plot, file_format, _DPI, snapshot)
        _write(folder / f"{stem}.{file_format}", content)
    write_csv(plot.data, folder / f"{stem}.csv")


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def _rasterize_dense(figure: Figure) -> None:
    for axes in figure.axes:
        for artist in axes.get_children():
            points = 0
            if isinstance(artist, QuadMesh):
                points = np.size(artist.get_coordinates())
            elif isinstance(artist, Collection):
                points = sum(map(len, artist.get_paths())) + np.shape(artist.get_offsets())[0]
            elif isinstance(artist, Line2D):
                points = len(artist.get_path())
            if points > _MOST_VECTOR_POINTS:
                artist.set_rasterized(True)
