"""A dry run on the simulated twin: how long a run takes, and whether the parts survive it."""

import math
from dataclasses import dataclass, field

import numpy as np

from hil.backend import Exposure, Twin
from hil.bench import NO_FIBER, Bench
from hil.documents import Document
from hil.errors import LightLostError, LimitError, OverRangeError
from hil.job import Job, change_bench, choose_backend
from hil.light import SEED_CHECKS
from hil.limits import Limits
from hil.parts import Fiber
from hil.parts import Limits as Ratings
from hil.records import Records
from hil.station import Station
from hil.steps import Changes, Key
from hil.units import decibels, format_quantity

# Standard single-mode fibre, for a line much narrower than the Brillouin gain.
EFFECTIVE_AREA = 80e-12
BRILLOUIN_GAIN = 5e-11
NOISE_FLOOR = 3.0  # times the detector's rms noise


@dataclass(frozen=True)
class Load:
    """The most power at a part's input against its rating, in W."""

    part: str
    kind: str
    power: float
    rating: float | None


@dataclass
class Plan:
    duration_s: float = 0.0
    problems: list[str] = field(default_factory=list)  # any of these stops a hardware run
    warnings: list[str] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)


def plan(job: Job) -> Plan:
    bench, result = job.bench, Plan()
    breaches: dict[Key | None, LimitError] = {}

    def note(error: LimitError) -> None:
        breaches.setdefault(error.key, error)

    dry = job.with_values(_forgiving(bench))
    twin = dry.backend("sim")
    assert isinstance(twin, Twin)
    twin.begin_survey()
    try:
        with job.blaming_the_protocol():
            _judge_readings(result, bench, dry, dry.simulate(twin, Limits(bench, note)))
    except (LightLostError, OverRangeError) as error:
        result.problems.append(f"on the twin, {error}")
    result.duration_s = twin.clock.now()
    result.problems[:0] = [str(job.locate(error)) for error in breaches.values()]
    longest = max(job.experiment.benches(), key=lambda state: state.fiber.length)
    _judge_exposure(result, longest, twin.exposure())
    return result


def survey(bench_file: Document, limits: Limits, *changes: Changes) -> list[str]:
    """The problems of making these changes, one after another, from a dark bench."""
    bench, result = limits.bench, Plan()
    twin = choose_backend("sim", change_bench(bench_file, _forgiving(bench)).validate(Bench), 0)
    assert isinstance(twin, Twin)
    twin.begin_survey()
    with Station.open(twin, limits, lambda notice: None) as station:
        for settings in changes:
            station.apply(settings)
            station.controls.settle()
    _judge_exposure(result, bench, twin.exposure())
    return result.problems


def _forgiving(bench: Bench) -> dict[str, object]:
    """The twin must reach the end, so what would stop it is judged afterwards."""
    return bench.calm() | {"bench.noise": False}


def _judge_exposure(result: Plan, bench: Bench, exposure: dict[str, Exposure]) -> None:
    _judge_ratings(result, bench, exposure)
    if "amplifier" in exposure:
        _judge_seed(result, bench, exposure["amplifier"])
    if "fiber" in exposure:
        _judge_brillouin(result, bench, exposure["fiber"])


def brillouin_threshold(fiber: Fiber) -> float:
    """P = 21 A_eff / (g_B L_eff)."""
    length = -math.expm1(-fiber.alpha * fiber.length) / fiber.alpha if fiber.alpha else fiber.length
    return 21 * EFFECTIVE_AREA / (BRILLOUIN_GAIN * length) if length else math.inf


def _watts(power: float) -> str:
    return format_quantity(power, "W", 3)


def _excess(power: float, limit: float) -> str:
    return f"{math.ceil(10 * decibels(power / max(limit, 1e-30))) / 10:g} dB"


def _could_be_real(bench: Bench) -> bool:
    return any(part.driver for part in bench.instruments.values())


