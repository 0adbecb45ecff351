"""Loopback servers that misbehave in ways of a test's own choosing."""

import socket
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress


@contextmanager
def serving(converse):
    """Call `converse(reader, send)` for each connection. Gives the port."""

    class Handler(socketserver.StreamRequestHandler):
        disable_nagle_algorithm = True

        def handle(self):
            with suppress(OSError):
                converse(self.rfile, self.request.sendall)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextmanager
def refusing():
    """A port that is ours, and takes no connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def socket_address(port):
    return f"TCPIP::127.0.0.1::{port}::SOCKET"


def scpi(replies):
    """An instrument that remembers what it is sent, and answers from `replies`."""
    replies.setdefault(":SYST:ERR?", '0,"No error"')

    def converse(reader, send):
        for line in reader:
            message = line.decode().strip()
            if "?" in message:
                send(f"{replies[message]}\n".encode())
            else:
                header, _, value = message.partition(" ")
                replies[f"{header}?"] = value

    return converse


def _reply(instrument):
    data = instrument.recv(4096)
    if not data.startswith(b"#8"):
        return data.rstrip()  # END alone marks the end
    while len(data) < 11 + int(data[2:10]):
        data += instrument.recv(1 << 16)
    return data


def vxi11_gateway(address):
    """Just enough VXI-11 to put the emulator at a SOCKET `address` behind an INSTR resource."""
    create_link, write, read, io_timeout, count_reached, end_of_message = 10, 11, 12, 15, 1, 4

    def converse(reader, send):
        unread = b""
        with socket.create_connection(("127.0.0.1", int(address.split("::")[2]))) as instrument:
            instrument.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while mark := reader.read(4):
                call = reader.read(int.from_bytes(mark) & 0x7FFFFFFF)
                procedure, words = int.from_bytes(call[20:24]), call[40:]
                result = struct.pack(">I", 0)
                if procedure == create_link:
                    result = struct.pack(">4I", 0, 1, 0, 1 << 20)
                elif procedure == write:
                    size = int.from_bytes(words[16:20])
                    instrument.sendall(words[20 : 20 + size])
                    result = struct.pack(">2I", 0, size)
                elif procedure == read:
                    instrument.settimeout(max(int.from_bytes(words[8:12]), 1) / 1e3)
                    try:
                        size, unread = int.from_bytes(words[4:8]), unread or _reply(instrument)
                        data, unread = unread[:size], unread[size:]
                        reason = count_reached if unread else end_of_message
                        result = struct.pack(">3I", 0, reason, len(data))
                        result += data + bytes(-len(data) % 4)
                    except TimeoutError:
                        result = struct.pack(">3I", io_timeout, 0, 0)
                reply = call[:4] + struct.pack(">5I", 1, 0, 0, 0, 0) + result
                send((len(reply) | 1 << 31).to_bytes(4) + reply)

    return converse
