"""What a run's page says, and its HTML."""

import base64
import io
import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import jinja2
import numpy as np

from hil.errors import HilError, NotMeasuredError
from hil.plotting import Plot
from hil.reports import summary
from hil.reports.snapshot import Snapshot
from hil.reports.tables import file_stem
from hil.roles import Identity
from hil.runs import describe_backend
from hil.units import format_duration

GENERATOR = '<meta name="generator" content="photonic-hil">'
_MOST_NOTICES = 200
_MOST_SETTINGS = 40  # stages whose settings are listed
_MOST_ROWS = 500
_MOST_CELLS = 1200
_LONGEST_VALUE = 400
_CSS_DPI = 100  # a figure's size on the page, whatever its resolution


class Picture(NamedTuple):
    stem: str  # of its files
    plot: Plot
    png: bytes

    @property
    def table(self) -> list[Sequence[Any]]:
        """Its data, if short enough for the page."""
        columns = [np.ravel(column) for column in self.plot.data.values()]
        if not 0 < sum(map(len, columns)) <= _MOST_CELLS:
            return []
        return [list(self.plot.data), *zip(*(column.tolist() for column in columns), strict=False)]

    @property
    def address(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()

    @property
    def size(self) -> list[int]:
        return [round(inches * _CSS_DPI) for inches in self.plot.figure.get_size_inches()]


@dataclass
class Results:
    summary: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)  # what waits for more readings
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def attempting(self, part: str, early: bool = False) -> Iterator[None]:
        """A part that cannot be made must not take the status and the provenance with it."""
        try:
            yield
        except Exception as error:
            if isinstance(error, HilError if early else NotMeasuredError):
                self.pending.append(f"No {part} yet: {error}.")
            else:
                cause = error if isinstance(error, HilError) else repr(error)
                self.problems.append(f"The {part} could not be made: {cause}")


def origin(snapshot: Snapshot) -> str:
    return describe_backend(snapshot.facts["backend"], snapshot.facts["emulators"])


def draw(plot: Plot, file_format: str, dpi: int, snapshot: Snapshot) -> bytes:
    from matplotlib import rc_context

    stream = io.BytesIO()
    title = f"{plot.name} of {snapshot.name}, {snapshot.status} on {origin(snapshot)}"
    # Many journals refuse the default Type 3 fonts.
    with warnings.catch_warnings(), rc_context({"pdf.fonttype": 42}):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the CSV has the name in full
        plot.figure.savefig(stream, format=file_format, dpi=dpi, metadata={"Title": title})
    plot.figure.set_layout_engine("none")  # laying out again would double each format's time
    return stream.getvalue()


def gather(snapshot: Snapshot, dpi: int) -> Results:
    results, experiment = Results(), snapshot.job.experiment
    with results.attempting("result", early=snapshot.status != "finished"):
        results.summary = experiment.summary(snapshot.analyze())
    with results.attempting("figures"):
        for plot in experiment.plots(snapshot.dataset()):
            stem = file_stem(plot.name)
            if any(stem.lower() == other.stem.lower() for other in results.pictures):
                stem += f"-{len(results.pictures) + 1}"
            with results.attempting(f"figure '{plot.name}'"):
                results.pictures.append(Picture(stem, plot, draw(plot, "png", dpi, snapshot)))
    return results


def render_heading(snapshot: Snapshot) -> str:
    facts = snapshot.facts
    has_many_clocks = snapshot.job.protocol.sweep and facts["backend"] == "sim"
    return _template("heading.html")(
        name=snapshot.name,
        facts=facts,
        description=snapshot.job.protocol.description,
        where=origin(snapshot),
        measured=facts["backend"] == "hardware" and not facts["emulators"],
        progress=list(snapshot.progress()),
        bench_time=None if has_many_clocks else snapshot.store.last_time(),
        options=_options(facts),
    )


def render_body(snapshot: Snapshot, results: Results) -> str:
    facts = snapshot.facts
    notices = list(_notices(facts["events"]))
    settings = {
        event["content"]["stage"]: event["content"]["settings"]
        for event in facts["events"]
        if event["kind"] == "settings"
    }
    details = summary.detail_tables(facts.get("details", {}))
    return _template("body.html")(
        facts=facts,
        results=results,
        blocks=list(summary.blocks(results.summary)),
        details={name: [list(it), *zip(*it.values(), strict=True)] for name, it in details.items()},
        most_rows=_MOST_ROWS,
        notices=notices[-_MOST_NOTICES:],
        earlier_notices=max(len(notices) - _MOST_NOTICES, 0),
        identities={name: Identity(**fields) for name, fields in facts["instruments"].items()},
        protocol=summary.flat(facts["protocol"]),
        complete=summary.flat(snapshot.job.protocol.model_dump(exclude={"bench", "sweep"})),
        bench=summary.flat(facts["bench"]),
        settings=list(settings.items())[-_MOST_SETTINGS:],
        earlier_settings=max(len(settings) - _MOST_SETTINGS, 0),
    )


def render_page(name: str, heading: str, body: str, nonce: str | None = None) -> str:
    """With a `nonce`, the page has the script that keeps it up to date."""
    return _template("page.html")(
        name=name, heading=heading, body=body, nonce=nonce, generator=GENERATOR
    )


def _options(facts: dict[str, Any]) -> dict[str, Any]:
    """The protocol's values that its file, and so its description, does not know of."""
    keys = tuple(".".join(map(str, path)) + "." for path, _ in facts["options"])
    values = summary.flat(facts["protocol"])
    return {key: value for key, value in values.items() if f"{key}.".startswith(keys)}


def _notices(events: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    connections = 0
    for event in events:
        kind, content = event["kind"], event["content"]
        if kind == "notice":
            yield event["time"], content
        elif kind in ("failed", "interrupted"):
            yield event["time"], ": ".join(filter(None, (kind, content.get("error"))))
        elif kind == "connected" and (connections := connections + 1) > 1:
            yield event["time"], "resumed"


def _brief(value: Any, digits: int = 10) -> str:
    if isinstance(value, bool | list | tuple):
        value = json.dumps(value, ensure_ascii=False, default=str)
    text = f"{value:.{digits}g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "…"


@cache
def _template(name: str) -> Callable[..., str]:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hil.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["brief"] = _brief
    environment.filters["duration"] = format_duration
    environment.filters["moment"] = lambda stamp: stamp[:19].replace("T", " ") + " UTC"
    return environment.get_template(name).render
