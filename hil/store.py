"""A run on disk: one folder holding one SQLite database, to which readings are only appended."""

import io
import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from hil.errors import HilError, InputError
from hil.readings import Readings
from hil.records import Chunk, Records

FORMAT_VERSION = 1
DATABASE = "run.sqlite"
LOCK = "run.lock"

_TABLES = (
    "facts (key TEXT PRIMARY KEY, json TEXT)",
    "arrays (name TEXT PRIMARY KEY, npy BLOB)",
    "events (id INTEGER PRIMARY KEY, written TEXT, kind TEXT, json TEXT)",
    # `done` counts the stage's good blocks. A chunk that lowers it withdraws the blocks above.
    "chunks (id INTEGER PRIMARY KEY, written TEXT, stage TEXT, done INTEGER, npy BLOB)",
)


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _pack(*arrays: NDArray[Any]) -> bytes:
    stream = io.BytesIO()
    for array in arrays:
        np.save(stream, array, allow_pickle=False)
    return stream.getvalue()


def _unpack(blob: bytes, count: int) -> list[NDArray[Any]]:
    stream = io.BytesIO(blob)
    return [np.load(stream, allow_pickle=False) for _ in range(count)]


def _to_json(value: Any) -> str:
    return json.dumps(value, default=lambda array: array.tolist())


