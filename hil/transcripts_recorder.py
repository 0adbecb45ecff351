"""Recording wire traffic. A thread does the writing, so no disk can hold up or end a run."""

import json
import shutil
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

from hil.backend import Backend
from hil.bench import Bench
from hil.clock import Clock, WallClock
from hil.roles import Instrument
from hil.streams import to_stderr
from hil.transcripts import FILE, MAX_BYTES, Header, Record, Secrets, Wire

FLUSH_INTERVAL = 0.1  # wall seconds, which is about what kill -9 loses
DISK_RESERVE = 64 << 20  # bytes left for the readings, which matter more
MAX_BACKLOG = 32 << 20  # bytes held while there is no file, or it takes nothing
_RECORD_SIZE = 200  # in memory, besides its data
_LAST_FLUSH = 2.0  # wall seconds; the watchdog is still counting


def secrets_of(instrument: Instrument) -> Secrets:
    return Secrets(str(getattr(instrument.options, "password", "")))


class _Tap:
    """A transport that tells the recorder what passes through another."""

    def __init__(self, instrument: Any, name: str, recorder: "Recorder") -> None:
        self._inner, self._secrets = instrument.link.transport, secrets_of(instrument)
        self._name, self._recorder, self._now = name, recorder, recorder.clock.now
        self._is_open = False
        self._reported: BaseException | None = None

    def open(self, timeout: float) -> None:
        self._pass_on("open", b"", self._inner.open, timeout)
        self._is_open = True

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            # The link's deadline can also run out between two calls, where no transport sees it.
            error = sys.exception()
            late = isinstance(error, TimeoutError) and error is not self._reported
            self._recorder.add(Record(self._now(), self._name, "close", b"", "timeout" * late))
        self._inner.close()

    def write(self, data: bytes, timeout: float, secret: bool = False) -> None:
        shown = self._secrets.hide_in_request(data) if secret else data
        self._pass_on("write", shown, self._inner.write, data, timeout, secret)

    def read(self, timeout: float) -> bytes:
        try:
            data: bytes = self._inner.read(timeout)
        except Exception as error:
            self._add_failure(self._now(), "read", b"", error)
            raise
        self._recorder.add(Record(self._now(), self._name, "read", data), self._secrets)
        return data

    def _pass_on(self, kind: str, shown: bytes, call: Callable[..., None], *arguments: Any) -> None:
        time = self._now()
        try:
            call(*arguments)
        except Exception as error:
            self._add_failure(time, kind, shown, error)
            raise
        self._recorder.add(Record(time, self._name, kind, shown))

    def _add_failure(self, time: float, kind: str, shown: bytes, error: Exception) -> None:
        self._reported = error
        failure = "broken" if isinstance(error, OSError) else "unusable"
        if isinstance(error, TimeoutError):
            failure = "timeout"
        reason = str(getattr(error, "strerror", None) or error).encode(errors="replace")
        reason = self._secrets.hide_in_reply(reason)
        self._recorder.add(Record(time, self._name, kind, shown, failure, reason.decode()))


