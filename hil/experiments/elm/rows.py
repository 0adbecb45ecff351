"""Rows put on the comb one after another, between drift references."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.comb import comb_amplitudes
from hil.drift import relative_gain
from hil.errors import NotMeasuredError
from hil.experiment import Arrays, Experiment, Variable
from hil.experiments.elm.comb_steps import COMB_ORIGINS, CombSteps, launch_power, require_comb_parts
from hil.experiments.elm.encoding import Floats, masks
from hil.experiments.elm.protocol import ElmProtocol
from hil.job import Job
from hil.records import Records
from hil.steps import Key, Stage


class Measured(NamedTuple):
    """In the data's row order, with NaN for rows still to come."""

    power: Floats  # less the dark level, and corrected for drift
    raw: Floats
    time: Floats
    dark: Floats
    reference: Floats
    reference_time: Floats


def measuring_order(protocol: ElmProtocol, rows: int) -> NDArray[np.int64]:
    order = np.arange(rows)
    if protocol.measurement.order == "shuffled":
        # A stream of its own, so that the order says nothing about the readout's splits.
        np.random.default_rng([protocol.seed, 1]).shuffle(order)
    return order


class RowExperiment(Experiment):
    """Its inputs hold the `encoded` rows and their `order`."""

    protocol: ElmProtocol
    protocol_type: ClassVar[type[ElmProtocol]] = ElmProtocol
    origins: ClassVar[Mapping[Key, str]] = COMB_ORIGINS
    compared = "power"
    compared_inputs = ("features",)

    def __init__(self, job: Job, inputs: Arrays | None = None) -> None:
        require_comb_parts(job)
        super().__init__(job, inputs)
        protocol = self.protocol
        self.order = self.inputs["order"]
        self.masks = masks(self.inputs["encoded"], protocol.encoding.scheme)
        known = masks(self.training_rows(), protocol.encoding.scheme)
        self.launch, self.typical = launch_power(protocol.comb, known), known.mean(axis=0)
        compensate = bool(self.bench.calibrated and protocol.measurement.compensate_crosstalk)
        self.steps = CombSteps(
            self.bench, protocol.comb, self.masks.shape[1], protocol.readout.lines, compensate
        )

    def training_rows(self) -> Floats:
        """The encoded rows that set the amplifier's power and the reference."""
        return self.inputs["encoded"]

    def stages(self, store: Records) -> Iterator[Stage]:
        yield self.steps.dark_stage(self.launch, self.typical)
        yield self.row_stage(store, "rows", self.steps)

    def row_stage(self, store: Records, name: str, steps: CombSteps) -> Stage:
        least = 0.0
        with suppress(NotMeasuredError):  # the stage can be checked before the dark is measured
            least = steps.least_reference(store.readings("dark"))
        return Stage(
            name,
            steps.setup(self.launch, self.typical),
            len(self.order),
            lambda index: steps.block(self.masks[self.order[index]], backwards=not index % 2),
            reference=steps.block(self.typical),
            interval=self.protocol.measurement.reference_every,
            least_reference=least,
        )

    def measured(self, store: Records, name: str, steps: CombSteps) -> Measured:
        power, raw = np.full((2, len(self.order), steps.lines), np.nan)
        time = np.full(len(self.order), np.nan)
        try:
            dark, readings = store.readings("dark").values.mean(axis=0), store.readings(name)
        except NotMeasuredError:
            return Measured(power, raw, time, raw[0], raw[:0], time[:0])
        rows = readings.blocks().grouped(steps.triggers)
        references = readings.references().grouped(steps.triggers)
        references = references._replace(values=references.values - dark)
        corrected = rows.values - dark
        if self.protocol.measurement.correct_drift:
            corrected /= relative_gain(rows, references)[:, :, None]
        sample, backwards = self.order[rows.block], rows.block % 2 == 0
        power[sample] = steps.unmixed(steps.by_line(corrected, backwards))
        raw[sample], time[sample] = steps.by_line(rows.values, backwards), rows.time[:, 0]
        dark = steps.by_line(np.tile(dark, (1, steps.triggers, 1)))[0]
        reference = steps.by_line(references.values)
        return Measured(power, raw, time, dark, reference, references.time[:, 0])

    def signal(self, store: Records) -> Floats:
        return self.measured(store, "rows", self.steps).power

    def variables(self, store: Records) -> dict[str, Variable]:
        measured = self.measured(store, "rows", self.steps)
        return self.line_variables() | self.row_variables(measured, "line")

    def line_variables(self) -> dict[str, Variable]:
        line = np.arange(self.steps.lines) - self.steps.lines // 2
        return {
            "line": Variable(("line",), line),
            "line_offset": Variable(("line",), line * self.protocol.comb.spacing, "Hz"),
            "input_power": Variable(("sample", "line"), self._input_power(), "W"),
        }

    def row_variables(self, measured: Measured, across: str) -> dict[str, Variable]:
        return {
            "sample": Variable(("sample",), np.arange(len(self.order))),
            **(
                {}
                if across == "line"
                else {across: Variable((across,), np.arange(len(measured.dark)))}
            ),
            "power": Variable(("sample", across), measured.power, "W"),
            "raw_power": Variable(("sample", across), measured.raw, "W"),
            "encoded": Variable(("sample", "component"), self.inputs["encoded"], "1"),
            "time": Variable(("sample",), measured.time, "s"),
            "dark_power": Variable((across,), measured.dark, "W"),
            "reference_power": Variable(("reference", across), measured.reference, "W"),
            "reference_time": Variable(("reference",), measured.reference_time, "s"),
            "launch_power": Variable((), np.array(self.launch), "W"),
        }

    def _input_power(self) -> Floats:
        """The encoded comb on a lossless bench, over the lines that are read."""
        comb, lines = self.protocol.comb, self.steps.lines
        share = _central(np.abs(comb_amplitudes(comb.depth)) ** 2, lines, 0.0)
        return comb.power * share * _central(self.masks, lines, 1.0) ** 2


def _central(values: Floats, lines: int, beyond: float) -> Floats:
    spare = (values.shape[-1] - lines) // 2
    if spare >= 0:
        return values[..., spare : spare + lines]
    padding = [(0, 0)] * (values.ndim - 1) + [(-spare, -spare)]
    return np.pad(values, padding, constant_values=beyond)
