"""Tell Sprott's chaotic systems apart by the readout that each section of their series needs."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hil.backend import Backend
from hil.errors import NotMeasuredError
from hil.experiment import Analysis, Arrays, Experiment, Variable
from hil.experiments.reservoir import plots, scoring
from hil.experiments.reservoir.banks import bessel_bank
from hil.experiments.reservoir.capture import Capture, Scale
from hil.experiments.reservoir.filtering import DESIGN, Bank
from hil.experiments.reservoir.protocol import ClassificationProtocol
from hil.experiments.reservoir.readout import Floats
from hil.experiments.reservoir.signatures import (
    confusion,
    delay_line_signatures,
    signatures,
    sprott_sections,
)
from hil.job import Job
from hil.limits import Limits
from hil.plotting import Plot
from hil.records import Records
from hil.station import Station
from hil.steps import Stage

if TYPE_CHECKING:
    import xarray

MAX_STEPS = 200_000_000  # 1.6 GB of input
_PASS_VALUES = 400_000  # of features in one FIR pass, so that they stay in the cache
_DISTANCES = ("whitened", "euclidean")


class Classification(Experiment):
    """A block is a round: a section of each system, so that drift cannot give a class away."""

    protocol: ClassificationProtocol
    protocol_type = ClassificationProtocol
    origins = {DESIGN: "filters", ("generator", "waveform"): "data"}
    compared = "signature"
    input_keys = ()
    ranking = ("error_rate", -1)
    analysis_keys = ("classifier",)

    def __init__(self, job: Job, inputs: Arrays | None = None) -> None:
        super().__init__(job, inputs)
        data, error = self.protocol.data, job.protocol_file.error
        self.stored = Capture(job, {})  # reading needs no series
        self.rounds, self.length = data.references + data.tests, data.warmup + data.fitted + 1
        nodes, count = self.stored.nodes, max(self.protocol.filters.count, 1)
        self.columns = nodes * count
        self.weights = (self.columns, nodes, self.columns)
        if self.columns >= min(data.fitted, data.warmup):
            raise error(
                "filters.count",
                f"{nodes} nodes make {self.columns} weights; data.fitted and data.warmup must both"
                " be larger",
            )
        if (steps := self.rounds * len(data.systems) * self.length) > MAX_STEPS:
            raise error("data", f"these sections have {steps:,} steps; the limit is {MAX_STEPS:,}")
        self.bank = Bank(bessel_bank(nodes, count), self.bench)

    @cached_property
    def _sections(self) -> Floats:
        return sprott_sections(self.protocol.data.systems, self.rounds, self.length)

    def preflight(self, backend: Backend) -> None:
        if "fir" in self.bench.instruments:
            Limits(self.bench).check(DESIGN, self.bank.loaded)
        super().preflight(backend)

    def stages(self, store: Records) -> Iterator[Stage]:
        capture = Capture(self.job, {"rounds": self._sections.reshape(self.rounds, -1)})
        scales: list[Scale] = []

        def keep(station: Station, states: Floats, number: int) -> Floats:
            if not scales:
                scales.append(capture.scale(store))
            return self._signatures(station, states, self._sections[number], scales[0])

        return capture.stages(store, keep)

    def _signatures(self, station: Station, states: Floats, inputs: Floats, scale: Scale) -> Floats:
        """(system, weight) of the bank, then of both controls."""
        first, ridge = self.protocol.data.warmup, self.protocol.readout.ridge
        states, targets = states.reshape(len(inputs), self.length, -1), inputs[:, first + 1 :]
        history, filtered = self.bank.history, []
        together = max(_PASS_VALUES // (self.protocol.data.fitted * self.columns), 1)
        for start in range(0, len(inputs), together):
            some = states[start : start + together, first - history : -1]
            sums = self.bank.one_pass(np.concatenate(some), scale).on_bench(station)
            features = sums.reshape(len(some), -1, self.columns)[:, history:]
            # The first order of a Bessel bank is the bare nodes.
            wanted, widths = targets[start : start + together], self.weights[:2]
            filtered.append(signatures(features, wanted, ridge, widths))
        line = delay_line_signatures(inputs[:, first - self.columns + 1 :], self.columns, ridge)
        return np.hstack([np.concatenate(filtered), line])

    def _measured(self, store: Records) -> list[Floats]:
        """(round, system, weight) so far, of the bank and of each control."""
        return np.split(self.stored.kept(store, "rounds"), np.cumsum(self.weights[:-1]), axis=-1)

    def _confusion(self, measured: Floats, distance: str) -> np.ndarray:
        references = self.protocol.data.references
        if len(measured) <= references:
            raise NotMeasuredError("no test section is measured yet")
        return confusion(measured[:references], measured[references:], distance == "whitened")

    def analyze(self, store: Records) -> Analysis:
        metrics, measured = {}, self._measured(store)
        for prefix, each in zip(scoring.FEATURES, measured, strict=True):
            rates = {}
            for distance in _DISTANCES:
                counts = self._confusion(each, distance)
                rates[distance] = float((counts.sum() - np.trace(counts)) / counts.sum())
            metrics[f"{prefix}error_rate"] = rates[self.protocol.classifier.distance]
            metrics |= {f"{prefix}error_rate_{name}": rate for name, rate in rates.items()}
        return Analysis(metrics, {}, {"tested": int(counts.sum())})

    def summary(self, analysis: Analysis) -> list[str]:
        data, chosen = self.protocol.data, self.protocol.classifier.distance
        percent = {name: 100 * value for name, value in analysis.metrics.items()}
        headings = {f"error_rate_{name}": f"wrong, {name} (%)" for name in _DISTANCES}
        return [
            *scoring.table(percent, headings, self.weights),
            f"{analysis.details['tested']:,} test sections of {len(data.systems)} systems, against"
            f" the means of {data.references} earlier ones each. error_rate is the {chosen} one.",
        ]

    def variables(self, store: Records) -> dict[str, Variable]:
        data = self.protocol.data
        letters = np.array(list(data.systems))
        signature = np.full((self.rounds, len(letters), self.columns), np.nan)
        variables = {
            "signature": Variable(("section", "system", "column"), signature, "1/V"),
            "section": Variable(("section",), np.arange(self.rounds)),
            "system": Variable(("system",), letters),
            "column": Variable(("column",), np.arange(self.columns)),
            "is_reference": Variable(("section",), np.arange(self.rounds) < data.references),
        }
        with suppress(NotMeasuredError):
            measured = self._measured(store)[0]
            signature[: len(measured)] = measured
            counts = self._confusion(measured, self.protocol.classifier.distance)
            variables["predicted"] = Variable(("predicted",), letters)
            variables["confusion"] = Variable(("system", "predicted"), counts)
        return variables | self.stored.variables(store)

    def plots(self, data: "xarray.Dataset") -> Iterator[Plot]:
        return plots.run_plots(data)

    def sweep_plots(self, data: "xarray.Dataset", axes: list[str]) -> Iterator[Plot]:
        return plots.against_nodes(data, axes, ("error_rate",))
