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
from hil.experiments.elm.encoding import Floats, Preprocessing, line_features
from hil.experiments.elm.experiment import Elm
from hil.experiments.elm.protocol import ElmProtocol, Lines, Readout
from hil.experiments.elm.readout import Indices, Scores, Split, evaluate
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
        if len(inputs["labels"]) < 2 * self.protocol.search.folds:
            raise file.error("search.folds", "the data has under two rows for each fold")
        problems = [plan(self.plain_job(self._read(s), None)).problems for s in self.settings]
        if all(problems):
            message = f"no setting is within the bench's limits. The first: {problems[0][0]}"
            raise file.error("search", message)
        return inputs | {"allowed": np.flatnonzero([not found for found in problems])}

    @cached_property
    def settings(self) -> list[dict[str, Any]]:
        """Those that need light. The length changes least often, as it may be a spool to swap."""
        search = self.protocol.search
        return _grid(
            {
                "bench.fiber.length": [f"{length / 1e3:.12g} km" for length in search.length],
                "comb.power": [f"{power:.12g} W" for power in search.power],
                "comb.depth": search.depth,
                "encoding.components": search.components,
            }
        )

    @cached_property
    def folds(self) -> list[Split]:
        search, rows = self.protocol.search, np.arange(len(self.inputs["labels"]))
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
        metrics: Metrics = {"rows": len(self.inputs["labels"])}
        arrays = {"inner_accuracy": np.array([choice.inner for choice in choices])}
        for (index, prefix), name in product(enumerate(_CONTROLS), ("accuracy", "f1")):
            values = np.concatenate([getattr(fold[index], name) for fold in scores])
            arrays[f"fold_{prefix}{name}"] = values
            metrics[prefix + name] = float(values.mean())
            metrics[f"{prefix}{name}_std"] = float(values.std())
        *by_fold, chosen = (
            self.settings[choice.setting] | {f"readout.{k}": v for k, v in choice.readout.items()}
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
            f"Chosen on all rows: {describe(analysis.details['chosen'])}",
        ]

    def plots(self, data: "xarray.Dataset") -> Iterator[Plot]:
        return optimize_plots.search_plots(data)

    def choose(self, store: Records, fold: int) -> Choice:
        """The best setting and readout by random splits of a fold's training rows."""
        search, train = self.protocol.search, self.folds[fold][0]
        readouts = _grid({key: getattr(search, key) for key in ("lines", "feature", "model")})
        allowed, labels = self.inputs["allowed"].tolist(), self.inputs["labels"][train]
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
        return [evaluate(values, self.inputs["labels"], [split], **model) for values in features]

    def _readout(self, changes: dict[str, Any]) -> Readout:
        return self.protocol.readout.model_copy(update=changes)

    def _read(self, setting: dict[str, Any]) -> dict[str, Any]:
        """The setting with the most lines read; a readout of fewer uses the central ones."""
        lines = max(self.protocol.search.lines, default=self.protocol.readout.lines)
        return setting | {"readout.lines": lines}

    def _measurement(self, store: Records, setting: int, fold: int) -> tuple[Elm, Prefixed]:
        encoding, features = self.protocol.encoding, self.inputs["features"]
        changes = self._read(self.settings[setting])
        try:
            preprocessing = Preprocessing.fit(
                features[self.folds[fold][0]],
                components=changes.get("encoding.components", encoding.components),
                scaling=encoding.scaling,
            )
        except InputError as error:
            raise self.job.protocol_file.error("search.components", str(error)) from None
        elm = self.elm(changes, self.inputs | {"encoded": preprocessing.transform(features)})
        return elm, Prefixed(store, f"setting {setting}, fold {fold}: ")


def _measured(elm: Elm, records: Records) -> Floats:
    power = elm.signal(records)
    if np.isnan(power).any():
        raise NotMeasuredError("not every setting is measured yet; resume the run")
    return power


def _features(readout: Readout, power: Floats, train: Indices) -> Floats:
    unread = (power.shape[1] - readout.lines) // 2
    central = power[:, unread : unread + readout.lines]
    return line_features(central, readout.feature, scoring.DB_FLOOR * float(central[train].max()))
