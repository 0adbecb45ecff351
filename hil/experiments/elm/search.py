"""A nested search over the bench's settings and the readout, scored on rows that it never saw."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from hil.errors import InputError, NotMeasuredError
from hil.experiment import Analysis, Arrays, Metrics, Variable
from hil.experiments.elm import optimize_plots, scoring
from hil.experiments.elm.encoding import Floats, Preprocessing
from hil.experiments.elm.entropy import central
from hil.experiments.elm.experiment import Elm
from hil.experiments.elm.protocol import ElmProtocol, Lines, Readout
from hil.experiments.elm.readout import Indices, Scores, Split, evaluate
from hil.experiments.elm.rows import measuring_order
from hil.experiments.elm.study import Depth, Distance, Launch, Study, describe
from hil.planning import plan
from hil.plotting import Plot
from hil.records import Prefixed, Records
from hil.schema import Section
from hil.steps import Stage

if TYPE_CHECKING:
    import xarray

MOST_SETTINGS = 1000
_CONTROLS = ("", "linear_twin_", "no_optics_")


class Search(Section):
    """An empty list keeps the protocol's own value."""

    length: tuple[Distance, ...] = ()
    power: tuple[Launch, ...] = ()
    depth: tuple[Depth, ...] = ()
    components: tuple[Annotated[int, Field(ge=1)], ...] = ()
    lines: tuple[Lines, ...] = ()
    feature: tuple[Literal["amplitude", "power", "db"], ...] = ()
    model: tuple[Literal["linear", "ridge", "logistic"], ...] = ()
    folds: Annotated[int, Field(ge=2, le=20)] = 3
    repeats: Annotated[int, Field(ge=1, le=100)] = 1
    inner_splits: Annotated[int, Field(ge=1, le=1000)] = 10


class SearchProtocol(ElmProtocol):
    search: Search


class Choice(NamedTuple):
    setting: int
    readout: dict[str, Any]
    inner: Floats  # each setting's best accuracy within the training rows


def _grid(values: dict[str, Any]) -> list[dict[str, Any]]:
    given = {key: options for key, options in values.items() if options}
    return [dict(zip(given, point, strict=True)) for point in product(*given.values())]


