"""Just enough HTTP/1.1 for an instrument, over a link: no proxies, redirects or retries."""

import re
from typing import NamedTuple

from .link import REPLY_LIMIT, Link

_MOST_HEADERS = 100


class Response(NamedTuple):
    status: int
    body: bytes


def request(link: Link, path: str, body: bytes | None = None, keep_alive: bool = True) -> Response:
    """GET, or POST a JSON body. `link.memory` is cleared whenever the connection ends."""
    line = f"{'GET' if body is None else 'POST'} {path}"
    host = (link.part.address or "").partition("://")[2].rstrip("/")
    head = f"{line} HTTP/1.1\r\nHost: {host}\r\n"
    if not keep_alive:
        head += "Connection: close\r\n"
    if body is not None:
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
    with link.exchange():
        if link.memory.pop("hung up", False):
            link.open_transport()
        link.write(f"{head}\r\n".encode() + (body or b""), line)
        first = link.read_line()
        status = re.match(r"HTTP/1\.([01]) (\d{3})\b", first)
        if not status:
            raise link.nonsense(first)
        headers = _read_headers(link)
        persists = headers.get("connection", "keep-alive" if status[1] == "1" else "close")
        if headers.get("transfer-encoding") == "chunked":
            content = _read_chunks(link)
        elif "content-length" in headers:
            content = link.read_bytes(_size(link, headers["content-length"], 10))
        else:
            content, persists = link.read_to_end(), "close"
        if "close" in persists or not keep_alive:
            link.transport.close()
            link.memory.clear()
            link.memory["hung up"] = True
    return Response(int(status[2]), content)


def _read_headers(link: Link) -> dict[str, str]:
    headers: dict[str, str] = {}
    for _ in range(_MOST_HEADERS):
        line = link.read_line()
        if not line:
            return headers
        name, value = line.lower().partition(":")[::2]
        headers[name] = value.strip()
    raise link.nonsense(line)


def _read_chunks(link: Link) -> bytes:
    content = bytearray()
    while size := _size(link, link.read_line().partition(";")[0], 16):
        content += link.read_bytes(size)
        if link.read_line() or len(content) > REPLY_LIMIT:
            raise link.nonsense(bytes(content))
    _read_headers(link)
    return bytes(content)


def _size(link: Link, text: str, base: int) -> int:
    digits = "[0-9]" if base == 10 else "[0-9a-fA-F]"
    if not re.fullmatch(digits + "{1,16}", text) or int(text, base) > REPLY_LIMIT:
        raise link.nonsense(f"a length of {text}")
    return int(text, base)
