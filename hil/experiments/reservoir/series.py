"""A run's one long input series, its target, and which rows train and test.

Separate runs of a system lie end to end, each behind a warm-up in which the reservoir forgets.
"""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from hil.datasets import CLOCK_NAME
from hil.errors import InputError
from hil.experiment import Arrays
from hil.experiments.reservoir.protocol import Data
from hil.experiments.reservoir.readout import Floats
from hil.job import Job
from hil.schema import suggest
from hil.tables import Table, read_table

NARMA, MEMORY = "narma10", "memory"  # targets that are worked out from the input
WARMUP, ROWS = 1_000, 10_000
_LORENZ_STEP, _LORENZ_SETTLING = 0.02, 2_000
_LEAST_ROWS = 10
_TRAINING_SHARE = 0.7


def lorenz(start: Floats, samples: int) -> Floats:
    """(sample, xyz), from one step after `start`."""
    from hil.experiments.reservoir import flows

    systems = np.array([flows.LORENZ], np.int64)
    return np.asarray(flows.integrate(systems, start[None], samples, _LORENZ_STEP, 1)[0])


def narma(unit_input: Floats) -> Floats:
    """The NARMA-10 target, for an input whose range is -1 to 1."""
    from hil.experiments.reservoir import flows

    return np.asarray(flows.narma10((unit_input + 1) / 4))


def read_series(job: Job) -> Arrays:
    """`input`, scaled for the reservoir; `spans`, the training and test rows of each task; `target`
    unless the task is to remember the input; and `states` if they were recorded.
    """
    data: Data = job.protocol.data
    # A stream of its own, so that the data says nothing about a simulated reservoir.
    random = np.random.default_rng([job.protocol.seed, 2])
    built_in = {"lorenz": _lorenz, "random": _random}.get(data.source.lower())
    if built_in and (data.states or data.ignore):
        message = f"{data.source} is built in, and has no recorded states; remove this"
        raise job.protocol_file.error("data.states" if data.states else "data.ignore", message)
    series = built_in(job, random) if built_in else _from_file(job)
    if "target" not in series and data.horizon:
        raise job.protocol_file.error("data.horizon", f"the target '{MEMORY}' has none")
    if job.protocol.capacity.measure and "target" in series:
        if "states" in series:
            message = f"recorded states cannot be driven anew; run them with data.target: {MEMORY}"
            raise job.protocol_file.error("capacity.measure", message)
        return _with_random_input(series, random)
    return series


def _lengths(data: Data) -> tuple[int, int, int]:
    return WARMUP if data.warmup is None else data.warmup, data.train or ROWS, data.test or ROWS


def _spans(warmup: int, train: int, test: int, gap: int = 0) -> np.ndarray:
    split = warmup + train
    return np.array([[warmup, split], [split + gap, split + gap + test]])


def _choice(job: Job, key: str, default: str, known: tuple[str, ...]) -> str:
    name = (getattr(job.protocol.data, key) or default).lower()
    if name not in known:
        message = f"{job.protocol.data.source} has no such {key}; {suggest(name, known)}"
        raise job.protocol_file.error(f"data.{key}", message)
    return name


def _lorenz(job: Job, random: np.random.Generator) -> Arrays:
    data, axes = job.protocol.data, ("x", "y", "z")
    driving = _choice(job, "input", "x", axes)
    wanted = _choice(job, "target", driving if data.horizon else "z", axes)
    warmup, train, test = _lengths(data)
    inputs, targets = [], []
    for rows in (warmup + train, warmup + test):
        start = np.array([0.0, 0.0, 25.0]) + random.uniform(-10, 10, 3)
        orbit = lorenz(start, _LORENZ_SETTLING + rows + data.horizon)[_LORENZ_SETTLING:]
        inputs.append(orbit[:rows, axes.index(driving)])
        targets.append(orbit[data.horizon :, axes.index(wanted)])
    return {
        "input": (np.concatenate(inputs) - inputs[0].mean()) / inputs[0].std(),
        "target": np.concatenate(targets),
        "spans": _spans(warmup, train, test, gap=warmup),
    }


def _random(job: Job, random: np.random.Generator) -> Arrays:
    data = job.protocol.data
    if data.input is not None:
        raise job.protocol_file.error("data.input", "the source is the input; remove this")
    spans = _spans(*_lengths(data))
    rows = spans[-1, -1]
    drive = random.uniform(-1, 1, rows + data.horizon)
    series = {"input": drive[:rows], "spans": spans}
    if _choice(job, "target", MEMORY, (MEMORY, NARMA)) == NARMA:
        series["target"] = narma(drive)[data.horizon :]
    return series


def _with_random_input(series: Arrays, random: np.random.Generator) -> Arrays:
    spans = _spans(series["spans"][0, 0], ROWS, ROWS)
    drive = random.uniform(-1, 1, spans[-1, -1])
    return series | {
        "input": np.concatenate([series["input"], drive]),
        "spans": np.concatenate([series["spans"], spans + len(series["input"])]),
    }


