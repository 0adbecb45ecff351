"""Sending 16QAM down a bench's link, and collecting the constellations that come out.

An experiment that uses this gives its protocol the section `link: LinkKeys` and takes `ORIGINS`
into its `origins`. Then:

    capture = Capture(job, job.protocol.link)    refuses a bench that cannot do it
    capture.stages()                             one for each scenario, with a block for each run
    capture.constellations(store)                what has been measured so far, as `Captured`

A run is two shots: one gives `symbols` at each monitor, and the other `heldout`.
"""

import hashlib
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainValidator, field_validator

from hil.errors import LightLostError, NotMeasuredError
from hil.experiments.constellation.receiver import (
    MEAN_POWER,
    Complex,
    Floats,
    Frame,
    Receiver,
    snr_db,
)
from hil.job import Job
from hil.limits import Limits
from hil.link_parts import MAX_SPANS, Level, walk_off
from hil.records import Records
from hil.roles import NOW
from hil.samples import Samples
from hil.schema import Duration, Length, Loss, Section, Wavelength, quantity
from hil.steps import Block, Changes, Key, Stage, Step
from hil.units import LIGHT_SPEED, format_quantity, parse_quantity, ratio

ORIGINS: Mapping[Key, str] = {
    ("generator", "sample_rate"): "link.baud_rate",
    ("digitizer", "sample_rate"): "link.baud_rate",
    ("digitizer", "points"): "link.symbols",
    ("digitizer", "span"): "link.input_range",
    ("laser", "power"): "link.power",
    ("laser", "wavelength"): "link.wavelength",
    ("spool", "length"): "link.scenarios",
    ("attenuator", "attenuation"): "link.scenarios",
}

_GRID = np.add.outer([-3, -1, 1, 3], [-3j, -1j, 1j, 3j]).ravel()
_TAILS = 24  # symbols of guard besides those for dispersion
_SLACK = 64  # symbols, unless `max_delay` says otherwise
_RANGE = 14  # the digitizer's span, in rms values of one channel
_LEAST_MATCH = 0.25  # an SNR of -5 dB
_MOST_POINTS = 2**21  # in one burst
_VALUES_A_FETCH = 2**22
# The impaired set's largest phase jitter (rms, rad), rotation (rad) and I/Q imbalance.
_JITTER, _ROTATION, _IMBALANCE = 0.06, 0.05, 0.05


def _baud_rate(text: object) -> float:
    try:
        rate = parse_quantity(str(text).replace("Bd", "Hz"), "64 GHz")
    except ValueError as error:
        raise ValueError(str(error).replace("Hz", "Bd")) from None
    if not 1e3 <= rate <= 1e12:
        raise ValueError(f"'{text}' is impossible; use from 1 kBd to 1 TBd")
    return rate


class Scenario(Section):
    runs: Annotated[int, Field(ge=0, le=100_000)]
    first_span: Length | None = None  # by default as long as the others
    attenuation: Loss | None = None  # behind the first span; by default the bench's


class LinkKeys(Section):
    baud_rate: Annotated[float, PlainValidator(_baud_rate, json_schema_input_type=str)] = 64e9
    symbols: Annotated[int, Field(ge=256, le=2**17)] = 2048
    samples_per_symbol: Annotated[int, Field(ge=2, le=64)] = 2
    roll_off: Annotated[float, Field(ge=0.01, le=1)] = 0.1
    power: Annotated[float, quantity("-1 dBm", "1 pW", "1 W")] = 1e-3 * ratio(-1)  # launched
    wavelength: Wavelength = LIGHT_SPEED / 193.1e12
    spans: Annotated[int, Field(ge=1, le=MAX_SPANS)] | None = None  # read no monitor beyond
    scenarios: dict[str, Scenario] = Field(default_factory=lambda: {"optimal": Scenario(runs=10)})
    set: Literal["fresh", "repeated", "impaired"] = "fresh"
    max_delay: Duration | None = None  # from the trigger until the signal arrives
    input_range: Level | None = None  # the digitizer's span

    @field_validator("scenarios")
    @classmethod
    def _some_run(cls, scenarios: dict[str, Scenario]) -> dict[str, Scenario]:
        if not any(scenario.runs for scenario in scenarios.values()):
            raise ValueError("give at least one scenario a run, like 'optimal: {runs: 10}'")
        return scenarios


class Captured(NamedTuple):
    """One row for each constellation, by scenario, then run, then distance."""

    symbols: NDArray[np.complex64]  # (count, N), on the grid of ±1 and ±3
    heldout: NDArray[np.complex64]  # independent symbols, from the same link and impairments
    distance_km: Floats
    spans: NDArray[np.int64]
    scenario: NDArray[np.str_]
    run: NDArray[np.int64]  # counted from 0 within its scenario
    snr_db: Floats  # of `symbols`, against those sent


