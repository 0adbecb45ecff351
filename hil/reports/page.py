"""What a run's page says, and its HTML."""

import base64
import io
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import jinja2

from hil.errors import HilError, NotMeasuredError
from hil.plotting import Plot
from hil.reports.snapshot import Snapshot
from hil.roles import Identity
from hil.runs import describe_backend
from hil.units import format_duration

GENERATOR = '<meta name="generator" content="photonic-hil">'
_MOST_NOTICES = 200
_MOST_SETTINGS = 12  # stages whose settings are listed
_LONGEST_VALUE = 120
_CSS_DPI = 110  # a figure's size on the page, whatever its resolution


class Picture(NamedTuple):
    plot: Plot
    png: bytes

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
    def attempting(self, part: str) -> Iterator[None]:
        """A part that cannot be made must not take the status and the provenance with it."""
        try:
            yield
        except NotMeasuredError as error:
            self.pending.append(f"No {part} yet: {error}.")
        except Exception as error:
            cause = error if isinstance(error, HilError) else repr(error)
            self.problems.append(f"The {part} could not be made: {cause}")


def draw(plot: Plot, file_format: str, dpi: int) -> bytes:
    stream = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the CSV has the name in full
        plot.figure.savefig(stream, format=file_format, dpi=dpi)
    plot.figure.set_layout_engine("none")  # laying out again would double each format's time
    return stream.getvalue()


def gather(snapshot: Snapshot, dpi: int) -> Results:
    results, experiment, analysis = Results(), snapshot.job.experiment, None
    with results.attempting("result"):
        analysis = snapshot.analysis()
        results.summary = experiment.summary(analysis)
    with results.attempting("figures"):
        for plot in experiment.plots(snapshot.dataset(analysis)):
            with results.attempting(f"figure '{plot.name}'"):
                results.pictures.append(Picture(plot, draw(plot, "png", dpi)))
    return results


def render_heading(snapshot: Snapshot) -> str:
    facts = snapshot.facts()
    return _template("heading.html")(
        name=snapshot.name,
        facts=facts,
        description=snapshot.job.protocol.description,
        where=describe_backend(facts["backend"], facts["emulators"]),
        measured=facts["backend"] == "hardware" and not facts["emulators"],
        progress=snapshot.progress(),
        bench_time=format_duration(snapshot.last_time()),
    )


def render_body(snapshot: Snapshot, results: Results) -> str:
    facts = snapshot.facts()
    notices = list(_notices(snapshot.events))
    settings = {
        event["content"]["stage"]: event["content"]["settings"]
        for event in snapshot.events
        if event["kind"] == "settings"
    }
    return _template("body.html")(
        facts=facts,
        results=results,
        notices=notices[-_MOST_NOTICES:],
        earlier_notices=max(len(notices) - _MOST_NOTICES, 0),
        identities={name: Identity(**fields) for name, fields in facts["instruments"].items()},
        files={"Protocol": _flat(facts["protocol"]), "Bench": _flat(facts["bench"])},
        settings=list(settings.items())[-_MOST_SETTINGS:],
        earlier_settings=max(len(settings) - _MOST_SETTINGS, 0),
    )


def render_page(name: str, heading: str, body: str, nonce: str | None = None) -> str:
    """With a `nonce`, the page has the script that keeps it up to date."""
    return _template("page.html")(
        name=name, heading=heading, body=body, nonce=nonce, generator=GENERATOR
    )


def _notices(events: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    for index, event in enumerate(events):
        kind, content = event["kind"], event["content"]
        if kind == "notice":
            yield event["time"], content
        elif kind in ("failed", "interrupted"):
            yield event["time"], ": ".join(filter(None, (kind, content.get("error"))))
        elif kind == "connected" and index:
            yield event["time"], "resumed"


def _flat(data: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """By the dotted keys that `--set` takes."""
    rows: dict[str, str] = {}
    for key, value in data.items():
        if isinstance(value, dict):
            rows |= _flat(value, f"{prefix}{key}.")
        elif value is not None:
            rows[f"{prefix}{key}"] = value if isinstance(value, str) else json.dumps(value)
    return rows


def _brief(value: Any) -> str:
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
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
    environment.filters["moment"] = lambda stamp: stamp[:19].replace("T", " ") + " UTC"
    return environment.get_template(name).render
