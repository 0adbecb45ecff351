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
from hil.experiments.elm.rows import measuring_order
from hil.experiments.elm.study import Study, first_of_each_class, probe_stage, require_probe
from hil.plotting import Plot
from hil.records import Records
from hil.roles import Taps
from hil.schema import Section
from hil.steps import Stage

if TYPE_CHECKING:
    import xarray


_LEAST_SHARE_READ = 0.999


class Entropies(Section):
    source: Literal["probe", "detector"] = "probe"
    per_class: Annotated[int, Field(ge=1, le=1000)] = 3
    lines: Lines = 65  # ±0.5 THz at the paper's spacing
    taps: Annotated[int, Field(ge=2, le=1001)] = 51


class EntropyProtocol(ElmProtocol):
    entropy: Entropies = Entropies()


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
    def detecting(self) -> Elm:
        """The plain ELM on these rows alone, with the unencoded comb as its reference."""
        elm = self.elm({"readout.lines": self.protocol.entropy.lines})
        elm.masks, elm.typical = elm.masks[self.rows], np.ones_like(elm.typical)
        elm.order = measuring_order(self.protocol, len(self.rows))
        return elm

    @property
    def distances(self) -> Floats:
        options, length = self.protocol.entropy, self.bench.fiber.length
        if options.source == "detector" or not length:
            return np.array([length])
        return np.linspace(0, length, options.taps)

    def stages(self, store: Records) -> Iterator[Stage]:
        options, comb = self.protocol.entropy, self.protocol.comb
        if options.source == "probe":
            require_probe(self.bench, "set entropy.source to detector for the spectral entropy")
            taps = Taps(self.bench.fiber.length, len(self.distances))
            yield probe_stage("entropies", self.elm(), self.rows, taps, self._of_spectra)
            return
        if entropy.unencoded_power(comb, options.lines).sum() < _LEAST_SHARE_READ * comb.power:
            message = "read more: their sum for the unencoded comb stands for the launched power"
            raise self.job.protocol_file.error("entropy.lines", message)
        yield from self.detecting.stages(store)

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

    def _of_spectra(self, spectra: entropy.Spectra) -> Floats:
        """(row, kind, tap), in the order of `KINDS`."""
        comb = self.protocol.comb
        lines = entropy.central(entropy.line_powers(spectra), self.protocol.entropy.lines)
        kinds = (
            entropy.power_entropy(spectra, comb),
            entropy.phase_entropy(spectra, comb),
            entropy.spectral_entropy(lines, comb),
        )
        return np.stack(kinds, axis=1)

    def _probed(self, store: Records) -> dict[str, Floats]:
        return dict(zip(KINDS, store.readings("entropies").values.swapaxes(0, 1), strict=True))

    def _detected(self, store: Records) -> dict[str, Floats]:
        """Readings are referred to the fibre's input by the unencoded comb, of known power."""
        elm, comb = self.detecting, self.protocol.comb
        measured = elm.measured(store, "rows", elm.steps)
        if not len(measured.reference):
            return {}
        launched = elm.launch if "amplifier" in self.bench.instruments else comb.power
        throughput = elm.steps.unmixed(measured.reference)[0].sum() / launched
        return {"spectral": entropy.spectral_entropy(measured.power / throughput, comb)[:, None]}
