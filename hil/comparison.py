"""`hil compare`: a run against its twin or another run, column by column."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil import plotting
from hil.errors import InputError
from hil.experiment import Variable
from hil.job import Job
from hil.runs import describe_backend
from hil.store import Store
from hil.streams import columns

ABOVE_FLOOR = 10.0  # readings count from this many times the detector's noise


@dataclass(frozen=True)
class Comparison:
    """Powers are compared in dB. Other readings are compared in their own unit."""

    names: tuple[str, str]
    dimension: str
    labels: NDArray[Any]
    unit: str
    levels: NDArray[np.float64]  # (2, row, column); NaN where either is missing or too weak

    @property
    def difference(self) -> NDArray[np.float64]:
        return np.asarray(self.levels[0] - self.levels[1])

    def as_json(self) -> dict[str, Any]:
        per_column = [
            {self.dimension: label} | _statistics(values)
            for label, values in zip(self.labels.tolist(), self.difference.T, strict=True)
        ]
        heading = {"run": self.names[0], "other": self.names[1], "unit": self.unit}
        return heading | _statistics(self.difference) | {"columns": per_column}

    def table(self) -> list[str]:
        result = self.as_json()
        rows = [(self.dimension, "readings", *(f"{key} ({self.unit})" for key in _STATISTICS))]
        for entry in (*result["columns"], result | {self.dimension: "all"}):
            cells = ("-" if entry[key] is None else f"{entry[key]:.3g}" for key in _STATISTICS)
            rows.append((str(entry[self.dimension]), str(entry["count"]), *cells))
        return [f"{self.names[0]}, minus {self.names[1]}", *columns(rows)]

    def plot(self, path: Path) -> None:
        figure = plotting.new_figure(9.0, 4.2)
        against, by_column = figure.subplots(1, 2)
        stride = max(len(self.difference) // 2000, 1)
        ours, theirs = self.levels[:, ::stride]
        level_unit = "dBm" if self.unit == "dB" else self.unit
        against.axline((np.nanmean(theirs),) * 2, slope=1, color="0.7", zorder=0)
        against.plot(theirs.ravel(), ours.ravel(), ".", markersize=3)
        against.set(xlabel=f"the other ({level_unit})", ylabel=f"this run ({level_unit})")
        by_column.axhline(0, color="0.7")
        place = np.broadcast_to(self.labels, ours.shape)
        by_column.plot(place.ravel(), (ours - theirs).ravel(), ".", markersize=3, alpha=0.4)
        by_column.set(xlabel=self.dimension, ylabel=f"this run minus the other ({self.unit})")
        by_column.xaxis.get_major_locator().set_params(integer=True)
        figure.suptitle(plotting.plain("\nagainst ".join(self.names)), fontsize="medium")
        plotting.save(figure, path)


_STATISTICS = ("mean", "rms", "worst")


def _statistics(values: NDArray[np.float64]) -> dict[str, Any]:
    known = values[np.isfinite(values)]
    if not known.size:
        return {"count": 0} | dict.fromkeys(_STATISTICS)
    figures = (known.mean(), np.sqrt(np.mean(known**2)), known[np.argmax(np.abs(known))])
    return {"count": known.size} | dict(zip(_STATISTICS, map(float, figures), strict=True))


def _read(folder: Path) -> tuple[str, Job, dict[str, Variable]]:
    with Store.open(folder) as store, store.transaction():
        job, facts = Job.stored(store), store.facts()
        if job.experiment.compared is None:
            kind = "sweeps" if job.protocol.sweep else f"runs such as this {facts['experiment']}"
            raise InputError(f"{folder}: {kind} cannot be compared")
        where = describe_backend(facts["backend"], facts["emulators"])
        return f"{folder.resolve().name} on {where}", job, job.experiment.variables(store)


def compare(run: Path, other: Path | None = None) -> Comparison:
    name, job, variables = _read(run)
    if other is None:
        other_name, other_job = "its simulated twin", job.twin()
        other_variables = other_job.experiment.variables(other_job.simulate())
    else:
        other_name, other_job, other_variables = _read(other)
        for needed in job.experiment.compared_inputs:
            own, others = (each.experiment.inputs.get(needed, ()) for each in (job, other_job))
            if not np.array_equal(own, others):
                raise InputError(f"{run} and {other} did not measure the same rows")
    key = str(job.experiment.compared)
    ours, theirs = variables[key], other_variables.get(key)
    if theirs is None or (ours.dims, ours.values.shape) != (theirs.dims, theirs.values.shape):
        raise InputError(f"{run} and {other} did not measure the same rows and {ours.dims[-1]}s")
    levels = np.stack([ours.values, theirs.values]).reshape(2, -1, ours.values.shape[-1])
    usable = np.isfinite(levels).all(axis=0)
    if ours.units == "W":
        noise = max(each.bench.instruments["detector"].noise for each in (job, other_job))
        strongest = levels[:, usable].max(initial=0.0)
        usable &= (levels > max(ABOVE_FLOOR * noise, 1e-8 * strongest)).all(axis=0)
        levels = 10 * np.log10(np.where(usable, levels, 1.0) / 1e-3)
    if not usable.any():
        raise InputError("there are no readings above the noise that both have")
    return Comparison(
        (name, other_name),
        ours.dims[-1],
        variables[ours.dims[-1]].values,
        "dB" if ours.units == "W" else ours.units,
        np.where(usable, levels, np.nan),
    )
