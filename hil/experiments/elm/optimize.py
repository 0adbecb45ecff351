"""The paper's optimisation: scan β2, m and P0 in turn for the highest E_pow, then test accuracy."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hil.errors import NotMeasuredError
from hil.experiment import Analysis, Variable
from hil.experiments.elm import optimize_plots, scoring
from hil.experiments.elm.encoding import Floats
from hil.experiments.elm.entropy import Spectra, central, line_powers, power_entropy
from hil.experiments.elm.experiment import Elm
from hil.experiments.elm.protocol import ElmProtocol
from hil.experiments.elm.study import (
    Depth,
    Distance,
    Launch,
    Study,
    describe,
    first_of_each_class,
    probe_stage,
    require_probe,
)
from hil.light import PUMP_POWER
from hil.plotting import Plot
from hil.records import Records
from hil.roles import Taps
from hil.schema import Section, quantity
from hil.steps import Key, Stage

if TYPE_CHECKING:
    import xarray

Dispersion = Annotated[float, quantity("-23 ps^2/km", "-1e4 ps^2/km", "1e4 ps^2/km")]
Setting = dict[str, float]  # by the names in `SCANS`
SCANS = {"beta2": "s^2/m", "depth": "rad", "power": "W"}
TRIALS = ("start", "scanned")


class Scan(Section):
    beta2: Annotated[tuple[Dispersion, ...], Field(min_length=1)]
    depth: Annotated[tuple[Depth, ...], Field(min_length=1)]
    power: Annotated[tuple[Launch, ...], Field(min_length=1)]
    per_class: Annotated[int, Field(ge=1, le=1000)] = 3
    length: Distance = 5e3
    taps: Annotated[int, Field(ge=2, le=201)] = 21


class ScanProtocol(ElmProtocol):
    optimize: Scan


def _as_changes(setting: Setting) -> dict[str, str]:
    return {
        "bench.fiber.beta2": f"{setting['beta2'] * 1e27:.12g} ps^2/km",
        "comb.depth": f"{setting['depth']:.12g}",
        "comb.power": f"{setting['power']:.12g} W",
    }


class EntropyScan(Study):
    """β2 and m are each scanned from the protocol's own setting, and P0 at the best of both."""

    protocol: ScanProtocol
    protocol_type = ScanProtocol
    section = "optimize"
    origins: ClassVar[Mapping[Key, str]] = {
        **Study.origins,
        **dict.fromkeys([("laser", "power"), PUMP_POWER], "optimize.power"),
        ("modulator", "depth"): "optimize.depth",
    }
    input_keys = Elm.input_keys
    ranking = ("accuracy", 1)

    def stages(self, store: Records) -> Iterator[Stage]:
        require_probe(self.bench, "the experiment elm-search tunes one by its accuracy")
        known, lines = self.known, self.protocol.readout.lines
        rows = known[
            first_of_each_class(self.inputs["labels"][known], self.protocol.optimize.per_class)
        ]
        for name in SCANS:
            for index, setting in enumerate(self._candidates(store, name)):
                comb = self.protocol.comb.model_copy(update={"power": setting["power"]})
                yield self._stage(
                    f"{name} {index}", setting, rows, partial(power_entropy, comb=comb)
                )
        for trial in TRIALS:
            yield self._stage(
                trial,
                self._trial(store, trial),
                known,
                lambda spectra: central(line_powers(spectra), lines),
            )

    def variables(self, store: Records) -> dict[str, Variable]:
        options = self.protocol.optimize
        variables = {
            "z": Variable(("z",), np.linspace(0, options.length, options.taps), "m"),
            "trial": Variable(("trial",), np.array(TRIALS)),
        }
        for name, units in SCANS.items():
            values = np.array(getattr(options, name))
            entropy = np.full((len(values), options.taps), np.nan)
            with suppress(NotMeasuredError):
                entropy = self._entropies(store, name)
            variables[name] = Variable((name,), values, units)
            variables[f"{name}_scan"] = Variable((name, "z"), entropy, "J")
        accuracy = self.inputs.get("trial_accuracy", np.full((len(TRIALS), options.taps), np.nan))
        return variables | {"trial_accuracy": Variable(("trial", "z"), accuracy, "1")}

    def analyze(self, store: Records) -> Analysis:
        options, scanned = self.protocol.optimize, self._trial(store, "scanned")
        accuracy = np.array([self._accuracies(store, trial) for trial in TRIALS])
        start_best, scanned_best = accuracy.max(axis=1).tolist()
        kept = int(scanned_best >= start_best)
        length = options.length * int(accuracy[kept].argmax()) / (options.taps - 1)
        chosen = _as_changes(self._trial(store, TRIALS[kept]))
        chosen["bench.fiber.length"] = f"{length / 1e3:.12g} km"
        best = self.plain_job(chosen, self.inputs)
        metrics = best.experiment.analyze(best.simulate()).metrics
        metrics |= {f"scanned_{name}": value for name, value in scanned.items()}
        metrics |= {"start_accuracy": start_best, "scanned_accuracy": scanned_best}
        return Analysis(
            metrics | {"confirmed": kept}, {"trial_accuracy": accuracy}, {"chosen": chosen}
        )

    def summary(self, analysis: Analysis) -> list[str]:
        metrics = analysis.metrics
        scanned = {name: metrics[f"scanned_{name}"] for name in SCANS}
        return [
            f"Highest E_pow: {describe(_as_changes(scanned))}",
            f"Accuracy at the best length: {metrics['scanned_accuracy']:.4f} there, and"
            f" {metrics['start_accuracy']:.4f} at the starting setting, so the scan is "
            + ("confirmed." if metrics["confirmed"] else "not confirmed and the start is kept."),
            f"Chosen: {describe(analysis.details['chosen'])}",
            *scoring.table(metrics),
            self.tuning_note(),
        ]

    def plots(self, data: "xarray.Dataset") -> Iterator[Plot]:
        return optimize_plots.scan_plots(data)

    def _stage(
        self,
        name: str,
        setting: Setting,
        rows: NDArray[np.int64],
        keep: Callable[[Spectra], Floats],
    ) -> Stage:
        options = self.protocol.optimize
        taps = Taps(options.length, options.taps, beta2=setting["beta2"])
        return probe_stage(name, self.elm(_as_changes(setting)), rows, taps, keep)

    def _trial(self, store: Records, trial: str) -> Setting:
        if trial == "scanned":
            return self._best(store, "power")
        comb = self.protocol.comb
        return {"beta2": self.bench.fiber.beta2, "depth": comb.depth, "power": comb.power}

    def _candidates(self, store: Records, name: str) -> list[Setting]:
        base = self._trial(store, "start")
        if name == "power":
            base |= {other: self._best(store, other)[other] for other in ("beta2", "depth")}
        return [base | {name: value} for value in getattr(self.protocol.optimize, name)]

    def _best(self, store: Records, name: str) -> Setting:
        """By the mean along the fibre: at z = 0, where E_pow is highest, β2 has done nothing."""
        best = int(self._entropies(store, name).mean(axis=1).argmax())
        return self._candidates(store, name)[best]

    def _entropies(self, store: Records, name: str) -> Floats:
        """(candidate, z) means over the samples."""
        count = len(getattr(self.protocol.optimize, name))
        return np.array([store.readings(f"{name} {n}").values.mean(axis=0) for n in range(count)])

    def _accuracies(self, store: Records, trial: str) -> list[float]:
        readout, seed = self.protocol.readout, self.protocol.seed
        power, labels = store.readings(trial).values, self.inputs["labels"][self.known]
        if len(power) < len(labels):
            raise NotMeasuredError("not every row is measured yet; resume the run")
        features = (scoring.readout_features(readout, at_tap) for at_tap in power.swapaxes(0, 1))
        return [float(scoring.score(readout, seed, x, labels).accuracy.mean()) for x in features]
