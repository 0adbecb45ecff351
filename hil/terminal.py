"""What the commands print."""

import json
import shlex
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from hil import catalog
from hil.documents import Document
from hil.errors import HilError, InputError
from hil.planning import Plan
from hil.runs import Audience, Result, describe_backend
from hil.steps import Stage
from hil.store import DATABASE, Store
from hil.streams import columns, to_stderr
from hil.units import format_duration, format_quantity

if TYPE_CHECKING:
    from rich.progress import Progress

INTERRUPTED = 130
_LOG_INTERVAL = 60.0  # wall seconds between progress lines, where there is no terminal


class _ProgressDisplay:
    """A bar with the time left, or an occasional line if standard error is a file."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.bar: Progress | None = None
        self.stage: Stage | None = None
        self.began, self.first, self.logged = 0.0, 0, time.monotonic()

    def __call__(self, stage: Stage, done: int, readings: object) -> None:
        now = time.monotonic()
        if stage is not self.stage or done <= self.first:
            self.stage, self.began, self.first = stage, now, done
        text = f"{stage.name} {done}/{stage.count}"
        if done > self.first:
            left = (now - self.began) / (done - self.first) * (stage.count - done)
            text += f", {format_duration(left)} left"
        if sys.stderr.isatty():
            bar = self.bar = self.bar or self._start_bar()
            bar.update(bar.task_ids[0], description=text, completed=done, total=stage.count)
        elif now - self.logged > _LOG_INTERVAL:
            self.logged = now
            to_stderr(text)

    def _start_bar(self) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        text = TextColumn("{task.description}", markup=False)
        bar = Progress(BarColumn(), text, console=Console(stderr=True), transient=True)
        bar.add_task("")
        self.stack.enter_context(suppress(OSError))  # the terminal may be gone by the end
        return self.stack.enter_context(bar)


@contextmanager
def audience() -> Iterator[Audience]:
    with ExitStack() as stack:
        yield Audience(to_stderr, _ProgressDisplay(stack))


def show_result(result: Result, as_json: bool) -> int:
    """Print how a run ended, and return the exit status."""
    error = result.error
    if isinstance(error, KeyboardInterrupt):
        to_stderr(str(error))
    elif isinstance(error, HilError):
        to_stderr(f"error: {error}")
    elif isinstance(error, Exception):
        to_stderr("".join(traceback.format_exception(error)))
    with suppress(OSError):
        if as_json:
            print(json.dumps(result.as_json()), flush=True)
        else:
            where = describe_backend(result.backend, result.emulators)
            print(f"{result.status.capitalize()} on {where}: {result.run or 'nothing was stored'}")
            if error is not None and result.run and not isinstance(error, InputError):
                print(f"To go on: hil resume {shlex.quote(str(result.run))}")
            print("".join(line + "\n" for line in result.summary), end="", flush=True)
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    return (
        int(bool(result.metrics.get("failed")))
        if error is None
        else getattr(error, "exit_status", 1)
    )


def show_plan(plan: Plan, as_json: bool) -> int:
    if as_json:
        print(json.dumps(asdict(plan)))
        return int(bool(plan.problems))
    print(f"Planned on the simulated twin: {format_duration(plan.duration_s)} of bench time")
    rows = [("part", "", "power", "limit")]
    for load in plan.loads:
        limit = "-" if load.rating is None else format_quantity(load.rating, "W", 3)
        rows.append((load.part, load.kind, format_quantity(load.power, "W", 3), limit))
    print_table("Highest power into each part, with a filter in transit passing everything", rows)
    for label, texts in (("warning", plan.warnings), ("PROBLEM", plan.problems)):
        for text in texts:
            print(f"{label}: {text}")
    print("A hardware run would be refused." if plan.problems else "No limit is breached.")
    return int(bool(plan.problems))


def print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    print(title, *columns(rows), sep="\n")


def show_catalog(folder: Path) -> None:
    kinds: dict[str, catalog.FileKind] = {"Protocols": "protocol", "Benches": "bench"}
    for title, kind in kinds.items():
        files = catalog.shipped(kind).items()
        print_table(title, [(name, Document.read(at).data["description"]) for name, at in files])
    runs = [_describe_run(database.parent) for database in sorted(folder.glob(f"*/{DATABASE}"))]
    print_table(f"Runs in {folder}" + ("" if runs else ": none"), runs)


def _describe_run(folder: Path) -> tuple[str, ...]:
    try:
        with Store.open(folder) as store:
            facts, status = store.facts(), store.status()
    except HilError as error:
        return (folder.name, "", "unreadable", str(error))
    first_metric = [f"{name} {value:.4g}" for name, value in facts.get("metrics", {}).items()][:1]
    backend = facts["backend"] + " (emulators)" * facts["emulators"]
    return (folder.name, backend, status, "".join(first_metric))
