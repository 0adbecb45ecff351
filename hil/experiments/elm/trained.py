"""A trained readout as a run stores it: from readings in watts to classes or numbers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError
from hil.experiment import Arrays
from hil.experiments.elm import fitting
from hil.experiments.elm.encoding import Floats, db_floor, line_features
from hil.experiments.elm.protocol import Readout
from hil.experiments.elm.readout import Indices

FORMAT_VERSION = 1


class Examples(NamedTuple):
    labels: NDArray[Any]  # of all rows
    classes: int  # none for a number
    train: Indices
    test: Indices  # none where the score comes from random splits of `train`

    def targets(self) -> Floats:
        """(training row, output): one-hot, or the number itself."""
        known = self.labels[self.train]
        return np.asarray(np.eye(self.classes)[known] if self.classes else known[:, None])

    def fit(self, readout: Readout, features: Floats) -> fitting.Linear:
        if readout.model == "logistic" and not self.classes:
            raise InputError("the target is a number, so readout.model must be linear or ridge")
        return fitting.fit(
            features[self.train], self.targets(), readout.model, readout.alpha, readout.standardize
        )


def decide(outputs: Floats) -> NDArray[Any]:
    """The class with the largest output, or the only output."""
    return np.asarray(outputs.argmax(axis=1) if outputs.shape[1] > 1 else outputs[:, 0])


class Trained(NamedTuple):
    feature: Any  # what `line_features` makes of a reading
    floor: float
    model: fitting.Linear
    reference: Floats  # the readings of the reference that the gain is relative to
    transmissions: Floats  # (reading, line) on the selector; empty if it passes a line at a time

    @classmethod
    def fit(
        cls, readout: Readout, examples: Examples, power: Floats, reference: Floats
    ) -> "Trained":
        floor = db_floor(power[examples.train])
        model = examples.fit(readout, line_features(power, readout.feature, floor))
        return cls(readout.feature, floor, model, reference, np.empty(0))

    def features(self, power: Floats) -> Floats:
        return line_features(power, self.feature, self.floor)

    def outputs(self, power: Floats) -> Floats:
        return self.model.outputs(self.features(power))

    def arrays(self) -> Arrays:
        values = self._asdict() | self.model._asdict() | {"format": FORMAT_VERSION}
        return {f"readout.{k}": np.asarray(value) for k, value in values.items() if k != "model"}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Trained":
        def stored(name: str) -> NDArray[Any]:
            return arrays[f"readout.{name}"]

        if stored("format") > FORMAT_VERSION:
            raise InputError("this readout was stored by a later photonic-hil; upgrade")
        model = fitting.Linear(*map(stored, fitting.Linear._fields))
        feature, floor = stored("feature").item(), stored("floor").item()
        return cls(feature, floor, model, stored("reference"), stored("transmissions"))
