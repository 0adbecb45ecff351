"""`hil emulate`: a bench of emulators for other programs to drive."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hil.backend import Emulation
from hil.bench import Bench
from hil.documents import Document, require_replaceable
from hil.interrupts import Interrupted, deferred_signals
from hil.job import Overrides, change_bench, choose_backend

HEADER = "# Written by `hil emulate`. The addresses are live only while it runs.\n"


def serve(
    bench_file: Document, file: Path, secrets: Overrides, seed: int, tell: Callable[[str], None]
) -> None:
    """Serve until a signal comes. `secrets` change the emulated bench but stay out of `file`."""
    require_replaceable(file, HEADER)
    file.unlink(missing_ok=True)  # so that whoever waits for it does not take the old addresses
    blank = {
        f"instruments.{name}.address": None
        for name in bench_file.with_values({"emulated": None}).validate(Bench).instruments
    }
    bench_file = bench_file.with_values(blank)
    if bench_file.data.get("emulated") is None:
        bench_file = bench_file.with_values({"emulated.speed": "1"})
    backend = choose_backend("emulated", change_bench(bench_file, secrets).validate(Bench), seed)
    assert isinstance(backend, Emulation)
    with suppress(Interrupted), deferred_signals() as stop_if_asked, backend.serve() as addresses:
        live = {f"instruments.{name}.address": address for name, address in addresses.items()}
        bench_file.with_values(live, literal=True).write(file, HEADER)
        lines = [f"  {name:10} {address}" for name, address in addresses.items()]
        tell("\n".join([f"Emulating; the bench is in {file}. Stop with Ctrl-C.", *lines]))
        while True:
            stop_if_asked()
            time.sleep(0.05)
