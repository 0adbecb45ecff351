"""`hil export`: a run as netCDF, or as tidy CSV tables."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hil.api import as_dataset
from hil.errors import InputError, NotMeasuredError
from hil.plotting import with_unit
from hil.reports.files import replacing
from hil.reports.snapshot import Snapshot
from hil.reports.summary import detail_tables
from hil.reports.tables import file_stem, tidy, write_csv
from hil.streams import to_stderr
from hil.sweeps.experiment import Sweep

if TYPE_CHECKING:
    import xarray

Dims = tuple[str, ...]

_LONGEST_CELL = 32_767  # characters that a spreadsheet holds


def write_export(run: Path, path: Path, force: bool, point: int | None = None) -> list[Path]:
    if path.suffix.lower() not in (".nc", ".csv"):
        raise InputError(f"{path}: end the name in .nc for netCDF, or in .csv for tables")
    with Snapshot.take(run) as snapshot:
        experiment = snapshot.job.experiment
        source = getattr(getattr(snapshot.job.protocol, "data", None), "source", ())
        for name in [source] if isinstance(source, str) else source:
            if snapshot.job.path("data.source", name).resolve() == path.resolve():
                raise InputError(f"{path} is this run's own data; choose another name")
        if isinstance(experiment, Sweep):
            with suppress(NotMeasuredError):
                snapshot.analyze()  # the scores of complete points are final
        data = as_dataset(experiment, snapshot.store, snapshot.facts, point)
    if path.suffix.lower() == ".nc":
        written = write_netcdf(data, path, force)
    else:
        written = write_tables(data, path, force, snapshot.job.experiment_type.compared)
    if snapshot.status != "finished":
        to_stderr(f"warning: the run's status is '{snapshot.status}', so readings may be missing")
    stacked = snapshot.job.experiment_type.swept_variables
    if "axes" in data.attrs and not (stacked and all(name in data for name in stacked)):
        to_stderr("note: this holds the sweep's metrics; --point N exports a point's readings")
    return written


def write_netcdf(data: "xarray.Dataset", path: Path, force: bool = False) -> list[Path]:
    """netCDF has no complex numbers, so such a variable becomes two."""
    _require_absent([path], force)
    for name, array in list(data.items()):
        if array.dtype.kind == "c":
            parts = {f"{name}_real": array.real, f"{name}_imag": array.imag}
            data = data.drop_vars([name]).assign(parts)
    with replacing(path) as draft:
        data.to_netcdf(draft, engine="h5netcdf")
    return [path]


def write_tables(
    data: "xarray.Dataset", path: Path, force: bool = False, main: str | None = None
) -> list[Path]:
    """The main table goes to `path`; the others, and the run's facts, go beside it."""
    tables = [
        ("-".join(dims), _columns(data, dims, names)) for dims, names in _groups(data, main).items()
    ]
    tables += detail_tables(json.loads(data.attrs.get("details", "{}"))).items()
    tables.append(("facts", _facts(data)))
    beside = (path.with_stem(f"{path.stem}-{file_stem(name)}") for name, _ in tables[1:])
    paths = [path, *beside]
    _require_absent(paths, force)
    for target, (_, columns) in zip(paths, tables, strict=True):
        write_csv(_as_given(columns), target)
    return paths


def _as_given(columns: dict[str, Any]) -> dict[str, Any]:
    """In a list of numbers and text, NumPy would make text of all."""
    return {
        name: np.array(values, dtype=object) if isinstance(values, list) else values
        for name, values in columns.items()
    }


def _groups(data: "xarray.Dataset", chief: str | None) -> dict[Dims, list[str]]:
    """Each table's variables. The first is along a sweep's axes, `chief` or else the largest."""
    shapes = {str(name): tuple(map(str, array.dims)) for name, array in data.items() if array.dims}
    if chief not in shapes:
        chief = max(shapes, key=lambda name: data[name].size, default="")
    main = tuple(json.loads(data.attrs.get("axes", "[]"))) or shapes.get(chief, ())
    groups: dict[Dims, list[str]] = {main: []} if main else {}
    for name, dims in shapes.items():
        # An empty main table would drop the values of a variable with fewer dimensions.
        fits = set(dims) <= set(main) and all(data.sizes[dim] for dim in main)
        groups.setdefault(main if fits else dims, []).append(name)
    return groups


def _columns(data: "xarray.Dataset", dims: Dims, names: list[str]) -> dict[str, Any]:
    sizes = {dim: data.sizes[dim] for dim in dims}
    return {_heading(data[name]): tidy(data[name], sizes) for name in (*dims, *names)}


def _facts(data: "xarray.Dataset") -> dict[str, Any]:
    scalars = {_heading(array): array.item() for array in data.values() if not array.dims}
    short = {key: value for key, value in data.attrs.items() if len(str(value)) <= _LONGEST_CELL}
    facts = scalars | short
    return {"name": list(facts), "value": list(facts.values())}


def _heading(array: "xarray.DataArray") -> str:
    return with_unit(str(array.name), array.attrs.get("units", ""))


def _require_absent(paths: list[Path], force: bool) -> None:
    for path in paths:
        if path.exists() and not force:
            raise InputError(f"{path} exists; choose another name, or replace it with --force")
