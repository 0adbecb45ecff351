"""Each driver against its shipped transcript.

To record them again on the emulators: HIL_RECORD=1 pytest tests/drivers/test_replay.py
A new driver needs its entry in `rig.CASES`, and one in `UNITS` if models differ in their commands.
"""

import ast
import importlib
import os
import re
import sys
from contextlib import ExitStack
from functools import cache
from importlib import resources
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import pytest

from hil import catalog
from hil.drivers.replay import Player
from hil.roles import NOW, Amplifier, Detector
from hil.simulators.emulators import waveshaper
from hil.transcripts import read_transcript
from hil.transcripts_recorder import Recorder

from .rig import CASES, HAS_ITS_OWN_TESTS, arm, bench_for, emulated

FOLDER = Path(str(resources.files("hil.drivers"))) / "transcripts"
DRIVERS = {
    name: entry.value
    for name, entry in catalog.plugins("driver").items()
    if entry.value.startswith("hil.") and name not in HAS_ITS_OWN_TESTS
}
# Bench entries that between them make a driver send all it can. Each is a link in the transcript.
UNITS = {
    "amonics": {"usual": {}, "no mode query": {"emulator": {"answers_mode": False}}},
    "infiniivision": {"one channel": {"channels": 1, "options": {"impedance": "50"}}},
    "infiniivision-photodiode": {"one port": {"ports": 1}},
    "keysight-laser": {
        "n7776c": {},
        "n7711a": {"emulator": {"model": "n7711a"}, "options": {"slot": 1}},
    },
    "keysight-n774x": {"one port": {"ports": 1}, "two ports": {"ports": 2}},
    "santec-tsl570": {"left in scpi": {"emulator": {"command_set": "scpi"}}},
    "synthesizer": {"e8257d": {}, "smb100a": {"emulator": {"model": "smb100a"}}},
    "waveshaper": {"usual": {}, "hanging up": {"options": {"keep_alive": False}}},
}


def units(name):
    return UNITS.get(name, {"usual": {}})


def exercise(name, driver, shine=lambda power: None):
    """Use everything that the driver's role offers."""
    driver.connect()
    for choice in (0, 1):
        for setting, values in CASES[name].settings.items():
            if setting in driver.safe_state or not (choice and driver.safe_state):
                driver.set(setting, values[choice])
                driver.get(setting)
        if isinstance(driver, Amplifier):
            driver.input_power()
        if driver.role == "generator" and not choice:
            driver.set("fire", NOW)
    if isinstance(driver, Detector):
        arm(driver)
        shine(1e-3)
        driver.trigger()
        assert driver.fetch().max() > 1e-5
    if name == "amonics":  # as if found with the master switch on, but not in our mode
        driver.link.send(":DRIV:APC:STAT:CH1 0")
        driver.link.pause(1.0)
        driver.link.send(":DRIV:MCTRL 1")
        driver.link.pause(1.0)
        driver.get("enabled")
    driver.close()


def record(name, path):
    with ExitStack() as stack:
        # A row for each GHz of the whole C band would make the WaveShaper's transcript huge.
        stack.enter_context(patch.dict(waveshaper._BANDS, {"1000A": (192_750, 192_930)}))
        rigs = {
            unit: stack.enter_context(emulated(name, connect=False, **entry))
            for unit, entry in units(name).items()
        }
        recorder = Recorder(next(iter(rigs.values())).driver.clock, seed=0, emulated=True)
        stack.enter_context(recorder.recording({unit: rig.driver for unit, rig in rigs.items()}))
        recorder.save_to(path)
        for rig in rigs.values():
            exercise(name, rig.driver, rig.shine)


@cache
def shipped(name):
    if os.environ.get("HIL_RECORD"):
        record(name, FOLDER / f"{name}.jsonl")
    place = CASES[name].place
    parts = {unit: bench_for(name, **e).instruments[place] for unit, e in units(name).items()}
    return read_transcript(FOLDER / f"{name}.jsonl"), parts


