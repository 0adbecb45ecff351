"""Checking, calibrating and aligning a bench, for the commands and for Python."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from hil import firmware, runs
from hil.bench import CALIBRATION_FORMAT
from hil.catalog import PathLike
from hil.documents import require_replaceable
from hil.errors import InputError
from hil.experiments.health.align import Align
from hil.experiments.health.findings import Finding, write_junit
from hil.job import Job, Overrides
from hil.readings import Readings
from hil.runs import Audience, Result
from hil.steps import Stage
from hil.store import Store

CALIBRATED_HEADER = "# Written by `hil calibrate`.\n"
_SILENT = Audience()


def check(
    bench: PathLike,
    *,
    backend: str | None = None,
    baseline: PathLike | None = None,
    set: Overrides | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    junit: PathLike | None = None,
    transcript: PathLike | None = None,
    audience: Audience = _SILENT,
) -> Result:
    """Check a bench. `metrics["failed"]` counts the failures, and `details["checks"]` has all."""
    if junit:
        require_replaceable(Path(junit), "<?xml")
    values = dict(set or {}) | ({"baseline": Path(baseline)} if baseline else {})
    job = Job.for_bench("check", bench, values, seed)
    chosen = job.backend(backend, transcript)
    result = runs.start(job, chosen, Path(out) if out else None, audience)
    if result.run and result.status == "failed":
        result = replace(runs.analyze(result.run, {}), error=result.error)
    findings = [Finding(**entry) for entry in result.details.get("checks", ())]
    if not findings:
        findings = [Finding("the check ran to its end", "role", "fail", note=str(result.error))]
    title = f"hil check on {runs.describe_backend(result.backend, result.emulators)}"
    try:
        if result.run:
            (result.run / "check.json").write_text(json.dumps(result.as_json(), indent=1))
            write_junit(findings, title, result.run / "check.xml")
        if junit:
            write_junit(findings, title, Path(junit))
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
    if chosen.real and result.run and not result.error and not result.metrics["failed"]:
        with Store.open(result.run) as store:
            firmware.remember(store.facts()["instruments"], audience.notify)
    return result


def calibrate(
    bench: PathLike,
    write: PathLike,
    *,
    backend: str | None = None,
    set: Overrides | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    audience: Audience = _SILENT,
) -> Result:
    """Calibrate a bench and write it to `write`. `bench` may also be a calibration's own run."""
    require_replaceable(Path(write), CALIBRATED_HEADER)
    job = None
    if Path(bench).is_dir():
        result = runs.analyze(Path(bench), {})
        if "estimates" not in result.details:
            raise InputError(f"{bench} is not a calibration's run; give a bench file")
    else:
        job = Job.for_bench("calibrate", bench, set, seed)
        result = runs.start(job, job.backend(backend), Path(out) if out else None, audience)
    if result.run is None or result.error:
        return result
    with Store.open(result.run) as store:
        job, started = job or Job.stored(store, drivers=True), store.facts()["started"]
    values = {
        k: v for entry in result.details["estimates"] for k, v in entry["bench_values"].items()
    }
    source = runs.describe_backend(result.backend, result.emulators)
    stamp = {
        "format": CALIBRATION_FORMAT,
        "date": started,
        "source": f"{result.run.name}, on {source}",
    }
    notes = "".join(f"# {line}\n" for line in result.summary)
    job.bench_file.with_values(values | {"calibrated": stamp}).write(
        Path(write), CALIBRATED_HEADER + notes
    )
    return replace(result, summary=[*result.summary, f"The calibrated bench is in {write}."])


def align(
    bench: PathLike, backend: str | None, values: Overrides, show: Callable[[str], None]
) -> Result:
    job = Job.for_bench("align", bench, values)
    experiment, chosen = job.experiment, job.backend(backend)
    assert isinstance(experiment, Align)

    def progress(stage: Stage, done: int, readings: Readings | None) -> None:
        show(experiment.heading() if readings is None else experiment.display(readings))

    return runs.start(job, chosen, None, Audience(progress=progress), keep=False)
