"""Soliton radiation beat analysis: the spectrum along z of the power at t = 0, against P0."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from hil.errors import NotMeasuredError
from hil.experiment import Analysis, Arrays, Variable
from hil.experiments.elm import srba_plots
from hil.experiments.elm.comb_steps import CombSteps, launch_power
from hil.experiments.elm.encoding import Floats, masks
from hil.experiments.elm.experiment import Elm
from hil.experiments.elm.protocol import ElmProtocol
from hil.experiments.elm.study import TAPS, Distance, Launch, Study, require_probe
from hil.job import Job
from hil.light import PUMP_POWER
from hil.plotting import Plot
from hil.records import Records
from hil.roles import FieldProbe, Taps
from hil.schema import Section
from hil.steps import Block, Key, Stage, Step

if TYPE_CHECKING:
    import xarray

FLOOR = 1e-7  # of P0, in amplitude: -140 dB
_AT_ONCE = 10  # traces between two commits
Input = Literal["unencoded", "sym", "asym"]


class Beats(Section):
    inputs: Annotated[tuple[Input, ...], Field(min_length=1)] = ("unencoded", "sym", "asym")
    row: Annotated[int, Field(ge=0)] = 0
    max_power: Launch = 0.6
    powers: Annotated[int, Field(ge=1, le=1000)] = 60
    length: Distance = 500e3
    taps: Annotated[int, Field(ge=16, le=20_001)] = 2001
    drift: Annotated[float, Field(ge=1e-9, le=1e-2)] = 1e-5


class SrbaProtocol(ElmProtocol):
    srba: Beats = Beats()


def soliton_order(power: Floats, spacing: float, beta2: float, gamma: float) -> Floats:
    """N² = γ P0 / ((2πf)² |β2|), which has no value without dispersion."""
    return np.sqrt(gamma * power / ((math.tau * spacing) ** 2 * abs(beta2) or math.nan))


def beat_spectrum(relative_power: Floats) -> Floats:
    """The amplitude in dB of each cosine along the last axis, less the mean, in a Hann window."""
    window = np.hanning(relative_power.shape[-1])
    mean = np.average(relative_power, axis=-1, weights=window, keepdims=True)
    amplitude = 2 * np.abs(np.fft.rfft((relative_power - mean) * window)) / window.sum()
    return np.asarray(20 * np.log10(np.maximum(amplitude, FLOOR)))


class Srba(Study):
    protocol: SrbaProtocol
    protocol_type = SrbaProtocol
    section = "srba"
    origins: ClassVar[Mapping[Key, str]] = {
        **Study.origins,
        **dict.fromkeys([("laser", "power"), PUMP_POWER], "srba.max_power"),
    }
    needs_classes = False
    input_keys = Elm.input_keys

    def __init__(self, job: Job, inputs: Arrays | None = None) -> None:
        super().__init__(job, inputs)
        options, rows = self.protocol.srba, len(self.inputs["encoded"])
        if options.row >= rows:
            raise job.protocol_file.error("srba.row", f"the data has rows 0 to {rows - 1}")
        self.names = tuple(dict.fromkeys(options.inputs))
        self.powers = options.max_power * (np.arange(1, options.powers + 1) / options.powers)

    def stages(self, store: Records) -> Iterator[Stage]:
        require_probe(self.bench, "use a bench like comb-ideal")
        if self.bench.fiber.loss:
            message = "SRBA is checked by what a lossless fibre conserves; set this to '0 dB/km'"
            raise self.job.bench_file.error("fiber.loss", message)
        options = self.protocol.srba
        taps = Taps(options.length, options.taps, drift=options.drift)
        row = self.inputs["encoded"][[options.row]]
        for name in self.names:
            mask = masks(np.ones_like(row), "sym") if name == "unencoded" else masks(row, name)
            block = partial(self._block, mask)
            setup = {**block(0)[0].changes, TAPS: taps}
            yield Stage(name, setup, len(self.powers), block, detector="probe", batch=_AT_ONCE)

    def variables(self, store: Records) -> dict[str, Variable]:
        options, fiber, checks = self.protocol.srba, self.bench.fiber, FieldProbe.trace_checks
        traces = np.full((len(self.names), len(self.powers), options.taps + len(checks)), np.nan)
        for trace, name in zip(traces, self.names, strict=True):
            with suppress(NotMeasuredError):
                readings = store.readings(name)
                trace[readings.block] = readings.values
        power, z = traces[..., : options.taps], np.linspace(0, options.length, options.taps)
        order = soliton_order(self.powers, self.protocol.comb.spacing, fiber.beta2, fiber.gamma)
        beats, runs = beat_spectrum(power / self.powers[:, None]), ("input", "p0")
        return {
            "input": Variable(("input",), np.array(self.names)),
            "p0": Variable(("p0",), self.powers, "W"),
            "z": Variable(("z",), z, "m"),
            "frequency": Variable(("frequency",), np.fft.rfftfreq(len(z), z[1]), "1/m"),
            "soliton_order": Variable(("p0",), order, "1"),
            "centre_power": Variable((*runs, "z"), power, "W"),
            "beat_spectrum": Variable((*runs, "frequency"), beats, "dB"),
            **{
                name: Variable(runs, traces[..., options.taps + index], "1")
                for index, name in enumerate(checks)
            },
        }

    def analyze(self, store: Records) -> Analysis:
        variables = self.variables(store)
        if np.isnan(variables["steps"].values).any():
            raise NotMeasuredError("not every power is measured yet; resume the run")
        names = (*FieldProbe.trace_checks, "soliton_order")
        worst = {f"max_{name}": float(variables[name].values.max()) for name in names}
        return Analysis({name: value for name, value in worst.items() if math.isfinite(value)})

    def summary(self, analysis: Analysis) -> list[str]:
        options, metrics = self.protocol.srba, analysis.metrics
        order = metrics.get("max_soliton_order", math.inf)
        return [
            f"{', '.join(self.names)}: {options.powers} powers up to {options.max_power:g} W"
            f" (soliton order {order:.2f}), over {options.length / 1e3:g} km.",
            f"Worst drift: energy {metrics['max_energy_drift']:.1e}, Hamiltonian"
            f" {metrics['max_hamiltonian_drift']:.1e}; grid's edge {metrics['max_grid_edge']:.1e}.",
            "At high power the trajectory is chaotic: read the branches, not the details.",
        ]

    def plots(self, data: "xarray.Dataset") -> Iterator[Plot]:
        return srba_plots.plots(data)

    def _block(self, mask: Floats, index: int) -> Block:
        comb = self.protocol.comb.model_copy(update={"power": float(self.powers[index])})
        steps = CombSteps(self.bench, comb, mask.shape[1], lines=1)
        return [Step(steps.setup(launch_power(comb, mask), mask[0]))]
