"""`hil watch`: a run's page, served on loopback and rebuilt as readings arrive."""

import secrets
import sys
import threading
import time
import webbrowser
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

from hil.background import in_thread
from hil.errors import HilError, InputError
from hil.experiment import Arrays
from hil.reports import page
from hil.reports.snapshot import JOURNAL, Snapshot
from hil.store import DATABASE, Store
from hil.streams import to_stderr

CPU_SHARE = 0.1  # of one core, for each of the heading and the figures
_DPI = 150
_LOOPBACK_NAMES = ("127.0.0.1", "localhost")


class _State(NamedTuple):
    status: str = ""
    files: tuple[tuple[int, int], ...] = ()  # when each was changed, and its size


class _Part(NamedTuple):
    html: str = ""
    state: _State = _State()
    due: float = 0.0

    def is_stale(self, now: _State) -> bool:
        return now.status != self.state.status or (
            now != self.state and time.monotonic() >= self.due
        )


class LivePage:
    """Works only when asked, and then rests in proportion to the work."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._nonce = secrets.token_hex(16)
        self._lock = threading.Lock()
        self._version = 0
        self._derived: Arrays = {}
        self._drawing: Future[_Part] | None = None
        self._body = _Part()
        self._heading = self._build(page.render_heading, self._state(), time.thread_time)

    def current(self, known: str | None = None) -> tuple[str, str | None]:
        """The page's version and, unless that is the one `known`, its HTML."""
        with self._lock:
            self._refresh()
            version = f'"{self._nonce[:8]}-{self._version}"'
            if version == known:
                return version, None
            parts = self._heading.html, self._body.html
            return version, page.render_page(self.folder.resolve().name, *parts, self._nonce)

    def _refresh(self) -> None:
        """The figures are drawn aside, so that the status never waits for them."""
        state = self._state()
        if self._heading.is_stale(state):
            self._heading = self._build(page.render_heading, state, time.thread_time)
            self._version += 1
        if self._drawing and self._drawing.done():
            drawn, self._drawing = self._drawing, None
            self._body = drawn.result()
            self._version += 1
        if not self._drawing and self._body.is_stale(state):
            self._drawing = in_thread(self._build, self._render_body, state, time.process_time)

    def _build(
        self, render: Callable[[Snapshot], str], state: _State, cpu_time: Callable[[], float]
    ) -> _Part:
        began = cpu_time()
        with Snapshot.take(self.folder, self._derived) as snapshot:
            html = render(snapshot)
        rest = (cpu_time() - began) * (1 / CPU_SHARE - 1)
        return _Part(html, state._replace(status=snapshot.status), time.monotonic() + rest)

    def _render_body(self, snapshot: Snapshot) -> str:
        results = page.gather(snapshot, _DPI)
        self._derived = self._derived | snapshot.derived
        return page.render_body(snapshot, results)

    def _state(self) -> _State:
        with Store.open(self.folder) as store:
            status = store.status()  # a killed run changes no file
        files = []
        for name in (DATABASE, JOURNAL):
            with suppress(OSError):
                if (found := (self.folder / name).stat()).st_size:
                    files.append((found.st_mtime_ns, found.st_size))
        return _State(status, tuple(files))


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
        content = text.encode(errors="replace")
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