class Capture:
    def __init__(self, job: Job, keys: LinkKeys) -> None:
        self.job, self.keys, self.bench = job, keys, job.bench
        if job.bench.link is None:
            raise job.bench_file.error("link", "add this section, or use --bench coherent-link")
        self.link, self.fiber = job.bench.link, job.bench.fiber
        self.spans = np.array([n for n in self.link.monitored if n <= (keys.spans or MAX_SPANS)])
        self.scenarios = {name: entry for name, entry in keys.scenarios.items() if entry.runs}
        self._check_bench()
        self._check_baud_rate()
        reach = max(self._distances(scenario)[-1] for scenario in self.scenarios.values())
        stray = walk_off(self.fiber, reach, keys.baud_rate * (1 + keys.roll_off) / 2)
        self.frame = Frame(
            keys.baud_rate,
            keys.symbols,
            keys.samples_per_symbol,
            keys.roll_off,
            guard=math.ceil(stray * keys.baud_rate) + _TAILS,
            slack=_SLACK if keys.max_delay is None else math.ceil(keys.max_delay * keys.baud_rate),
        )
        if self.frame.points > _MOST_POINTS:
            raise job.protocol_file.error(
                "link.max_delay" if self.frame.slack > keys.symbols else "link.symbols",
                f"a burst with its guards would have {self.frame.points:,} samples, and"
                f" {_MOST_POINTS:,} is the most; use less",
            )

    def stages(self) -> Iterator[Stage]:
        values = 2 * self.bench.instruments["digitizer"].channels * self.frame.points
        for name, scenario in self.scenarios.items():
            receiver = Receiver(self.frame, self.fiber, self._distances(scenario))
            yield Stage(
                _stage_name(name),
                self._setup(scenario),
                scenario.runs,
                partial(self._block, name),
                detector="digitizer",
                reduce=partial(self._receive, name, receiver),
                batch=max(_VALUES_A_FETCH // values, 1),
            )

    def constellations(self, store: Records) -> Captured:
        """Of the runs that are complete, which may be none."""
        nothing = np.zeros((0, self.keys.symbols), np.complex64)
        no_number, no_count = np.zeros(0), np.zeros(0, np.int64)
        parts = [
            Captured(nothing, nothing, no_number, no_count, np.zeros(0, str), no_count, no_number)
        ]
        for name in self.scenarios:
            with suppress(NotMeasuredError):
                runs = store.readings(_stage_name(name)).grouped(2)
                parts += map(partial(self._run, name), runs.block.tolist(), runs.values)
        return Captured(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def sent(self, scenario: str, run: int, heldout: bool = False) -> Complex:
        """The symbols of one shot. They are a hash, so no library's version can change them."""
        pattern = 0 if self.keys.set == "repeated" and not heldout else run
        label = f"{self.job.protocol.seed} {scenario} {pattern} {heldout}"
        digest = hashlib.shake_128(label.encode()).digest(self.keys.symbols)
        return np.asarray(_GRID[np.frombuffer(digest, np.uint8) % len(_GRID)])

    def _check_bench(self) -> None:
        parts, error = self.bench.instruments, self.job.bench_file.error
        for name in ("laser", "generator", "digitizer"):
            if name not in parts:
                raise error("instruments", f"a link needs a {name}; add one")
        if "fiber" not in self.bench.model_fields_set:
            raise error("fiber", "a link needs this key, which describes one span; add it")
        for key, present in (
            ("instruments.amplifier", "amplifier" in parts),
            ("attenuator", self.bench.attenuator.loss),
            ("fiber.coupling_loss", self.fiber.coupling_loss),
        ):
            if present:
                fix = "remove it, and use link.gain or link.modulator_loss"
                raise error(key, f"a link has no place for this; {fix}")
        if not self.spans.size:
            message = f"the bench's only monitor is after span {self.link.spans}; remove this key"
            raise self.job.protocol_file.error("link.spans", message)
        for name, needed, why in (
            ("generator", 2, "I and Q"),
            ("digitizer", 2 * self.spans.size, f"I and Q of {self.spans.size} monitor(s)"),
        ):
            if parts[name].channels < needed:
                message = f"{why} need {needed} channels, and it has {parts[name].channels}"
                raise error(f"instruments.{name}.channels", message)

    def _check_baud_rate(self) -> None:
        """Ahead of the limits, which would answer with a sample rate."""
        keys, bounds = self.keys, Limits(self.bench).bounds
        top, name = min((bounds[n, "sample_rate"][1], n) for n in ("generator", "digitizer"))
        if keys.baud_rate > (most := top / keys.samples_per_symbol) * (1 + 1e-9):
            asked, allowed = (format_quantity(rate, "Hz") for rate in (keys.baud_rate, most))
            message = (
                f"{asked} is beyond the {name} ({self.bench.instruments[name].driver}) at"
                f" {keys.samples_per_symbol} samples a symbol; use at most {allowed}"
            )
            raise self.job.protocol_file.error("link.baud_rate", message.replace("Hz", "Bd"))

    def _first_span(self, scenario: Scenario) -> tuple[float, float]:
        """Its length, and the attenuation behind it."""
        preset = self.bench.presets().get(("attenuator", "attenuation"), 0.0)
        return (
            self.fiber.length if scenario.first_span is None else scenario.first_span,
            preset if scenario.attenuation is None else scenario.attenuation,
        )

    def _distances(self, scenario: Scenario) -> Floats:
        return np.asarray(self._first_span(scenario)[0] + (self.spans - 1) * self.fiber.length)

    def _setup(self, scenario: Scenario) -> Changes:
        keys, link = self.keys, self.link
        length, attenuation = self._first_span(scenario)
        levels = link.levels(self.fiber, length, attenuation)
        brightest = keys.power * max(levels[span - 1] for span in link.monitored)
        rms = math.hypot(link.volts(brightest / 2), self.bench.instruments["digitizer"].noise)
        setup = {
            ("generator", "sample_rate"): self.frame.sample_rate,
            ("digitizer", "sample_rate"): self.frame.sample_rate,
            ("digitizer", "points"): self.frame.points,
            ("digitizer", "span"): keys.input_range or _RANGE * rms,
            ("digitizer", "offset"): 0.0,
            ("laser", "wavelength"): keys.wavelength,
            ("laser", "power"): keys.power * ratio(link.modulator_loss),
            ("laser", "emission"): True,
        }
        if length != self.fiber.length:
            setup["spool", "length"] = length
        if attenuation or "attenuator" in self.bench.instruments:
            setup["attenuator", "attenuation"] = attenuation
        return setup

    def _block(self, scenario: str, run: int) -> Block:
        steps = []
        for heldout in (False, True):
            burst = self.frame.burst(self.sent(scenario, run, heldout))
            volts = np.stack([burst.real, burst.imag]) * (self.link.drive / math.sqrt(MEAN_POWER))
            load = {("generator", "waveform"): Samples(volts), ("generator", "output"): True}
            steps += [
                Step(load, trigger=False),
                Step({("digitizer", "arm"): NOW}, trigger=False),
                Step({("generator", "fire"): NOW}),
            ]
        return steps

    def _receive(
        self, scenario: str, receiver: Receiver, traces: NDArray[Any], runs: NDArray[Any]
    ) -> NDArray[np.complex64]:
        """(shot, channel, point) volts to (shot, monitor, symbol)."""
        monitors, frame = self.spans.size, self.frame
        symbols = np.empty((len(traces), monitors, frame.symbols), np.complex64)
        for shot, (volts, run) in enumerate(zip(traces, runs.tolist(), strict=True)):
            records = volts[0 : 2 * monitors : 2] + 1j * volts[1 : 2 * monitors : 2]
            symbols[shot], delay, match = receiver.receive(
                records, self.sent(scenario, run, heldout=bool(shot % 2))
            )
            allowed = format_quantity(frame.slack / frame.baud_rate, "s")
            if (lost := match < _LEAST_MATCH).any():
                raise LightLostError(
                    f"the monitor after span {self.spans[lost][0]} does not show the signal that"
                    " was sent; check the light, the order of the I and Q cables and the bench's"
                    f" fiber.beta2, and that the signal comes within link.max_delay ({allowed})"
                )
            if ((delay + 1) % frame.symbols > frame.slack + 2).any():
                message = f"the signal does not arrive within {allowed} of the trigger; allow more"
                raise LightLostError(
                    self.job.protocol_file.describe(("link", "max_delay"), message)
                )
        return symbols

    def _run(self, name: str, run: int, shots: NDArray[np.complex64]) -> Captured:
        if self.keys.set == "impaired":
            label = [self.job.protocol.seed, run, *name.encode()]
            shots = impair(shots, np.random.default_rng(label))
        return Captured(
            shots[0],
            shots[1],
            self._distances(self.scenarios[name]) / 1e3,
            self.spans,
            np.full(self.spans.size, name),
            np.full(self.spans.size, run),
            snr_db(shots[0], self.sent(name, run)),
        )


def impair(shots: NDArray[np.complex64], random: np.random.Generator) -> NDArray[np.complex64]:
    """Give (shot, monitor, symbol) the faults of a poorer receiver, drawn for each monitor."""
    low, high = [0, -_ROTATION, -_IMBALANCE], [_JITTER, _ROTATION, _IMBALANCE]
    jitter, rotation, imbalance = random.uniform(low, high, (shots.shape[1], 3)).T[..., None]
    turned = shots * np.exp(1j * (rotation + jitter * random.standard_normal(shots.shape)))
    return np.asarray(turned + imbalance * turned.conj(), np.complex64)


def _stage_name(scenario: str) -> str:
    return f"link {scenario}"
