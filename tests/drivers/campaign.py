"""Seeded faults thrown at one driver, with every result held against the simulated bench."""

import math
import random
import time
from collections import Counter
from dataclasses import dataclass, field

from hil.errors import LinkError
from hil.profile import Profile
from hil.roles import Detector

from .rig import CASES, arm, emulated, is_played

KINDS = ("late", "partial", "garbled", "missing", "dropped", "reboot")


@dataclass
class Tally:
    faults: Counter = field(default_factory=Counter)
    calls: int = 0
    errors: int = 0
    wrong: list = field(default_factory=list)
    longest: float = 0.0  # wall seconds of one call
    overrun: float = 0.0  # by which a deadline told to the watchdog was passed


class Campaign:
    def __init__(self, rig, case, seed):
        self.rig, self.driver, self.kept = rig, rig.driver, case.kept
        self.settings = settings = case.settings
        self.random, self.tally = random.Random(seed), Tally()
        self.identity = self.retry(self.driver.connect)
        self.due = None
        self.driver.clock.pulse = self.note_deadline
        self.actions = [self.connect, self.set, self.set]
        if not any(isinstance(values[0], Profile) for values in settings.values()):
            self.actions += [self.get, self.get]
        if isinstance(self.driver, Detector):
            self.actions += [self.measure] * 4
        if self.driver.role == "generator":
            self.actions += [self.play] * 4
        self.restore()

    def restore(self):
        if "emission" in self.settings:
            self.retry(self.driver.set, "emission", False)
        for setting, values in self.settings.items():
            self.retry(self.driver.set, setting, values[0])
        self.reboots = self.rig.emulator.delivered["reboot"]

    def holds(self, setting, value):
        if self.rig.holds(setting, value):
            return True
        if self.rig.emulator.delivered["reboot"] == self.reboots or isinstance(value, Profile):
            return False
        # A twin does not model all of a unit's power-on state, so ask afresh, with no fault due.
        self.retry(self.driver.connect)
        fresh = self.retry(self.driver.get, setting)
        return fresh == value

    def retry(self, call, *arguments):
        for _ in range(20):
            try:
                return call(*arguments)
            except LinkError as error:
                failure = error
        raise AssertionError(f"no recovery: {failure}")

    def note_deadline(self, seconds):
        now = time.monotonic()
        if self.due:
            self.tally.overrun = max(self.tally.overrun, now - self.due)
        self.due = now + seconds if seconds else None

    def timed(self, call, *arguments):
        start, self.due = time.monotonic(), None
        self.tally.calls += 1
        try:
            return call(*arguments)
        except LinkError as error:
            assert str(error).startswith(f"{self.driver.name}: ")
            self.tally.errors += 1
            raise
        finally:
            self.note_deadline(0.0)
            self.tally.longest = max(self.tally.longest, time.monotonic() - start)

    def judge(self, right, *what):
        if not right:
            self.tally.wrong.append(what)

    def connect(self):
        identity = self.timed(self.driver.connect)
        self.judge(identity == self.identity, "connect", identity)

    def set(self):
        setting = self.random.choice(list(self.settings))
        value = self.random.choice(self.settings[setting])
        if setting == "wavelength" and "emission" in self.settings:
            self.timed(self.driver.set, "emission", False)  # as every run does
        if setting == "enabled" and value:
            self.timed(self.driver.set, "mode", "constant-power")  # likewise
        self.timed(self.driver.set, setting, value)
        if self.driver.role != "analyser" and setting not in self.kept:
            self.judge(self.holds(setting, value), "set", setting, value)

    def get(self):
        setting = self.random.choice(list(self.settings))
        value = self.timed(self.driver.get, setting)
        self.judge(value is None or self.holds(setting, value), "get", setting, value)

    def measure(self):
        # New light for each reading, so that an earlier one cannot pass for it.
        self.timed(arm, self.driver)
        expected = self.rig.shine(self.random.uniform(1e-4, 5e-3))
        self.timed(self.driver.trigger)
        (reading,) = self.timed(self.driver.fetch)
        self.judge(self.rig.reads_as(reading, expected), "read", reading, expected)

    def play(self):
        wanted = {name: self.random.choice(values) for name, values in self.settings.items()}
        for setting, value in (wanted | {"output": True}).items():
            self.timed(self.driver.set, setting, value)
        shot = self.timed(self.rig.shot)
        on_time = shot and math.isclose(shot.rate, wanted["sample_rate"])
        self.judge(on_time and is_played(shot, wanted["waveform"]), "play", shot)

    def strike(self, kind):
        """Spoil one reply somewhere in the calls to come, then call on until one succeeds."""
        emulator = self.rig.emulator
        before = emulator.delivered.total()
        emulator.inject(kind, after=self.random.randrange(12))
        try:
            while emulator.delivered.total() == before:
                self.random.choice(self.actions)()
        except LinkError:
            pass
        self.retry(lambda: self.random.choice(self.actions)())
        if kind == "reboot":
            self.restore()


def run_campaign(name, faults, timeout, seed=0):
    with emulated(name, seed, connect=False, timeout=f"{timeout} s") as rig:
        campaign = Campaign(rig, CASES[name], f"{name} {seed}")
        while (count := rig.emulator.delivered.total()) < faults:
            campaign.strike(KINDS[count % len(KINDS)])
        campaign.tally.faults = rig.emulator.delivered
        return campaign.tally
