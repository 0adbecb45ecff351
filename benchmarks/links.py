"""Time to set a laser's power and read a meter over loopback, beside PyVISA, PyMeasure and QCoDeS.

Every client makes the exchanges that our drivers make, against a server that does next to nothing,
so that only the clients differ. Needs the `bench` extra.
"""

import multiprocessing
import socket
import statistics
import threading
import time

import pyvisa
from pymeasure.instruments import Instrument
from qcodes.instrument import VisaInstrument

from hil.clock import WallClock
from hil.drivers.santec_tsl570 import SantecTsl570
from hil.drivers.thorlabs_pm100 import ThorlabsPm100
from hil.drivers.wsp import changed, encode, stretches
from hil.profile import Profile

ROUNDS, POINTS, STALLED_POINTS = 15, 200, 3
MODELS = {"\r": "SANTEC,TSL-570,1,1", "\n": "Thorlabs,PM100D,1,1"}  # by terminator
POWER_ON = {
    ":SYST:ERR": '0,"No error"',
    ":SYST:SENS:IDN": "S120C",
    ":SENS:POW:UNIT": "W",
    ":SENS:POW:RANG:AUTO": "1",
    ":SENS:AVER:COUN": "1",
    ":READ": "1.34324e-5",
    "*OPC": "1",
}


def answer(connection, end):
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    state, rest = {**POWER_ON, "*IDN": MODELS[end]}, ""
    while data := connection.recv(4096):
        *lines, rest = (rest + data.decode()).split(end)
        for line in lines:
            if line.endswith("?"):
                connection.sendall((state.get(line[:-1], "0") + end).encode())
            else:
                header, _, value = line.partition(" ")
                state[header] = value


def serve(listener, end):
    while True:
        threading.Thread(target=answer, args=(listener.accept()[0], end), daemon=True).start()


def start_server(end):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        multiprocessing.Process(target=serve, args=(listener, end), daemon=True).start()
        return f"TCPIP::127.0.0.1::{listener.getsockname()[1]}::SOCKET"


def ours(addresses):
    """One point, and the messages that it sends to each instrument."""
    drivers = [
        kind(kind.role, kind.part_type(role=kind.role, address=address), WallClock())
        for kind, address in zip((SantecTsl570, ThorlabsPm100), addresses.values(), strict=True)
    ]
    laser, meter = drivers

    def point():
        laser.set("power", 5e-3)
        return meter.measure()[0]

    point()
    script = []
    for driver in drivers:
        transport = driver.link.transport

        def note(data, *rest, write=transport.write):
            script.append((data.decode()[-1], data.decode()[:-1]))
            write(data, *rest)

        transport.write = note
    point()
    for driver in drivers:
        del driver.link.transport.write
    return point, script


def open_pyvisa(address, end):
    manager = pyvisa.ResourceManager("@py")
    resource = manager.open_resource(address, read_termination=end, write_termination=end)
    return resource, resource.write, resource.query


def open_pymeasure(address, end):
    client = Instrument(
        address, "peer", False, visa_library="@py", read_termination=end, write_termination=end
    )
    return client.adapter.connection, client.write, client.ask


def open_qcodes(address, end):
    client = VisaInstrument(f"peer{time.time_ns()}", address, terminator=end, visalib="@py")
    return client.visa_handle, client.write, client.ask


def peer(open_client, addresses, script, nodelay):
    clients = {end: open_client(address, end) for end, address in addresses.items()}
    for resource, _, _ in clients.values() if nodelay else ():
        raw = resource.visalib.sessions[resource.session].interface
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    calls = [(clients[end][2 if text.endswith("?") else 1], text) for end, text in script]

    def point():
        for call, text in calls:
            reply = call(text)
        return float(reply)

    return point


def microseconds(point, count):
    start = time.perf_counter()
    for _ in range(count):
        point()
    return (time.perf_counter() - start) / count * 1e6


def waveshaper_load():
    """The work of turning a 9-line mask into the rows to upload."""
    band = range(191_050, 196_476)
    old, new = (Profile.slots(192.78e12, 15.625e9, [loss] * 9, outside=0.0) for loss in (1.0, 2.0))
    loaded = stretches(old, band)
    return lambda: encode(table := stretches(new, band), changed(loaded, table))


def main():
    addresses = {end: start_server(end) for end in MODELS}
    point, script = ours(addresses)
    print("Each point:", "  ".join(text for _, text in script))
    clients = {"photonic-hil": (point, POINTS)}
    peers = {"PyVISA": open_pyvisa, "PyMeasure": open_pymeasure, "QCoDeS": open_qcodes}
    for name, opener in peers.items():
        clients[f"{name}, TCP_NODELAY"] = (peer(opener, addresses, script, True), POINTS)
        clients[f"{name}, as shipped"] = (peer(opener, addresses, script, False), STALLED_POINTS)
    unchecked = [step for step in script if step[1].startswith((":POW ", ":READ"))]
    clients["PyVISA, TCP_NODELAY, no checks"] = (
        peer(open_pyvisa, addresses, unchecked, True),
        POINTS,
    )
    assert len({point() for point, _ in clients.values()}) == 1
    # Taking turns spreads the machine's other load evenly over the clients.
    rounds = [{name: microseconds(*run) for name, run in clients.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(times[name] for times in rounds) for name in clients}
    for name, median in medians.items():
        print(f"{name:32} {median:8.0f} us a point {median / medians['PyVISA, TCP_NODELAY']:8.2f}x")
    print(f"WaveShaper rows for a 9-line mask: {microseconds(waveshaper_load(), 2000):.0f} us")


if __name__ == "__main__":
    main()
