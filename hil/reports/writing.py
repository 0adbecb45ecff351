"""`hil report`: the page, and each figure as files to publish."""

from pathlib import Path

from matplotlib.collections import Collection, QuadMesh
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hil.errors import InputError
from hil.reports import page
from hil.reports.files import replacing
from hil.reports.snapshot import Snapshot
from hil.reports.tables import file_stem, write_csv
from hil.streams import to_stderr

_DPI = 200
_MOST_VECTOR_POINTS = 5000  # beyond this, an artist makes an SVG or PDF large and slow


def write_report(run: Path, path: Path) -> Path:
    snapshot = Snapshot(run)
    if path.is_dir():
        path /= "report.html"
    _require_replaceable(path)
    results = page.gather(snapshot, _DPI)
    html = page.render_page(
        snapshot.name, page.render_heading(snapshot), page.render_body(snapshot, results)
    )
    _write(path, html.encode())
    for plot, png in results.pictures:
        stem = figures_folder(path) / file_stem(plot.name)
        _write(stem.with_suffix(".png"), png)
        _rasterize_dense(plot.figure)
        for file_format in ("svg", "pdf"):
            _write(stem.with_suffix(f".{file_format}"), page.draw(plot, file_format, _DPI))
        with replacing(stem.with_suffix(".csv")) as draft:
            write_csv(plot.data, draft)
    for problem in results.problems:
        to_stderr(f"warning: {problem}")
    return path


def figures_folder(report_path: Path) -> Path:
    return report_path.with_name(f"{report_path.stem}-figures")


def _require_replaceable(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {path}: give a name that ends in .html, or an existing folder")
    try:
        foreign = path.exists() and page.GENERATOR.encode() not in path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    if foreign:
        raise InputError(f"{path} exists and is not a report; choose another --out")


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def _rasterize_dense(figure: Figure) -> None:
    for axes in figure.axes:
        for artist in axes.get_children():
            points = 0
            if isinstance(artist, QuadMesh):
                points = artist.get_coordinates().size
            elif isinstance(artist, Collection):
                points = sum(map(len, artist.get_paths())) + len(artist.get_offsets())
            elif isinstance(artist, Line2D):
                points = len(artist.get_path())
            if points > _MOST_VECTOR_POINTS:
                artist.set_rasterized(True)
