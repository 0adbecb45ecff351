"""Rows with a class or a number to learn: the built-in public sets, or a user's table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hil.errors import HilError, InputError
from hil.tables import Table, TextColumnError, read_table

MAX_CLASSES = 100
_MIN_COUNTER_ROWS = 8  # fewer consecutive integers may be chance
_MIN_SORTED_ROWS = 20
_ID_NAME = re.compile(r"(?i:(.*[\s_.-])?id)|.*[a-z](ID|Id)")
CLOCK_NAME = re.compile(r"time|date|epoch", re.IGNORECASE)
_COUNTER_NAME = re.compile(r"(.*[\s_.-])?(index|nr|no|number)\.?|#|unnamed: 0", re.IGNORECASE)
_MEASURED = re.compile(r"\s*[$€£<>~]?[-+−]?\d[\d.,' ]*[^\d]*")

Task = Literal["classification", "regression"]

_IRIS_FEATURES = tuple(
    f"{part} {size} (cm)" for part in ("sepal", "petal") for size in ("length", "width")
)
_CANCER_FEATURES = tuple(
    statistic.format(quantity)
    for statistic in ("mean {}", "{} error", "worst {}")
    for quantity in (
        *("radius", "texture", "perimeter", "area", "smoothness", "compactness", "concavity"),
        *("concave points", "symmetry", "fractal dimension"),
    )
)
_WINE_FEATURES = (
    *("alcohol", "malic_acid", "ash", "alcalinity_of_ash", "magnesium", "total_phenols"),
    *("flavanoids", "nonflavanoid_phenols", "proanthocyanins", "color_intensity", "hue"),
    *("od280/od315_of_diluted_wines", "proline"),
)
_DIGITS_FEATURES = tuple(f"pixel_{row}_{column}" for row in range(8) for column in range(8))

# scikit-learn's file, the lines above its data, feature names and class names.
_BUNDLED = {
    "iris": ("iris.csv", 1, _IRIS_FEATURES, ("setosa", "versicolor", "virginica")),
    "breast-cancer": ("breast_cancer.csv", 1, _CANCER_FEATURES, ("malignant", "benign")),
    "wine": ("wine_data.csv", 1, _WINE_FEATURES, ("class_0", "class_1", "class_2")),
    "digits": ("digits.csv.gz", 0, _DIGITS_FEATURES, tuple("0123456789")),
}
BUILT_IN = tuple(_BUNDLED)


@dataclass(frozen=True, eq=False)
class Dataset:
    features: NDArray[np.float64]  # (rows, features), all finite
    labels: NDArray[Any]  # positions in `classes`, or with no classes the numbers to learn
    classes: tuple[str, ...]
    feature_names: tuple[str, ...]
    identifiers: tuple[str, ...] = ()  # columns that were left out unasked


def load_dataset(
    source: str,
    *,
    target: str | None = None,
    ignore: Sequence[str] = (),
    features: Sequence[str] = (),
    task: Task | None = None,
) -> Dataset:
    """Load a set named in `BUILT_IN`, or a file whose column `target` is to be learnt.

    Unless `features` lists them, they are all the other columns but those that name the rows.
    """
    if source in BUILT_IN:
        if target is not None or ignore or features or task == "regression":
            raise InputError(f"{source} is built in; remove data.target, ignore, features and task")
        return _load_built_in(source)
    try:
        table = read_table(source)
    except InputError as error:
        if Path(source).suffix:
            raise
        raise InputError(f"{error} (the built-in data sets are {', '.join(BUILT_IN)})") from error
    if target is None:
        raise InputError(
            f"{source}: set data.target to the column to learn, one of {table.listing()}"
        )
    target_column = table.find(target)
    ignored, chosen = {table.find(name) for name in ignore}, list(map(table.find, features))
    if target_column in (*ignored, *chosen):
        key = "ignore" if target_column in ignored else "features"
        raise InputError(f"{source}: {target!r} is the target; remove it from data.{key}")
    others = [i for i in range(len(table.names)) if i != target_column and i not in ignored]
    labels, classes = _read_target(table, target_column, task)
    identifiers = [] if chosen else [i for i in others if _names_rows(table, i)]
    columns = [i for i in chosen or others if i not in identifiers and i not in ignored]
    if not columns:
        raise InputError(
            f"{source} has no feature columns beside the target, identifiers and data.ignore;"
            " list them in data.features"
        )
    values = _read_features(table, columns)
    names = (tuple(table.names[i] for i in group) for group in (columns, identifiers))
    return Dataset(values, labels, classes, *names)


def _names_rows(table: Table, column: int) -> bool:
    """An identifier or a clock would give the target of a sorted file away."""
    name = table.names[column]
    if len(table) < _MIN_COUNTER_ROWS:
        return False
    labelled, counter = (bool(each.fullmatch(name)) for each in (_ID_NAME, _COUNTER_NAME))
    try:
        values = table.numbers([column])[:, 0]
    except TextColumnError:
        cells = table.cells(column)
        # Numbers with a unit or a thousands separator are a feature to mend, not names.
        distinct = len(set(cells)) == len(cells) and not _MEASURED.fullmatch(cells[0])
        return labelled or counter or distinct
    except InputError:
        return False
    whole = not (values % 1).any()
    rises = len(values) >= _MIN_SORTED_ROWS and (np.diff(values) > 0).all()
    if rises and (whole or CLOCK_NAME.search(name)):
        return True
    named = labelled or (counter and len(np.unique(values)) >= 0.9 * len(values))
    return _counts_rows(values) or (named and whole)


def class_name(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")


def _load_built_in(name: str) -> Dataset:
    file, skipped, feature_names, classes = _BUNDLED[name]
    # Importing scikit-learn would take longer than a whole simulated run.
    package = find_spec("sklearn")
    path = (
        Path(package.origin).parent / "datasets/data" / file if package and package.origin else None
    )
    if path is None or not path.is_file():
        raise HilError(f"the {name} data comes with scikit-learn; run: pip install scikit-learn")
    values = np.loadtxt(path, delimiter=",", skiprows=skipped)
    return Dataset(values[:, :-1].copy(), values[:, -1].astype(np.int64), classes, feature_names)


def _read_features(table: Table, columns: list[int]) -> NDArray[np.float64]:
    try:
        features = table.numbers(columns)
    except TextColumnError as error:
        raise InputError(
            f"{error}; features must be numbers, so convert the column or add {error.column!r} "
            "to data.ignore"
        ) from error
    for column in columns:
        table.find(table.names[column])  # refuses a name that two columns share
    return features


def _counts_rows(values: NDArray[np.float64]) -> bool:
    """Distinct, mostly consecutive integers: a counter, even after a shuffle or deleted rows."""
    if len(values) < _MIN_COUNTER_ROWS or (values != values.round()).any():
        return False
    steps = np.diff(np.sort(values))
    return bool(steps.all() and np.mean(steps == 1) >= 0.75)


def _read_target(
    table: Table, column: int, task: Task | None
) -> tuple[NDArray[Any], tuple[str, ...]]:
    """Number the classes in numeric or alphabetical order, so that row order does not matter."""
    cells = table.text(column)
    where = f"{table.path}: the target {table.names[column]!r}"
    most = min(MAX_CLASSES, len(cells) / 2)
    try:
        values = table.numbers([column])[:, 0]
    except InputError as error:
        # Among many different numbers, a word is a slip rather than a class.
        if task == "regression" or (
            not isinstance(error, TextColumnError) and len(set(cells)) > most
        ):
            raise
        classes = sorted(dict.fromkeys(cells), key=str.casefold)
        positions = {name: position for position, name in enumerate(classes)}
        labels = np.array([positions[cell] for cell in cells], dtype=np.int64)
        hint = ""
    else:
        distinct, labels = np.unique(values, return_inverse=True)
        continuous = len(distinct) > (min(10, most) if (distinct % 1).any() else most)
        if len(distinct) > 1 and (
            task == "regression" or (task is None and continuous and not _counts_rows(values))
        ):
            return values, ()
        classes = list(map(class_name, distinct.tolist()))
        hint = ", or set data.task to regression"

    fix = "set data.target to another column"
    if len(classes) == 1:
        raise InputError(f"{where} has only one class, {classes[0]!r}; {fix}")
    counts = np.bincount(labels)
    if len(classes) > most:
        raise InputError(
            f"{where} has {len(classes)} different values in {len(cells)} rows, so it looks "
            f"like an identifier; {fix} (of at most {MAX_CLASSES} classes){hint}"
        )
    for later, (first, second) in enumerate(pairwise(classes), 1):
        if first.casefold() == second.casefold():
            raise table.error(
                int(np.argmax(labels == later)),
                column,
                f"differs from the class {first!r} only in letter case; spell them alike, or "
                "rename one if they are two classes",
            )
    if counts.min() == 1:  # often a slip of the keyboard, or a row of totals
        raise table.error(
            int(np.argmax(labels == counts.argmin())),
            column,
            "is the only row of its class, which cannot be both learnt and tested; correct or "
            f"delete the row{hint}",
        )
    return labels, tuple(classes)
