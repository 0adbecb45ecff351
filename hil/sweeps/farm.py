"""Simulated sweeps on every core, or on a Dask cluster. Workers return arrays to one writer."""

import importlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from hil import catalog
from hil.background import in_thread
from hil.errors import HilError, InputError
from hil.orchestrator import COMMIT_INTERVAL, Progress
from hil.steps import Stage
from hil.store import Store
from hil.sweeps.experiment import Sweep
from hil.sweeps.tasks import Outcome, Task, perform, remaining_tasks

_POOL_AFTER = 0.3  # wall seconds; a sweep that is over by then needs no other process
_FEW_TASKS = 8  # for each worker
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Workers:
    count: int | None = None  # by default, one for each core
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.count is not None and (self.scheduler or not 1 <= self.count <= 4096):
            raise InputError("--workers takes a number from 1, and does not go with --scheduler")
        if self.scheduler:
            catalog.require_extra("distributed", "cluster", "--scheduler")


@dataclass
class _Lane:
    """Somewhere to send tasks, and how many it can have at a time."""

    submit: Callable[..., "Future[Outcome]"]
    room: Callable[[], int]
    busy: set["Future[Outcome]"] = field(default_factory=set)


def farm_out(
    sweep: Sweep,
    store: Store,
    workers: Workers,
    progress: Progress | None,
    notify: Callable[[str], None],
) -> None:
    tasks, stage = remaining_tasks(sweep), Stage("points", {}, sweep.grid.size, lambda index: ())
    finished: list[Outcome] = []

    def commit() -> None:
        with store.transaction(durable=True):
            for outcome in finished:
                for name, (done, readings) in outcome.stages.items():
                    store.append(name, done, readings)
            store.put_arrays(sweep.keep({n: m for one in finished for n, m in one.scores.items()}))
        finished.clear()
        if progress:
            progress(stage, len(sweep.scores), None)

    with ExitStack() as stack:
        stack.callback(commit)
        commit()
        due = time.monotonic() + COMMIT_INTERVAL
        for outcomes in _outcomes(tasks, _lanes(workers, stack, notify)):
            finished += outcomes
            if finished and time.monotonic() > due:
                commit()
                due = time.monotonic() + COMMIT_INTERVAL


def _outcomes(tasks: Iterator[Task], lanes: list[_Lane]) -> Iterator[list[Outcome]]:
    task = next(tasks, None)
    while task or any(lane.busy for lane in lanes):
        for lane in lanes:
            while task and len(lane.busy) < lane.room():
                lane.busy.add(lane.submit(perform, task))
                task = next(tasks, None)
        busy = [future for lane in lanes for future in lane.busy]
        done = wait(busy, timeout=0.1, return_when=FIRST_COMPLETED).done
        for lane in lanes:
            lane.busy -= done
        try:
            yield [future.result() for future in done]
        except (BrokenExecutor, CancelledError) as error:
            raise HilError(
                f"the workers were lost ({error!r:.200}); go on with `hil resume`"
            ) from None


def _lanes(workers: Workers, stack: ExitStack, notify: Callable[[str], None]) -> list[_Lane]:
    if workers.scheduler:
        return [_cluster(workers.scheduler, stack, notify)]
    here = _Lane(in_thread, lambda: 1)
    return [here] if workers.count == 1 else [here, _pool(workers.count, stack)]


def _warm_up() -> None:
    importlib.import_module("hil.sweeps.tasks")
    catalog.load_plugin("backend", "sim")


def _pool(count: int | None, stack: ExitStack) -> _Lane:
    """Other processes. They get tasks only once they have started, so they never slow a sweep."""
    begin = time.monotonic() + _POOL_AFTER
    pool: Any = None
    sent = 0
    warming: list[Future[None]] = []

    def room() -> int:
        nonlocal pool
        if pool is None and time.monotonic() > begin:
            import loky

            others = (count or loky.cpu_count()) - 1
            # Unlike the standard pool, this one does not run a user's script again in each worker.
            pool = loky.ProcessPoolExecutor(max(others, 1), timeout=30, env=_ONE_THREAD)
            stack.callback(pool.shutdown, kill_workers=True)
            warming.extend(pool.submit(_warm_up) for _ in range(others))
        ready = sum(future.done() for future in warming)
        # A task in reserve keeps a worker busy, but would unbalance a sweep of a few long ones.
        return ready * (2 if sent > _FEW_TASKS * ready else 1)

    def submit(*call: Any) -> "Future[Outcome]":
        nonlocal sent
        sent += 1
        return pool.submit(*call)  # type: ignore[no-any-return]

    return _Lane(submit, room)


def _cluster(address: str, stack: ExitStack, notify: Callable[[str], None]) -> _Lane:
    connect = importlib.import_module("distributed").Client

    try:
        client = stack.enter_context(connect(address, timeout=10, set_as_default=False))
    except (OSError, ValueError) as error:
        fix = "start `dask scheduler` and give the address that it prints"
        raise HilError(f"cannot reach a Dask scheduler at {address}: {error}; {fix}") from None
    if not client.nthreads():
        notify(f"waiting for a worker; start `dask worker {address}`")
    room, asked = 0, -float("inf")

    def threads() -> int:
        nonlocal room, asked
        if time.monotonic() > asked + 2:
            if client.status != "running":
                raise HilError("the Dask scheduler is gone; go on with `hil resume`")
            room, asked = 2 * sum(client.nthreads().values()) + 2, time.monotonic()
        return room

    return _Lane(client.get_executor(pure=False).submit, threads)
