"""`hil watch`: a run's page, served on loopback and rebuilt as readings arrive."""

import secrets
import sys
import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

from hil.errors import HilError, InputError
from hil.reports import page
from hil.reports.snapshot import Snapshot
from hil.store import DATABASE, Store
from hil.streams import to_stderr

CPU_SHARE = 0.05  # of one core, for each of the heading and the figures
_DPI = 130
_LOOPBACK_NAMES = ("127.0.0.1", "localhost")


class _Part(NamedTuple):
    html: str = ""
    source: Snapshot | None = None
    due: float = 0.0  # not to be made again before this, unless the run's status changes


class LivePage:
    """Works only when asked, and then rests in proportion to the work."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.builds = 0
        self._nonce = secrets.token_hex(16)
        self._lock = threading.Lock()
        self._heading = self._body = _Part()
        self._stamp = self._file_stamp()
        self._snapshot = Snapshot(folder)

    def current(self, known: str | None = None) -> tuple[str, str | None]:
        """The page's version and, unless that is the one `known`, its HTML."""
        with self._lock:
            self._refresh()
            version = f'"{self._nonce[:8]}-{self.builds}"'
            if version == known:
                return version, None
            parts = self._heading.html, self._body.html
            return version, page.render_page(self._snapshot.name, *parts, self._nonce)

    def _refresh(self) -> None:
        began = time.thread_time()
        if time.monotonic() >= self._heading.due:
            stamp = self._file_stamp()
            if stamp != self._stamp or self._writer_died():
                self._snapshot, self._stamp = Snapshot(self.folder, self._snapshot), stamp
        snapshot = self._snapshot
        if self._heading.source is not snapshot:
            self._heading = self._build(page.render_heading, began)
        shown = self._body.source
        if shown is None or (
            shown is not snapshot
            and (shown.status != snapshot.status or time.monotonic() >= self._body.due)
        ):
            self._body = self._build(_render_body, time.thread_time())

    def _build(self, render: Callable[[Snapshot], str], began: float) -> _Part:
        html = render(self._snapshot)
        self.builds += 1
        rest = (time.thread_time() - began) * (1 / CPU_SHARE - 1)
        return _Part(html, self._snapshot, time.monotonic() + rest)

    def _file_stamp(self) -> list[tuple[int, int]]:
        stamp = []
        for name in (DATABASE, f"{DATABASE}-wal"):
            with suppress(OSError):
                if (found := (self.folder / name).stat()).st_size:
                    stamp.append((found.st_mtime_ns, found.st_size))
        return stamp

    def _writer_died(self) -> bool:
        """A killed run changes no file."""
        if self._snapshot.status != "running":
            return False
        with Store.open(self.folder) as store:
            return store.status() != "running"


def _render_body(snapshot: Snapshot) -> str:
    return page.render_body(snapshot, page.gather(snapshot, _DPI))


class Server(ThreadingHTTPServer):
    # On Windows this option would let a second server take a port that is in use.
    allow_reuse_address = sys.platform != "win32"

    def __init__(self, folder: Path, port: int = 0) -> None:
        self.page = LivePage(folder)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            fix = "choose another --port, or leave it out"
            raise InputError(f"cannot listen on port {port}: {error.strerror}; {fix}") from None
        self.url = f"http://127.0.0.1:{self.server_port}/"


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):  # the tab was closed
            super().handle()

    def do_GET(self) -> None:
        # Another site can point its own name at loopback. Any port will do, for an SSH tunnel.
        if self.headers.get("Host", "").lower().partition(":")[0] not in _LOOPBACK_NAMES:
            self._reply(HTTPStatus.FORBIDDEN, f"Open {self.server.url} instead.")
        elif self.path.partition("?")[0] != "/":
            self._reply(HTTPStatus.NOT_FOUND, "There is only the run's page here.")
        else:
            try:
                version, html = self.server.page.current(self.headers.get("If-None-Match"))
            except HilError as error:
                self._reply(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
            else:
                self._reply(HTTPStatus.OK if html else HTTPStatus.NOT_MODIFIED, html or "", version)

    def _reply(self, status: HTTPStatus, text: str, version: str | None = None) -> None:
        content = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", f"text/{'html' if version else 'plain'}; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        if version:
            self.send_header("ETag", version)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *arguments: Any) -> None:
        """A line for every poll would bury the address."""


def serve(folder: Path, port: int, browser: bool) -> None:
    """Until Ctrl-C."""
    with Server(folder, port) as server, suppress(KeyboardInterrupt):
        print(f"Watching {folder} at {server.url}", flush=True)
        to_stderr("Ctrl-C ends the watching, and not the run.")
        if browser:  # one that runs in the terminal would block
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()
