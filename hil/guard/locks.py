"""One lock for each instrument, shared by every program and user on this computer."""

import getpass
import hashlib
import os
import re
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from hil.bench import Bench
from hil.errors import HilError

# Not the temporary folder, which differs between users and shells.
FOLDER = Path(os.environ.get("PROGRAMDATA", "/tmp")) / "photonic-hil-locks"


class BusyError(HilError):
    """Another run holds an instrument."""


def describe_this_process() -> str:
    user = "an unnamed user"
    with suppress(KeyError, OSError):
        user = getpass.getuser()
    command = shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]])
    return f"process {os.getpid()} of {user}, since {datetime.now():%Y-%m-%d %H:%M}: {command}"


def canonical(address: str) -> str:
    """One spelling for the several that can name the same instrument."""
    address = re.sub(r"(?i)^ASRL(\d+)::INSTR$", r"COM\1", address)
    address = re.sub(r"(?i)^ASRL(.+)::INSTR$", r"\1", address)
    if address.startswith("/"):
        return os.path.realpath(address)
    address = re.sub(r"^(tcpip|usb|gpib)0::", r"\1::", address.lower())
    address = re.sub(r"^tcpip::(.+)::(\d+)::socket$", r"socket://\1:\2", address)
    return address.replace("//localhost", "//127.0.0.1").rstrip("/").removesuffix(":80")


class InstrumentLocks:
    def __init__(self, bench: Bench) -> None:
        self.files = {
            FOLDER / hashlib.sha256(canonical(part.address).encode()).hexdigest()[:32]: name
            for name, part in bench.instruments.items()
            if part.address
        }

    @contextmanager
    def held(self, holder: str, wait: float) -> Iterator[None]:
        deadline = time.monotonic() + wait
        with ExitStack() as stack:
            for file in sorted(self.files):  # one order for all, so that two runs cannot deadlock
                try:
                    _make_folder()
                    lock = FileLock(file.with_suffix(".lock"), mode=0o666)
                    stack.enter_context(lock.acquire(max(deadline - time.monotonic(), 0)))
                    for suffix in (".stop", ".holder"):
                        file.with_suffix(suffix).unlink(missing_ok=True)
                    with file.with_suffix(".holder").open("x", encoding="utf-8") as note:
                        note.write(holder)
                    stack.callback(file.with_suffix(".holder").unlink, missing_ok=True)
                except Timeout:
                    raise BusyError(self._who_holds(file)) from None
                except OSError as error:
                    raise HilError(f"cannot lock the instruments in {FOLDER}: {error}") from None
            yield

    def request_stop(self) -> None:
        """Ask whichever run holds these instruments to end."""
        for file in self.files:
            with suppress(OSError):
                file.with_suffix(".stop").touch(exist_ok=False)

    def stop_requested(self) -> bool:
        return any(file.with_suffix(".stop").exists() for file in self.files)

    def _who_holds(self, file: Path) -> str:
        holder = "another process"
        with suppress(OSError):
            holder = file.with_suffix(".holder").read_text(encoding="utf-8")
        return f"{self.files[file]}: in use by {holder}; wait for it, or end it with `hil off`"


def _make_folder() -> None:
    with suppress(FileExistsError):
        FOLDER.mkdir()
        FOLDER.chmod(0o777)
