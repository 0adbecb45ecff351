"""The transcript format: a header, then a JSON line for each thing that happened on a link."""

import base64
import json
import math
import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from hil.errors import HilError, InputError

FILE = "transcript.jsonl"
FORMAT, VERSION = "hil-transcript", 1
MAX_BYTES = 256 << 20
MAX_LINE = 32 << 20  # the longest reply that a link takes, with every byte escaped
SECRET = b"<secret>"

OPERATIONS = ("open", "write", "read", "close")
MARKERS = ("due", "end")
FAILURES = ("timeout", "broken", "unusable")
_LEGIBLE = 256  # bytes; nobody reads more than this in hexadecimal
_TEXT = re.compile(rb"[ -~\t\r\n]*")


class ReplayError(HilError):
    """The drivers did something other than what the transcript holds."""


class Wire(BaseModel):
    driver: str
    address: str


class Header(BaseModel):
    format: str = FORMAT
    version: int = VERSION
    recorded_on: Literal["emulator", "hardware"]
    seed: int
    clock: Literal["virtual", "wall"]
    speed: float = 1.0
    resumed: bool = False
    links: dict[str, Wire]


class Record(NamedTuple):
    time: float
    link: str  # empty for a marker
    kind: str
    data: bytes = b""
    failure: str = ""
    reason: str = ""

    def to_line(self) -> str:
        fields: dict[str, Any] = {"t": self.time}
        if self.link:
            fields["link"] = self.link
        if _TEXT.fullmatch(self.data):
            fields[self.kind] = self.data.decode()
        elif len(self.data) > _LEGIBLE:
            fields |= {self.kind: base64.b64encode(self.data).decode(), "base64": True}
        else:
            fields |= {self.kind: self.data.hex(" "), "hex": True}
        if self.failure:
            fields |= {"failure": self.failure, "reason": self.reason}
        return json.dumps(fields) + "\n"

    @classmethod
    def from_line(cls, line: bytes) -> "Record":
        fields = json.loads(line)
        link, failure = fields.get("link", ""), fields.get("failure", "")
        (kind,) = (kind for kind in (OPERATIONS if link else MARKERS) if kind in fields)
        data = bytes.fromhex(fields[kind]) if fields.get("hex") else fields[kind].encode("ascii")
        if fields.get("base64"):
            data = base64.b64decode(data, validate=True)
        if not (math.isfinite(fields["t"]) and failure in ("", *FAILURES)):
            raise ValueError(line)
        return cls(fields["t"], str(link), kind, data, failure, str(fields.get("reason", "")))


class Secrets:
    """Keeps one link's passwords out of its records, whether sent or echoed."""

    def __init__(self, password: str) -> None:
        self._password = password.encode()
        self._sent = b""

    def hide_in_request(self, data: bytes) -> bytes:
        """The command before a known password stays, so that a change to it still shows."""
        body = data.rstrip(b"\r\n")
        self._sent = self._password if self._password and body.endswith(self._password) else body
        return body.removesuffix(self._sent) + SECRET + data[len(body) :]

    def hide_in_reply(self, data: bytes) -> bytes:
        for secret in filter(None, {self._sent, self._password}):
            # As a whole word only: the same digits may well be part of a reading.
            data = re.sub(rb"(?i)(?<![\w.+-])%s(?!\w|\.\d)" % re.escape(secret), SECRET, data)
        return data

    def restore(self, data: bytes) -> bytes:
        return data.replace(SECRET, self._sent or self._password)


class Transcript(NamedTuple):
    path: Path
    header: Header
    records: list[Record]  # record i is on line i + 2


def read_transcript(path: Path) -> Transcript:
    """Read a transcript, given its file or its run's folder."""
    if path.is_dir():
        path /= FILE
    try:
        if path.stat().st_size > MAX_BYTES or not path.is_file():
            raise InputError(f"{path}: a transcript is a file of at most {MAX_BYTES >> 20} MB")
        with path.open("rb") as file:
            header, records = _header(path, file.readline(MAX_LINE)), []
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), b""), start=2):
                try:
                    records.append(Record.from_line(line))
                    if records[-1].link and records[-1].link not in header.links:
                        raise ValueError(line)
                except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
                    if line.endswith(b"\n") or file.read(1):  # a killed run may cut its last line
                        raise _damaged(path, number) from None
                except RecursionError:
                    raise _damaged(path, number) from None
    except OSError as error:
        fix = "only hardware and emulated runs record one"
        raise InputError(f"{path}: cannot read a transcript: {error.strerror}; {fix}") from None
    return Transcript(path, header, records)


def _header(path: Path, line: bytes) -> Header:
    try:
        fields = json.loads(line.removeprefix(b"\xef\xbb\xbf"))
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise InputError(f"{path}: not a transcript; give a run's folder, or its {FILE}")
    if fields.get("version") != VERSION:
        raise InputError(
            f"{path}: its format is version {str(fields.get('version'))[:20]}, and this release"
            f" reads version {VERSION}; upgrade photonic-hil, or record it again"
        )
    try:
        return Header.model_validate(fields)
    except ValidationError:
        raise _damaged(path, 1) from None


def _damaged(path: Path, number: int) -> InputError:
    return InputError(f"{path}, line {number}: damaged; restore the file, or record it again")
