"""`hil export`: a run as netCDF, or as tidy CSV tables."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hil.errors import InputError
from hil.plotting import with_unit
from hil.reports.files import replacing
from hil.reports.snapshot import Snapshot
from hil.reports.tables import file_stem, write_csv
from hil.streams import to_stderr

if TYPE_CHECKING:
    import xarray

Dims = tuple[str, ...]

_LONGEST_CELL = 32_767  # characters that a spreadsheet holds


def write_export(run: Path, path: Path, force: bool) -> list[Path]:
    if path.suffix.lower() not in (".nc", ".csv"):
        raise InputError(f"{path}: end the name in .nc for netCDF, or in .csv for tables")
    snapshot = Snapshot(run)
    data = snapshot.dataset()
    written = (write_netcdf if path.suffix.lower() == ".nc" else write_tables)(data, path, force)
    if snapshot.status != "finished":
        to_stderr(f"warning: the run's status is '{snapshot.status}', so readings may be missing")
    return written


def write_netcdf(data: "xarray.Dataset", path: Path, force: bool = False) -> list[Path]:
    _require_absent([path], force)
    with replacing(path) as draft:
        data.to_netcdf(draft, engine="h5netcdf")
    return [path]


def write_tables(data: "xarray.Dataset", path: Path, force: bool = False) -> list[Path]:
    """The main table goes to `path`; the others, and the run's facts, go beside it."""

    def sibling(name: str) -> Path:
        return path.with_name(f"{path.stem}-{file_stem(name)}{path.suffix}")

    tables = {
        sibling("-".join(dims)) if index else path: (dims, names)
        for index, (dims, names) in enumerate(_groups(data).items())
    }
    facts = sibling("facts") if tables else path
    _require_absent([*tables, facts], force)
    for target, (dims, names) in tables.items():
        with replacing(target) as draft:
            write_csv(_columns(data, dims, names), draft)
    with replacing(facts) as draft:
        write_csv(_facts(data), draft)
    return [*tables, facts]


def _groups(data: "xarray.Dataset") -> dict[Dims, list[str]]:
    """The variables of each table. The first is along a sweep's axes, or the first variable's."""
    shapes = {str(name): tuple(map(str, array.dims)) for name, array in data.items() if array.dims}
    axes = tuple(json.loads(data.attrs.get("axes", "[]")))
    main = axes or next(iter(shapes.values()), ())
    groups: dict[Dims, list[str]] = {main: []} if main else {}
    for name, dims in shapes.items():
        # An empty main table would drop the values of a variable with fewer dimensions.
        fits = set(dims) <= set(main) and all(data.sizes[dim] for dim in main)
        groups.setdefault(main if fits else dims, []).append(name)
    return groups


def _columns(data: "xarray.Dataset", dims: Dims, names: list[str]) -> dict[str, Any]:
    sizes = {dim: data.sizes[dim] for dim in dims}
    return {
        _heading(data[name]): data[name].variable.set_dims(sizes).values for name in (*dims, *names)
    }


def _facts(data: "xarray.Dataset") -> dict[str, Any]:
    scalars = {_heading(array): array.item() for array in data.values() if not array.dims}
    short = {key: value for key, value in data.attrs.items() if len(str(value)) <= _LONGEST_CELL}
    facts = scalars | short
    return {"name": list(facts), "value": np.array(list(facts.values()), dtype=object)}


def _heading(array: "xarray.DataArray") -> str:
    return with_unit(str(array.name), array.attrs.get("units", ""))


def _require_absent(paths: list[Path], force: bool) -> None:
    for path in paths:
        if path.exists() and not force:
            raise InputError(f"{path} exists; choose another name, or replace it with --force")
