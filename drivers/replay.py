"""The `replay` back-end: the real drivers on a recorded transcript, with no address opened."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from hil.backend import Backend
from hil.bench import MANUAL, Bench, driver_class
from hil.clock import Clock, VirtualClock
from hil.errors import HilError, InputError, UnsafeError
from hil.parts import Part
from hil.roles import ROLES, Amplifier, Detector, Identity, Instrument
from hil.transcripts import Record, ReplayError, Secrets, Transcript, read_transcript
from hil.transcripts_recorder import secrets_of

from .base import Driver
from .transports import UnusableError

_FAILURES = {"timeout": TimeoutError, "broken": ConnectionError, "unusable": UnusableError}
_CONTEXT = 40  # bytes shown on each side of a difference


class Player(Clock):
    """Hands out each link's records in order, and tells the time of the next one."""

    def __init__(self, transcript: Transcript) -> None:
        super().__init__()
        self.path, self.header, self.records = transcript
        self.difference: ReplayError | None = None
        self.decide = self._is_due
        self._waiting: dict[str, deque[int]] = {name: deque() for name in ("", *self.header.links)}
        for index, record in enumerate(self.records):
            if record.kind != "end":
                self._waiting[record.link].append(index)

    def now(self) -> float:
        index = self._first_unplayed()
        return self.records[-1 if index is None else index].time if self.records else 0.0

    def sleep_until(self, moment: float) -> None:
        self.tick()

    def restart_at(self, moment: float) -> None:
        """The recorded times already allow for it."""

    def driver(self, link: str, kind: type[Driver], name: str, part: Part) -> Driver:
        """A driver on a link's records. It is told the recorded address, which it may send."""
        address = self.header.links[link].address
        driver = kind(name, part.model_copy(update={"address": address}), self)
        driver.link.transport = _Playback(self, link, secrets_of(driver))
        driver._visa = None  # or connecting would load a VISA library
        return driver

    def take(self, link: str, kind: str, data: bytes = b"") -> Record:
        """The link's next record, which must be this very operation."""
        if self.difference:
            raise self.difference
        waiting, got = self._waiting[link], Record(0.0, link, kind, data)
        if not waiting:
            line = f"{self.path}, after line {len(self.records) + 1}"
            self._differ(line, link, "nothing more", _describe(got))
        record = self.records[waiting[0]]
        if (record.kind, record.failure) == ("close", "timeout") and kind != "close":
            raise TimeoutError("timed out")
        if record.kind != kind or (kind == "write" and record.data != data):
            pairs = enumerate(zip(record.data, data, strict=False))
            at = next((at for at, (a, b) in pairs if a != b), min(len(record.data), len(data)))
            self._differ(self._line(waiting[0]), link, _describe(record, at), _describe(got, at))
        waiting.popleft()
        return record

    def finish(self) -> None:
        """Raise the first difference, which may be that records are left."""
        if self.difference:
            raise self.difference
        if (index := self._first_unplayed()) is not None:
            record = self.records[index]
            self._differ(self._line(index), record.link, _describe(record), "nothing more")

    def _first_unplayed(self) -> int | None:
        return min((waiting[0] for waiting in self._waiting.values() if waiting), default=None)

    def _is_due(self, what: str, is_due: bool) -> bool:
        index = self._first_unplayed()
        if index is None or self.records[index][1:4] != ("", "due", what.encode()):
            return False
        self._waiting[""].popleft()
        return True

    def _line(self, index: int) -> str:
        return f"{self.path}, line {index + 2}"

    def _differ(self, line: str, link: str, expected: str, got: str) -> NoReturn:
        lines = [
            f"{line}: the replay differs" + (f" on the {link}'s link" if link else ""),
            f"expected: {expected}",
            f"got:      {got}",
        ]
        if not self.records or self.records[-1][2:4] != ("end", b"finished"):
            lines.append("The recording was cut short, which may be why.")
        self.difference = ReplayError("\n  ".join(lines))
        raise self.difference


def _describe(record: Record, around: int = 0) -> str:
    start, stop = max(around - _CONTEXT, 0), around + _CONTEXT
    piece = record.data[start:stop]
    is_text = piece.isascii() and piece.translate(None, b"\t\r\n").decode().isprintable()
    shown = repr(piece.decode()) if is_text else piece.hex(" ")
    cut = f"{'...' * (start > 0)}{shown}{'...' * (stop < len(record.data))}"
    return f"{record.kind} {cut}" if record.data else record.kind