class Recorder:
    """Holds what it hears until `save_to` names a file."""

    def __init__(self, clock: Clock, seed: int, emulated: bool) -> None:
        self.clock = clock
        self.header = Header(
            recorded_on="emulator" if emulated else "hardware",
            seed=seed,
            clock="wall" if isinstance(clock, WallClock) else "virtual",
            speed=getattr(clock, "speed", 1.0),
            links={},
        )
        self._backlog: deque[Record] = deque()
        self._added = self._taken = 0  # bytes; each thread counts its own
        self._reply: tuple[Record, bytearray, Secrets] | None = None
        self._stopped = False
        self._ending = threading.Event()
        self._writer: threading.Thread | None = None

    def tap(self, name: str, instrument: Instrument) -> None:
        """Record an instrument's link, if it has one of ours."""
        link: Any = getattr(instrument, "link", None)
        if hasattr(link, "transport") and hasattr(link, "exchange"):
            part = instrument.part
            self.header.links[name] = Wire(driver=part.driver, address=part.address or "")
            link.transport = _Tap(instrument, name, self)

    @contextmanager
    def recording(self, instruments: Mapping[str, Instrument]) -> Iterator[None]:
        for name, instrument in instruments.items():
            self.tap(name, instrument)
        before, self.clock.decide = self.clock.decide, self._decide
        ending = b"cut short"
        try:
            yield
            ending = b"finished"
        finally:
            self.clock.decide = before
            self.add(Record(self.clock.now(), "", "end", ending))
            self._ending.set()
            if self._writer:
                self._writer.join(_LAST_FLUSH)

    def save_to(self, path: Path) -> None:
        self._writer = threading.Thread(target=self._write, args=(path,), daemon=True)
        self._writer.start()

    def add(self, record: Record, secrets: Secrets | None = None) -> None:
        """Take a record. A reply comes with its link's `secrets`, in pieces that are joined."""
        if self._stopped:
            return
        is_piece = bool(secrets and record.data)
        if self._reply and not (is_piece and self._reply[0].link == record.link):
            (first, data, hiding), self._reply = self._reply, None
            self._keep(Record(first.time, first.link, "read", hiding.hide_in_reply(bytes(data))))
        if secrets and is_piece:
            self._reply = self._reply or (record, bytearray(), secrets)
            self._reply[1].extend(record.data)
        else:
            self._keep(record)

    def _keep(self, record: Record) -> None:
        self._backlog.append(record)
        self._added += len(record.data) + _RECORD_SIZE
        if self._added - self._taken > MAX_BACKLOG:
            self._stopped = True

    def _decide(self, what: str, is_due: bool) -> bool:
        if is_due:
            self.add(Record(self.clock.now(), "", "due", what.encode()))
        return is_due

    def _write(self, path: Path) -> None:
        try:
            with path.open("wb") as file:
                file.write(json.dumps(self.header.model_dump()).encode() + b"\n")
                while not self._ending.wait(FLUSH_INTERVAL):
                    self._flush(file, path)
                self._flush(file, path)
        except OSError as error:
            self._stopped = True
            self._backlog.clear()
            to_stderr(f"warning: {path} is incomplete ({error.strerror or error}); going on")

    def _flush(self, file: BinaryIO, path: Path) -> None:
        overrun = self._stopped
        records = [self._backlog.popleft() for _ in range(len(self._backlog))]
        self._taken += sum(len(record.data) + _RECORD_SIZE for record in records)
        lines = "".join(map(Record.to_line, records)).encode()
        if file.tell() + len(lines) > MAX_BYTES:
            raise OSError(f"it has reached the limit of {MAX_BYTES >> 20} MB")
        if lines and shutil.disk_usage(path.parent).free < DISK_RESERVE + len(lines):
            raise OSError("the disk is nearly full")
        file.write(lines)
        file.flush()
        if overrun:
            raise OSError("the disk could not keep up")


class RecordedBackend(Backend):
    """A back-end with real drivers. Its `open` yields from inside `recorded`."""

    def __init__(self, bench: Bench, seed: int) -> None:
        super().__init__(bench, seed)
        self._recorder: Recorder | None = None

    @contextmanager
    def recorded(self, instruments: Mapping[str, Instrument]) -> Iterator[None]:
        emulated = not self.real or self.bench.emulated is not None
        self._recorder = Recorder(self.clock, self.seed, emulated)
        with self._recorder.recording(instruments):
            yield

    def record(self, transcript: Path) -> None:
        assert self._recorder
        self._recorder.save_to(transcript)

    def begin_run(self, folder: Path) -> None:
        assert self._recorder
        first = folder / FILE
        later = (first.with_stem(f"{first.stem}-{number}") for number in count(2))
        with suppress(OSError):
            self._recorder.header.resumed = resumed = first.exists()
            self.record(next(path for path in later if not path.exists()) if resumed else first)
