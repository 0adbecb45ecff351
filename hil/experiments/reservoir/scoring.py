"""A task's scores, beside the two controls that give them meaning."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hil.experiment import Metrics
from hil.experiments.reservoir.banks import lagged
from hil.experiments.reservoir.readout import Floats, Readout, Rows, factorise
from hil.streams import columns

# What each prefix of a metric's name stands for.
FEATURES = {"": "this bank", "no_filters_": "no filters", "delay_line_": "linear delay line"}
_PASS_ROWS = 8_192
_ROWS_PER_COLUMN = 8  # in a pass at least, so that its factor is far smaller than its rows

Features = Callable[[range], Floats]


class Task(NamedTuple):
    """To fit `series` or, given `delays`, each of its values from 1 to so many steps ago."""

    name: str
    train: range
    test: range
    series: Floats
    delays: int = 0

    def targets(self, rows: range) -> Floats:
        if self.delays:
            return lagged(self.series, rows, self.delays + 1)[:, 1:]
        return self.series[rows.start : rows.stop, None]

    def passes(self, features: int) -> list[range]:
        """The training rows and then the test rows, in stretches of a size to hold in memory."""
        size = max(_PASS_ROWS, _ROWS_PER_COLUMN * (features + self.delays))
        return [*_even_parts(self.train, size), *_even_parts(self.test, size)]

    def merged(self, factors: Sequence[Floats] | Floats, features: int) -> tuple[Rows, Rows]:
        """The training and the test rows, from a factor for each of the `passes`."""
        split = sum(rows.start in self.train for rows in self.passes(features))
        return Rows.merge(factors[:split], features), Rows.merge(factors[split:], features)

    def factorised(self, features: Features, count: int) -> tuple[Rows, Rows]:
        passes = self.passes(count)
        return self.merged([factorise(features(r), self.targets(r)) for r in passes], count)


def _even_parts(rows: range, size: int) -> Iterator[range]:
    count = -(-len(rows) // size)
    return (rows[len(rows) * n // count : len(rows) * (n + 1) // count] for n in range(count))


class Score(NamedTuple):
    metrics: Metrics
    readout: Readout
    recall: Floats  # of each target


def score(task: Task, train: Rows, test: Rows, ridge: float | None) -> Score:
    readout = train.fit(ridge)
    recall = test.recall(readout)
    if task.delays:
        metrics = {"capacity": float(recall.sum())}
    else:
        metrics = {"test_error": test.error(readout), "train_error": train.error(readout)}
        metrics["test_nmse"] = test.nmse(readout)
    return Score(metrics | {"rank": train.rank()}, readout, recall)


def table(metrics: Metrics, headings: Mapping[str, str], weights: Sequence[int]) -> list[str]:
    """A row for the bank and each control, and a column for each of these metrics that is there."""
    names = [name for name in headings if name in metrics]
    rows = [("", "weights", *(headings[name] for name in names))]
    for (prefix, title), count in zip(FEATURES.items(), weights, strict=True):
        rows.append((title, str(count), *(f"{metrics[prefix + name]:.4g}" for name in names)))
    return columns(rows)