def _from_file(job: Job) -> Arrays:
    data, file = job.protocol.data, job.protocol_file
    key = "data.source"
    try:
        table = _read(job.path(key, data.source), data)
        key = "data.input"
        driving = _input_column(table, data)
        drive = table.numbers([driving])[:, 0]
        key = "data.train" if data.train else "data.test" if data.test else "data.source"
        spans = _split(table, data)
        seen, rows = spans[0, 1], spans[1, 1]
        key = "data.input"
        series = {"spans": spans, "input": _standardised(table, [driving], seen)[:rows, 0]}
        key = "data.target"
        wanted, target = _target(table, data, driving, drive, seen)
        if target is not None:
            series["target"] = target[data.horizon :][:rows]
            for (start, stop), part in zip(spans, ("training", "test"), strict=True):
                if not np.ptp(series["target"][start:stop]):
                    raise InputError(f"{table.path}: the target is constant in the {part} rows")
        key = "data.ignore"
        ignored = {column for pattern in data.ignore for column in _matching(table, pattern)}
        key = "data.states"
        if data.states:
            nodes = _node_columns(table, data, {driving, wanted}, ignored)
            series["states"] = _standardised(table, nodes, seen)[:rows]
            series["node_names"] = np.array([table.names[column] for column in nodes])
    except InputError as error:
        raise file.error(key, str(error)) from None
    return series


def _read(path: Path, data: Data) -> Table:
    if not path.suffix and not path.exists():
        raise InputError(f"no file '{path.name}'; the built-in sources are lorenz and random")
    table = read_table(path)
    used = {str(name).casefold() for name in (data.input, data.target)}  # a countdown may fall
    for column, name in enumerate(table.names):
        if (
            CLOCK_NAME.search(name)
            and name.casefold() not in used
            and _runs_backwards(table, column)
        ):
            raise InputError(f"{path}: {name!r} runs backwards; sort the rows oldest first")
    return table


def _runs_backwards(table: Table, column: int) -> bool:
    with suppress(InputError):
        return len(table) > 1 and bool((np.diff(table.numbers([column])[:, 0]) < 0).all())
    import pandas as pd

    cells = table.cells(column)
    sample = cells[:: max(len(cells) // 20, 1)]
    for dayfirst in (False, True):  # only the right reading can put twenty dates in order
        dates = pd.to_datetime(sample, format="mixed", dayfirst=dayfirst, errors="coerce", utc=True)
        if dates.is_monotonic_decreasing and dates[0] > dates[-1]:
            return True
    return False


def _input_column(table: Table, data: Data) -> int:
    if data.input is not None:
        return table.find(data.input)
    if len(table.names) > 1:
        raise InputError(f"{table.path}: name the column of inputs, one of {table.listing()}")
    return 0


def _split(table: Table, data: Data) -> np.ndarray:
    """In the order of time: the warm-up, the training rows, the test rows.

    A gap of one horizon keeps the last training targets out of the test rows.
    """
    rows = len(table) - 2 * data.horizon
    warmup = min(WARMUP, max(rows, 0) // 10) if data.warmup is None else data.warmup
    usable = rows - warmup
    train = data.train or (usable - data.test if data.test else int(_TRAINING_SHARE * usable))
    test = data.test or usable - train
    if min(train, test) < _LEAST_ROWS or train + test > usable:
        needs = [f"{max(count, _LEAST_ROWS):,}" for count in (train, test)]
        raise InputError(
            f"{table.path} has {len(table):,} rows: too few for a warm-up of {warmup:,},"
            f" {needs[0]} to train, {needs[1]} to test and twice the horizon of {data.horizon:,}"
        )
    return _spans(warmup, train, test, gap=data.horizon)


def _standardised(table: Table, columns: list[int], seen: int) -> Floats:
    """Scaled by the first `seen` rows alone, so that the test rows stay unseen."""
    values = table.numbers(columns)
    for column, spread in zip(columns, np.ptp(values[:seen], axis=0), strict=True):
        if not spread:
            name = table.names[column]
            raise InputError(
                f"{table.path}: {name!r} is constant up to the test rows; leave it out"
            )
    values -= values[:seen].mean(axis=0)
    values /= np.abs(values[:seen]).max(axis=0)  # so that no unit overflows when squared
    values /= values[:seen].std(axis=0)
    return values


def _target(
    table: Table, data: Data, driving: int, drive: Floats, seen: int
) -> tuple[int, Floats | None]:
    """The column that the target comes from, and its values."""
    name = (data.target or "").casefold()
    if name in (MEMORY, NARMA) and name not in map(str.casefold, table.names):
        unit = 2 * (drive - drive[:seen].min()) / np.ptp(drive[:seen]) - 1
        return driving, narma(unit) if name == NARMA else None
    wanted = driving if data.target is None else table.find(data.target)
    if wanted == driving and not data.horizon:
        raise InputError(
            f"{table.path}: set data.horizon to predict the input; or name another column of"
            f" {table.listing()}; or write {NARMA} or {MEMORY}"
        )
    return wanted, table.numbers([wanted])[:, 0]


def _matching(table: Table, pattern: str) -> list[int]:
    """Only * is special, since names like V[V] are common."""
    if "*" not in pattern:
        return [table.find(pattern)]
    expression = re.compile(".*".join(map(re.escape, re.split(r"\*+", pattern))), re.IGNORECASE)
    found = [column for column, name in enumerate(table.names) if expression.fullmatch(name)]
    if not found:
        raise InputError(f"{table.path}: {pattern!r} matches none of {table.listing()}")
    return found


def _node_columns(table: Table, data: Data, used: set[int], ignored: set[int]) -> list[int]:
    """A pattern never takes in the input or the target, which would flatter the score."""
    nodes: dict[int, None] = {}
    for pattern in data.states:
        found = _matching(table, pattern)
        if "*" not in pattern and found[0] in used:
            raise InputError(f"{pattern!r} is the input or the target, so it cannot be a node too")
        nodes |= dict.fromkeys(column for column in found if column not in used | ignored)
    if not nodes:
        raise InputError("no column is left besides the input, the target and data.ignore")
    return list(nodes)