def replay(name, kind):
    transcript, parts = shipped(name)
    player = Player(transcript)
    for unit, part in parts.items():
        exercise(name, player.driver(unit, kind, CASES[name].place, part))
    player.finish()
    return transcript


@pytest.mark.parametrize("name", DRIVERS)
def test_a_driver_says_what_its_transcript_holds(name):
    transcript = replay(name, catalog.load_plugin("driver", name))
    assert transcript.header.recorded_on == "emulator"
    assert {wire.driver for wire in transcript.header.links.values()} == {name}


# Mutation: every command in a driver's source is changed, one at a time.

COMMAND = re.compile(r"[ :*?]*[A-Z]{3}|\? M|/waveshaper/|devinfo|loadprofile|getprofile")
DESCRIPTIONS = {"expected", "address_example", "models", "_INPUTS", "_TOLERANCE", "_REASONS"}
REGISTERS = re.compile(r"0x[0-9A-F]{2}")
SHARED = {
    f"hil.drivers.{name}"
    for name in ("scpi", "itla_registers", "http_client", "infiniivision_scope")
}
# Text that looks like a command, and that normal use does not send from that place.
NOT_SENT = {
    "hil.drivers.itla_registers": ["NOP"],  # a name for messages
    "hil.drivers.scpi": ["*IDN?"],  # asked again only of the wrong instrument
    "hil.drivers.waveshaper": ["devinfo", "HTTP "],  # in messages
    "hil.drivers.wss": ["SNO?"],  # likewise
}


def module_of(name):
    return DRIVERS[name].partition(":")[0]


def users_of(module):
    """The drivers whose commands may come from a module."""
    stem = f"from .{module.rpartition('.')[2]} import"
    return [n for n in DRIVERS if module_of(n) == module or stem in source_of(module_of(n))]


@cache
def source_of(module):
    return Path(importlib.import_module(module).__file__).read_text(encoding="utf-8")


def commands_in(node, source):
    """The constants that are commands or register numbers, outside errors and descriptions."""
    targets = {getattr(target, "id", "") for target in getattr(node, "targets", ())}
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_identity = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Identity"
    if isinstance(node, ast.Raise) or is_docstring or targets & DESCRIPTIONS:
        return
    if isinstance(node, ast.Constant):
        line = source[node.lineno - 1]
        written = line[node.col_offset : node.end_col_offset]
        is_register = REGISTERS.fullmatch(written) and not line.startswith(" ")
        if is_register or (isinstance(node.value, str) and COMMAND.match(node.value)):
            yield node
    for child in ast.iter_child_nodes(node):
        if not (is_identity and isinstance(child, ast.Constant)):
            yield from commands_in(child, source)


def load(module, tree, monkeypatch):
    fresh = ModuleType(module)
    fresh.__package__ = "hil.drivers"
    monkeypatch.setitem(sys.modules, module, fresh)
    exec(compile(tree, module, "exec"), vars(fresh))
    return fresh


def fails(name, module, tree):
    with pytest.MonkeyPatch.context() as monkeypatch:
        home = load(module, tree, monkeypatch)
        if module_of(name) != module:
            home = load(module_of(name), source_of(module_of(name)), monkeypatch)
        try:
            replay(name, getattr(home, DRIVERS[name].partition(":")[2]))
        except Exception:
            return True
    return False


@pytest.mark.parametrize("module", sorted({*map(module_of, DRIVERS), *SHARED}))
def test_changing_any_one_command_fails_a_replay(module):
    users, tree = users_of(module), ast.parse(source_of(module))
    for name in users:
        shipped(name)
    assert not fails(users[0], module, tree)
    commands, survivors = list(commands_in(tree, source_of(module).splitlines())), []
    for node in commands:
        original = node.value
        if isinstance(original, int):
            node.value ^= 0x80
        else:
            node.value = re.sub("[A-Za-z]", "Q", original, count=1)
        if not any(fails(name, module, tree) for name in users):
            survivors.append(original)
        node.value = original
    print(len(commands), "mutants")
    assert commands
    assert survivors == NOT_SENT.get(module, [])
