"""Entropies of a few rows of each class: along the fibre, or behind it through the detector."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hil.errors import NotMeasuredError
from hil.experiment import Analysis, Variable
from hil.experiments.elm import entropy, entropy_plots
from hil.experiments.elm.encoding import Floats
from hil.experiments.elm.entropy_plots import KINDS
from hil.experiments.elm.experiment import Elm
from hil.experiments.elm.protocol import ElmProtocol, Lines
from hil.experiments.elm.study import Distance, Study, first_of_each_class, line_powers, probe_stage
from hil.plotting import Plot
from hil.records import Records
from hil.roles import Taps
from hil.schema import Section
from hil.steps import Stage

if TYPE_CHECKING:
    import xarray


class EntropySampling(Section):
    per_class: Annotated[int, Field(ge=1, le=1000)] = 3
    lines: Annotated[Lines, Field(ge=3)] = 65  # ±0.5 THz at the paper's spacing
    length: Distance = 5e3
    taps: Annotated[int, Field(ge=2, le=1001)] = 51


class Entropies(EntropySampling):
    source: Literal["probe", "detector"] = "probe"


class EntropyProtocol(ElmProtocol):
    entropy: Entropies = Entropies()


# The field's entropies need all of its lines, however few the spectral one sums over.
FIELD_EXTENT = 64


class EntropyStudy(Study):
    protocol: EntropyProtocol
    protocol_type = EntropyProtocol
    section = "entropy"
    compared = "spectral_entropy"
    input_keys = Elm.input_keys
    swept_variables = tuple(f"mean_{kind}_entropy" for kind in KINDS)

    @cached_property
    def rows(self) -> NDArray[np.int64]:
        return first_of_each_class(self.inputs["labels"], self.protocol.entropy.per_class)

    @cached_property
    def plain(self) -> Elm:
        return self.elm({"readout.lines": self.protocol.entropy.lines})

    @property
    def distances(self) -> Floats:
        options = self.protocol.entropy
        if options.source == "detector":
            return np.array([self.bench.fiber.length])
        return np.linspace(0, options.length, options.taps)

    def stages(self, store: Records) -> Iterator[Stage]:
        options, elm = self.protocol.entropy, self.plain
        if options.source == "probe":
            taps = Taps(options.length, options.taps, FIELD_EXTENT)
            yield probe_stage("fields", elm, self.rows, taps)
            return
        steps, unencoded = elm.steps, np.ones(elm.masks.shape[1])
        yield steps.dark_stage(elm.launch, unencoded)
        least = 0.0
        with suppress(NotMeasuredError):
            least = steps.least_reference(store.readings("dark"))
        yield Stage(
            "rows",
            steps.setup(elm.launch, unencoded),
            len(self.rows),
            lambda index: steps.block(elm.masks[self.rows[index]]),
            reference=steps.block(unencoded),
            interval=self.protocol.measurement.reference_every,
            least_reference=least,
        )

    def variables(self, store: Records) -> dict[str, Variable]:
        labels, classes = self.inputs["labels"][self.rows], self.inputs["classes"]
        values = {kind: np.full((len(labels), len(self.distances)), np.nan) for kind in KINDS}
        with suppress(NotMeasuredError):
            measured = self._probed if self.protocol.entropy.source == "probe" else self._detected
            for kind, rows in measured(store).items():
                values[kind][: len(rows)] = rows
        variables = {
            "sample": Variable(("sample",), self.rows),
            "category": Variable(("category",), classes),
            "z": Variable(("z",), self.distances, "m"),
            "label": Variable(("sample",), classes[labels]),
        }
        for kind, rows in values.items():
            name, units = f"{kind}_entropy", KINDS[kind].units
            by_class = np.array([rows[labels == n].mean(axis=0) for n in range(len(classes))])
            variables[name] = Variable(("sample", "z"), rows, units)
            variables[f"class_{name}"] = Variable(("category", "z"), by_class, units)
            variables[f"mean_{name}"] = Variable(("z",), rows.mean(axis=0), units)
        return variables

    def analyze(self, store: Records) -> Analysis:
        variables = self.variables(store)
        last = {kind: float(variables[f"mean_{kind}_entropy"].values[-1]) for kind in KINDS}
        if np.isnan(last["spectral"]):
            raise NotMeasuredError("not every row is measured yet; resume the run")
        return Analysis({f"final_{k}_entropy": v for k, v in last.items() if np.isfinite(v)})

    def summary(self, analysis: Analysis) -> list[str]:
        return [
            f"Mean of {len(self.rows)} rows after {self.distances[-1] / 1e3:g} km:",
            *(
                f"  {shown.symbol:9}{value * shown.scale:.4g} {shown.shown_units}"
                for kind, shown in KINDS.items()
                if (value := analysis.metrics.get(f"final_{kind}_entropy")) is not None
            ),
        ]

    def plots(self, data: "xarray.Dataset") -> Iterator[Plot]:
        return entropy_plots.curves(data)

    def sweep_plots(self, data: "xarray.Dataset", axes: list[str]) -> Iterator[Plot]:
        return entropy_plots.maps(data, axes)

    def _probed(self, store: Records) -> dict[str, Floats]:
        spectra, comb = store.readings("fields").values, self.protocol.comb
        extent = self.protocol.entropy.lines // 2
        central = slice(FIELD_EXTENT - extent, FIELD_EXTENT + extent + 1)
        return {
            # A row at a time, since its samples in time take far more memory than its lines.
            "power": np.array([entropy.power_entropy(s, FIELD_EXTENT, comb) for s in spectra]),
            "phase": np.array([entropy.phase_entropy(s, FIELD_EXTENT, comb) for s in spectra]),
            "spectral": entropy.spectral_entropy(
                line_powers(spectra, FIELD_EXTENT)[..., central], comb
            ),
        }

    def _detected(self, store: Records) -> dict[str, Floats]:
        """Readings are referred to the fibre's input by the unencoded comb, of known power."""
        steps, comb = self.plain.steps, self.protocol.comb
        dark, readings = store.readings("dark").values.mean(axis=0), store.readings("rows")
        rows, unencoded = (
            steps.unmixed(steps.by_line(part.grouped(steps.triggers).values - dark))
            for part in (readings.blocks(), readings.references())
        )
        launched = self.plain.launch if "amplifier" in self.bench.instruments else comb.power
        throughput = unencoded.sum(axis=1).mean() / launched
        return {"spectral": entropy.spectral_entropy(rows / throughput, comb)[:, None]}