class Store(Records):
    """Use `create` or `open`, in a `with` block."""

    def __init__(self, folder: Path | None, mode: str) -> None:
        self.folder = folder
        self._closing = ExitStack()
        with ExitStack() as stack, self._explained():
            if folder and mode != "ro":
                stack.enter_context(_writer_lock(folder))
            target = (folder / DATABASE).resolve().as_uri() if folder else "file::memory:"
            self._db = sqlite3.connect(
                f"{target}?mode={mode}", uri=True, isolation_level=None, check_same_thread=False
            )
            stack.callback(self._db.close)
            if folder and mode != "ro":
                self._db.execute("PRAGMA synchronous=NORMAL")
                self._db.execute("PRAGMA journal_mode=WAL")
                stack.callback(self._fold_into_one_file)
            self._closing = stack.pop_all()

    @classmethod
    def create(
        cls, folder: Path | None, facts: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]
    ) -> Self:
        """Start a run in `folder`, or in memory."""
        if folder:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                (folder / DATABASE).touch(exist_ok=False)
            except OSError as error:
                require_vacant(folder)
                raise InputError(f"cannot write a run to {folder}: {error.strerror}") from None
        store = cls(folder, "rw")
        with store.transaction():
            for table in _TABLES:
                store._db.execute(f"CREATE TABLE {table}")
            store._db.execute("CREATE INDEX chunks_by_stage ON chunks (stage, id)")
            store._db.execute(f"PRAGMA user_version={FORMAT_VERSION}")
            store.put_facts({**facts, "started": timestamp(), "status": "running"})
            store.put_arrays(arrays)
        return store

    @classmethod
    def open(cls, folder: Path, write: bool = False) -> "Store":
        if not (folder / DATABASE).is_file():
            raise InputError(f"{folder} is not a run: it has no {DATABASE}; see `hil list`")
        with ExitStack() as stack:
            store = stack.enter_context(cls(folder, "rw" if write else "ro"))
            (version,) = store._query("PRAGMA user_version")[0]
            if version == 0:
                raise InputError(f"{folder} holds no run: it was cut off while being created")
            if version > FORMAT_VERSION:
                raise InputError(f"{folder} has run format {version}; upgrade photonic-hil")
            stack.pop_all()
        return store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.close()

    @contextmanager
    def transaction(self, durable: bool = False) -> Iterator[None]:
        """Write all or nothing, or read one moment's state. May be nested.

        What is `durable` outlives a power cut, and with it all that was written before.
        """
        if self._db.in_transaction:
            yield
            return
        with self._explained(), self._db:
            self._db.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
            self._db.execute("BEGIN")
            yield

    def put_facts(self, facts: Mapping[str, Any]) -> None:
        with self.transaction():
            rows = [(key, _to_json(value)) for key, value in facts.items()]
            self._db.executemany("REPLACE INTO facts VALUES (?, ?)", rows)

    def facts(self) -> dict[str, Any]:
        return {key: json.loads(text) for key, text in self._query("SELECT key, json FROM facts")}

    def status(self) -> str:
        """`finished`, `failed`, `interrupted` or, only while its writer lives, `running`."""
        writing = self.folder is None or _has_writer(self.folder)
        status: str = self.facts()["status"]
        return "interrupted" if status == "running" and not writing else status

    def put_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        with self.transaction():
            rows = ((name, _pack(array)) for name, array in arrays.items())
            self._db.executemany("REPLACE INTO arrays VALUES (?, ?)", rows)

    def arrays(self) -> dict[str, NDArray[Any]]:
        rows = self._query("SELECT name, npy FROM arrays")
        return {name: _unpack(blob, 1)[0] for name, blob in rows}

    def log(self, kind: str, content: Any) -> None:
        with self.transaction():
            row = (timestamp(), kind, _to_json(content))
            self._db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?)", row)

    def events(self) -> list[dict[str, Any]]:
        rows = self._query("SELECT written, kind, json FROM events ORDER BY id")
        return [{"time": at, "kind": kind, "content": json.loads(text)} for at, kind, text in rows]

    def append(self, stage: str, done: int, readings: Readings | None = None) -> None:
        row = (timestamp(), stage, done, _pack(*readings) if readings else None)
        with self.transaction(durable=True):
            self._db.execute("INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?)", row)

    def done(self, stage: str) -> int:
        rows = self._query(
            "SELECT done FROM chunks WHERE stage = ? ORDER BY id DESC LIMIT 1", stage
        )
        return int(rows[0][0]) if rows else 0

    def chunks(self, stage: str) -> Iterator[Chunk]:
        query = "SELECT done, npy FROM chunks WHERE stage = ? ORDER BY id"
        for done, blob in self._query(query, stage):
            yield done, blob and Readings(*_unpack(blob, len(Readings._fields)))

    def stage_names(self) -> list[str]:
        return [
            row[0] for row in self._query("SELECT stage FROM chunks GROUP BY 1 ORDER BY min(id)")
        ]

    def last_time(self) -> float:
        rows = self._query("SELECT npy FROM chunks WHERE npy NOT NULL ORDER BY id DESC LIMIT 1")
        return float(_unpack(rows[0][0], 2)[1].max(initial=0.0)) if rows else 0.0

    def _query(self, query: str, *parameters: object) -> list[Any]:
        with self._explained():
            return self._db.execute(query, parameters).fetchall()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            fix = "check the free space and the permissions there"
            raise HilError(f"cannot use the run in {self.folder}: {error}; {fix}") from None
        except sqlite3.DatabaseError as error:
            raise InputError(f"the run in {self.folder} is damaged: {error}") from None

    def _fold_into_one_file(self) -> None:
        """So that a copy of the database alone is whole, and opens on read-only media."""
        with suppress(sqlite3.Error):  # a reader is attached, or the disk is full
            self._db.execute("PRAGMA busy_timeout=100")
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # works beside an idle reader
            self._db.execute("PRAGMA journal_mode=DELETE")


def require_vacant(folder: Path) -> None:
    if (folder / DATABASE).exists():
        fix = "choose another --out, or continue it with `hil resume`"
        raise InputError(f"{folder} already holds a run, and runs are never overwritten; {fix}")


@contextmanager
def _writer_lock(folder: Path) -> Iterator[None]:
    try:
        # The wait outlasts a reader that is only asking whether the run is alive.
        held = FileLock(folder / LOCK).acquire(timeout=1.0)
    except Timeout:
        raise InputError(f"the run in {folder} is still running") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    with held:
        yield


def _has_writer(folder: Path) -> bool:
    try:
        with FileLock(folder / LOCK).acquire(blocking=False):
            return False
    except OSError as error:
        return isinstance(error, Timeout)
