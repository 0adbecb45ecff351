"""`hil off`: find the sources in whatever the user names, even a file with mistakes in it."""

import difflib
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from hil import catalog
from hil.bench import PLACES, Bench, parse_part
from hil.catalog import PathLike
from hil.documents import Document
from hil.errors import HilError, InputError, UnsafeError
from hil.guard.locks import InstrumentLocks, describe_this_process
from hil.hardware import Switchboard
from hil.job import Overrides, bench_of, change_bench, read_bench
from hil.parts import Part
from hil.roles import ROLES
from hil.store import Store

STOP_WAIT = 8.0  # wall seconds that a run is given to end, before `hil off` acts regardless
_TO_REACH = ("driver", "address", "options", "timeout")


def switch_off(name: PathLike, overrides: Overrides) -> list[str]:
    """End any run on the bench, then make it safe. Returns the instruments confirmed off."""
    try:
        bench, faults = _sources(change_bench(_bench_file(name), overrides))
    except InputError as error:
        fix = "name the run's folder instead, or switch off by hand"
        raise InputError(f"{error}\nNOTHING WAS SWITCHED OFF; {fix}") from None
    switchboard, locks = Switchboard(bench, faults), InstrumentLocks(bench)
    locks.request_stop()
    with ExitStack() as stack:
        with suppress(HilError):  # no lock may stand between a user and the off switch
            stack.enter_context(locks.held(describe_this_process(), STOP_WAIT))
        problems = switchboard.make_safe()
    if problems:
        raise UnsafeError(problems.values())
    return list(switchboard.instruments)


def _bench_file(name: PathLike) -> Document:
    """Of a run's folder, a protocol or a bench."""
    if Path(name).is_dir():
        with Store.open(Path(name)) as store:
            facts = store.facts()
        return Document(facts["bench_name"], facts["bench"])
    path = catalog.locate("bench", name)
    document = Document.read(path)
    if "experiment" in document.data:
        return bench_of(document, document.data.get("bench"), path.parent)
    return read_bench(name, {})


def _sources(document: Document) -> tuple[Bench, dict[str, str]]:
    """As much of the bench as can be understood, and what is wrong with the other sources."""
    faults: dict[str, str] = {}
    try:
        bench = document.validate(Bench)
    except InputError:
        if not isinstance(entries := document.data.get("instruments"), dict):
            raise
        parts: dict[str, Part] = {}
        for written, entry in entries.items():
            for place in difflib.get_close_matches(written.lower(), PLACES, n=1) if entry else ():
                try:
                    parts[place] = parse_part(place, _how_to_reach(place, entry))
                except ValueError as error:
                    if ROLES[PLACES[place][0]].safe_state:
                        faults[place] = f"its entry in the bench file is wrong: {error}"
        bench = Bench.model_construct(instruments=parts)
        if not bench.has_addresses:
            raise
    return bench, faults


def _how_to_reach(place: str, entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    required = {"v_pi": "1 V"} if place == "modulator" else {}  # switching off does not use it
    return {key: entry[key] for key in _TO_REACH if key in entry} | required