class NestedSearch(Study):
    """Each outer fold fits the PCA and the scaling, and so measures every setting, anew.

    A last fold trains on all rows. It gives the protocol, and no score.
    """

    protocol: SearchProtocol
    protocol_type = SearchProtocol
    section = "search"
    ranking = ("accuracy", 1)

    def read_inputs(self) -> Arrays:
        inputs, file = super().read_inputs(), self.job.protocol_file
        if len(self.settings) > MOST_SETTINGS:
            message = f"{len(self.settings)} settings are too many; use at most {MOST_SETTINGS}"
            raise file.error("search", message)
        if np.count_nonzero(~inputs["held_out"]) < 2 * self.protocol.search.folds:
            raise file.error("search.folds", "the data has under two rows for each fold")
        problems = [
            plan(self.plain_job(self._read(s, inputs), None)).problems for s in self.settings
        ]
        if all(problems):
            message = f"no setting is within the bench's limits. The first: {problems[0][0]}"
            raise file.error("search", message)
        return inputs | {"allowed": np.flatnonzero([not found for found in problems])}

    @cached_property
    def settings(self) -> list[dict[str, str]]:
        """Those that need light. The length changes least often, as it may be a spool to swap."""
        search = self.protocol.search
        return _grid(
            {
                "bench.fiber.length": [f"{length / 1e3:.12g} km" for length in search.length],
                "comb.power": [f"{power:.12g} W" for power in search.power],
                "comb.depth": [f"{depth:.12g}" for depth in search.depth],
                "encoding.components": [str(count) for count in search.components],
            }
        )

    @cached_property
    def labels(self) -> Indices:
        return np.asarray(self.inputs["labels"][self.known])

    @cached_property
    def folds(self) -> list[Split]:
        search, rows = self.protocol.search, np.arange(len(self.labels))
        generator = np.random.default_rng([self.protocol.seed, 2])
        tests = [
            test
            for _ in range(search.repeats)
            for test in np.array_split(generator.permutation(rows), search.folds)
        ]
        return [(np.setdiff1d(rows, test), test) for test in [*tests, rows[:0]]]

    def stages(self, store: Records) -> Iterator[Stage]:
        for setting, fold in product(self.inputs["allowed"].tolist(), range(len(self.folds))):
            elm, records = self._measurement(store, setting, fold)
            length = elm.bench.fiber.length
            spool = {} if length == self.bench.fiber.length else {("spool", "length"): length}
            for stage in elm.stages(records):
                yield replace(
                    stage, name=records.prefix + stage.name, setup={**stage.setup, **spool}
                )

    def variables(self, store: Records) -> dict[str, Variable]:
        names = [describe(self.settings[index]) for index in self.inputs["allowed"]]
        outer = len(self.folds) - 1
        inner = self.inputs.get("inner_accuracy", np.full((outer, len(names)), np.nan))
        variables = {
            "fold": Variable(("fold",), np.arange(outer)),
            "setting": Variable(("setting",), np.array(names)),
            "inner_accuracy": Variable(("fold", "setting"), inner, "1"),
        }
        for name in (f"fold_{prefix}accuracy" for prefix in _CONTROLS):
            variables[name] = Variable(
                ("fold",), self.inputs.get(name, np.full(outer, np.nan)), "1"
            )
        return variables

    def analyze(self, store: Records) -> Analysis:
        *choices, final = (self.choose(store, fold) for fold in range(len(self.folds)))
        scores = [self._test(store, fold, choice) for fold, choice in enumerate(choices)]
        metrics: Metrics = {"rows": len(self.labels)}
        arrays = {"inner_accuracy": np.array([choice.inner for choice in choices])}
        for (index, prefix), name in product(enumerate(_CONTROLS), ("accuracy", "f1")):
            values = np.concatenate([getattr(fold[index], name) for fold in scores])
            arrays[f"fold_{prefix}{name}"] = values
            metrics[prefix + name] = float(values.mean())
            metrics[f"{prefix}{name}_std"] = float(values.std())
        *by_fold, chosen = (
            self._read(self.settings[choice.setting], self.inputs)
            | {f"readout.{key}": str(value) for key, value in choice.readout.items()}
            for choice in (*choices, final)
        )
        return Analysis(metrics, arrays, {"chosen": chosen, "chosen_by_fold": by_fold})

    def summary(self, analysis: Analysis) -> list[str]:
        return [
            *scoring.table(analysis.metrics),
            f"Mean ± deviation over {len(self.folds) - 1} outer folds. PCA, scaling, the choice and"
            " the readout used each fold's training rows alone.",
            f"{len(self.inputs['allowed'])} of {len(self.settings)} settings are within the"
            " bench's limits.",
            f"Chosen with no fold set aside: {describe(analysis.details['chosen'])}",
            self.tuning_note(),
        ]

    def plots(self, data: "xarray.Dataset") -> Iterator[Plot]:
        return optimize_plots.search_plots(data)

    def choose(self, store: Records, fold: int) -> Choice:
        """The best setting and readout by random splits of a fold's training rows."""
        search, train = self.protocol.search, self.folds[fold][0]
        readouts = _grid({key: getattr(search, key) for key in ("lines", "feature", "model")})
        allowed, labels = self.inputs["allowed"].tolist(), self.labels[train]
        accuracy = np.empty((len(allowed), len(readouts)))
        for row, setting in enumerate(allowed):
            power = _measured(*self._measurement(store, setting, fold))[train]
            for column, changes in enumerate(readouts):
                readout = self._readout(changes | {"splits": search.inner_splits})
                features = _features(readout, power, np.arange(len(train)))
                scores = scoring.score(readout, self.protocol.seed, features, labels)
                accuracy[row, column] = scores.accuracy.mean()
        row, column = divmod(int(accuracy.argmax()), len(readouts))
        return Choice(allowed[row], readouts[column], accuracy.max(axis=1))

    def _test(self, store: Records, fold: int, choice: Choice) -> list[Scores]:
        """The choice and its two controls, on the fold's test rows."""
        elm, records = self._measurement(store, choice.setting, fold)
        readout, split = self._readout(choice.readout), self.folds[fold]
        powers = (_measured(elm, records), elm.linear_twin())
        features = [*(_features(readout, p, split[0]) for p in powers), elm.inputs["encoded"]]
        model = readout.model_dump(include={"model", "alpha", "standardize"})
        return [evaluate(values, self.labels, [split], **model) for values in features]

    def _readout(self, changes: dict[str, Any]) -> Readout:
        return self.protocol.readout.model_copy(update=changes)

    def _read(self, setting: dict[str, str], inputs: Arrays) -> dict[str, str]:
        """The setting with the most lines read; a readout of fewer uses the central ones."""
        lines = max(self.protocol.search.lines, default=self.protocol.readout.lines)
        # Left to their default, the components would follow the lines.
        components = str(self.protocol.components(inputs["features"].shape[1]) or "none")
        return setting | {
            "encoding.components": setting.get("encoding.components", components),
            "readout.lines": str(lines),
        }

    def _measurement(self, store: Records, setting: int, fold: int) -> tuple[Elm, Prefixed]:
        features, (train, test) = self.inputs["features"][self.known], self.folds[fold]
        changes = self._read(self.settings[setting], self.inputs)
        components = self.plain_job(changes, self.inputs).protocol.components(features.shape[1])
        try:
            preprocessing = Preprocessing.fit(
                features[train], components=components, scaling=self.protocol.scaling
            )
        except InputError as error:
            raise self.job.protocol_file.error("search.components", str(error)) from None
        inputs = {
            "encoded": preprocessing.transform(features),
            "held_out": np.isin(np.arange(len(features)), test),
            "order": measuring_order(self.protocol, len(features)),
        }
        return self.elm(changes, inputs), Prefixed(store, f"setting {setting}, fold {fold}: ")


def _measured(elm: Elm, records: Records) -> Floats:
    power = elm.signal(records)
    if np.isnan(power).any():
        raise NotMeasuredError("not every setting is measured yet; resume the run")
    return power


def _features(readout: Readout, power: Floats, train: Indices) -> Floats:
    return scoring.readout_features(readout, central(power, readout.lines), train)
