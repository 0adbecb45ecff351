"""As much HTTP/1.1 as an instrument's small web server speaks."""

import re
from abc import abstractmethod
from http import HTTPStatus

from .emulator import Emulator, Session

_BLANK_LINE = b"\r\n\r\n"
_REQUEST_LINE = re.compile(rb"([A-Z]+) (/[!-~]*) HTTP/1\.([01])(?:\r\n|$)")
_LENGTH = re.compile(rb"\r\ncontent-length:[ \t]*(\d{1,12})[ \t]*(?:\r\n|$)", re.IGNORECASE)
_CLOSE = re.compile(rb"\r\nconnection:[ \t]*close", re.IGNORECASE)

Response = tuple[HTTPStatus, str, str]  # status, content type and body


def plain(status: HTTPStatus) -> Response:
    return status, "text/plain", status.phrase


class HttpEmulator(Emulator):
    transport = "http"
    max_request = 1 << 20
    keeps_alive = True

    @abstractmethod
    def respond(self, method: str, path: str, body: bytes) -> Response: ...

    def take_request(self, received: bytearray) -> bytes | None:
        head = received.find(_BLANK_LINE)
        if head < 0:
            return None
        length = _LENGTH.search(received[:head])
        end = head + len(_BLANK_LINE) + (int(length[1]) if length else 0)
        if len(received) < end:
            return None
        request = bytes(received[:end])
        del received[:end]
        return request

    def answer(self, request: bytes, session: Session) -> bytes:
        head, _, body = request.partition(_BLANK_LINE)
        start = _REQUEST_LINE.match(head)
        session.ended = True
        if not start:
            status, kind, text = plain(HTTPStatus.BAD_REQUEST)
        elif start[1] == b"POST" and not _LENGTH.search(head):
            status, kind, text = plain(HTTPStatus.LENGTH_REQUIRED)
        else:
            status, kind, text = self.respond(start[1].decode(), start[2].decode(), body)
            session.ended = not self.keeps_alive or start[3] == b"0" or bool(_CLOSE.search(head))
        lines = [
            f"HTTP/1.1 {status.value} {status.phrase}",
            f"Content-Type: {kind}",
            f"Content-Length: {len(text)}",
            f"Connection: {'close' if session.ended else 'keep-alive'}",
        ]
        return "\r\n".join([*lines, "", text]).encode("ascii")

    def garble(self, reply: bytes) -> bytes:
        return self._with_noise(reply, reply.index(_BLANK_LINE) + len(_BLANK_LINE), len(reply))