def _judge_ratings(result: Plan, bench: Bench, exposure: dict[str, Exposure]) -> None:
    ratings: dict[str, Ratings] = {} if bench.fiber == NO_FIBER else {"fiber": bench.fiber.limits}
    if bench.attenuator.loss:
        ratings["attenuator"] = bench.attenuator.limits
    for name, part in bench.instruments.items():
        ratings[name] = part.limits
        missing = [key for key in part.ratings if getattr(part.limits, key) is None]
        if missing and _could_be_real(bench):
            result.problems.append(
                f"{name}: no rating; enter {', '.join(missing)} from its manual under"
                f" instruments.{name}.limits"
            )
    for name, (total, line, _) in exposure.items():
        if name not in ratings:
            continue
        driver = getattr(bench.instruments.get(name), "driver", None)
        for kind, power, rating in (
            ("in total", total, ratings[name].input_power),
            ("in one line", line, ratings[name].line_power),
        ):
            result.loads.append(Load(name, kind, power, rating))
            if rating is not None and power > rating:
                result.problems.append(
                    f"{name}{f' ({driver})' if driver else ''}: up to {_watts(power)} {kind}, over"
                    f" its rating of {_watts(rating)}; it needs {_excess(power, rating)} more"
                    " attenuation ahead of it"
                )


def _judge_seed(result: Plan, bench: Bench, exposure: Exposure) -> None:
    limits = bench.instruments["amplifier"].limits
    if limits.min_input is not None and exposure.least < limits.min_input:
        result.problems.append(
            f"amplifier: its input falls to {_watts(exposure.least)}, under its minimum of"
            f" {_watts(limits.min_input)}; raise the seed power or change the depth"
        )
    name, part = max(bench.instruments.items(), key=lambda item: item[1].longest_call)
    needed = part.longest_call / (1 - 1 / SEED_CHECKS)
    if limits.unseeded is not None and limits.unseeded < needed:
        result.problems.append(
            f"amplifier: its seed cannot be watched within limits.unseeded ({limits.unseeded:g} s),"
            f" because one call to the {name} may take {part.longest_call:g} s; shorten that"
            " instrument's timeout or averaging"
        )


def _judge_brillouin(result: Plan, bench: Bench, exposure: Exposure) -> None:
    stated = bench.fiber.brillouin_threshold
    threshold = brillouin_threshold(bench.fiber) if stated is None else stated
    source = "estimated" if stated is None else "stated"
    if math.isfinite(threshold):
        result.loads.append(Load("fiber", f"Brillouin, {source}", exposure.line, threshold))
    if exposure.line > threshold:
        (result.problems if _could_be_real(bench) else result.warnings).append(
            f"fiber: up to {_watts(exposure.line)} in one line, over its {source} Brillouin"
            f" threshold of {_watts(threshold)}; lower the power by"
            f" {_excess(exposure.line, threshold)}, or dither the laser and state the measured"
            " fiber.brillouin_threshold"
        )


def _judge_readings(result: Plan, bench: Bench, dry: Job, store: Records) -> None:
    detector = bench.instruments.get("detector")
    if detector is None:
        return
    if detector.range is not None:
        stages = (stage for stage in dry.experiment.stages(store) if stage.detector == "detector")
        values = np.concatenate([store.readings(stage.name).values.ravel() for stage in stages])
        if over := np.count_nonzero(values > detector.range):
            result.problems.append(
                f"detector: {over} readings would be over its range of {_watts(detector.range)};"
                f" it needs {_excess(values.max(), detector.range)} more attenuation ahead of it"
            )
    signal, floor = dry.experiment.signal(store), NOISE_FLOOR * detector.noise
    if signal is not None and floor and (under := np.count_nonzero(signal < floor)):
        result.warnings.append(
            f"detector: {under} of {signal.size} readings would be under its noise floor of"
            f" {_watts(floor)}; average for longer, or attenuate less"
        )