class _Playback:
    """One link's records, as a transport."""

    def __init__(self, player: Player, link: str, secrets: Secrets) -> None:
        self._player, self._link, self._secrets = player, link, secrets
        self._is_open = False

    def open(self, timeout: float) -> None:
        self._play("open")
        self._is_open = True

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            with suppress(ReplayError):  # the player keeps it
                self._player.take(self._link, "close")

    def write(self, data: bytes, timeout: float, secret: bool = False) -> None:
        self._play("write", self._secrets.hide_in_request(data) if secret else data)

    def read(self, timeout: float) -> bytes:
        return self._secrets.restore(self._play("read"))

    def _play(self, kind: str, data: bytes = b"") -> bytes:
        record = self._player.take(self._link, kind, data)
        if record.failure:
            raise _FAILURES[record.failure](record.reason)
        return record.data


class _StandIn(Instrument):
    """For a part with no link, such as one set by hand: it holds what it is given."""

    def __init__(self, name: str, part: Part, clock: Clock) -> None:
        super().__init__(name, part.model_copy(update={"options": {}}), clock)
        self._held: dict[str, Any] = dict(self.safe_state)

    def connect(self) -> Identity:
        return Identity("set by hand" if self.part.driver == MANUAL else "not recorded", self.role)

    def set(self, setting: str, value: Any) -> None:
        self.clock.tick()  # the bench was watched while someone was asked
        self._held[setting] = value

    def get(self, setting: str) -> Any:
        return self._held.get(setting)


class ReplayBackend(Backend):
    name = "replay"

    def __init__(self, bench: Bench, seed: int) -> None:
        super().__init__(bench, seed)
        self.clock = VirtualClock()

    def play(self, transcript: Path) -> None:
        self.clock = player = Player(read_transcript(transcript))
        header = player.header
        if header.seed != self.seed:
            raise InputError(
                f"{player.path}: recorded with seed {header.seed}, not {self.seed};"
                f" use --seed {header.seed}"
            )
        if header.resumed:
            raise InputError(f"{player.path}: recorded by a resume, so it lacks the run's start")
        for name, wire in header.links.items():
            driver = getattr(self.bench.instruments.get(name), "driver", None) or ""
            if driver.lower() != wire.driver.lower():
                raise InputError(
                    f"{player.path}: recorded with the driver {wire.driver} as the {name}, where"
                    f" this bench has {driver or 'none'}; use the bench that it was recorded on"
                )

    @contextmanager
    def open(self) -> Iterator[dict[str, Instrument]]:
        player = self.clock
        if not isinstance(player, Player):
            raise InputError("--backend replay needs --transcript, with a run's folder or its file")
        parts = self.bench.instruments
        instruments = {name: _instrument(player, name, part) for name, part in parts.items()}
        try:
            yield instruments
        except Exception as error:
            raise _true_failure(error, player.difference) from None
        player.finish()


def _instrument(player: Player, name: str, part: Part) -> Instrument:
    driver, role = driver_class(part), ROLES[part.role]
    if name in player.header.links and driver and issubclass(driver, Driver):
        return player.driver(name, driver, name, part)
    if name in player.header.links or issubclass(role, Detector | Amplifier):
        raise InputError(
            f"{player.path}: cannot replay the {name}'s readings; that takes a recording of a"
            " driver that derives from hil.drivers.base.Driver"
        )
    stand_in: type[_StandIn] = type(f"StandIn{role.__name__}", (_StandIn, role), {})
    return stand_in(name, part, player)


def _true_failure(error: Exception, difference: ReplayError | None) -> BaseException:
    """What to report. Once a replay has gone astray, switching off fails too, and harmlessly."""
    origin: BaseException = error
    while isinstance(origin, UnsafeError | ReplayError) and origin.__context__:
        origin = origin.__context__
    if difference is None:
        if isinstance(error, UnsafeError):
            details = str(error).partition("\n")[2]
            return HilError(f"the recording ends without a confirmed safe state:\n{details}")
        return error
    if isinstance(origin, InputError) or not isinstance(origin, HilError | OSError):
        return origin  # the caller's own failure, which ended the replay early
    if isinstance(origin, UnsafeError | ReplayError):
        return difference
    return ReplayError(f"{difference}\n  It followed this error: {origin}")
