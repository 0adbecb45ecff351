"""A readout in light: the selector holds the weights, and the photodiode does the sum."""

from collections.abc import Iterator

import numpy as np

from hil.experiment import Analysis, Variable
from hil.experiments.elm import fitting, scoring
from hil.experiments.elm.encoding import Floats
from hil.experiments.elm.experiment import Elm
from hil.experiments.elm.protocol import Readout
from hil.experiments.elm.trained import Trained
from hil.records import Records
from hil.steps import Stage

# A filter makes each weight only roughly, which acts as noise of this share of a line's variance.
WEIGHT_ERROR = 1e-3
_REFIT = Readout(feature="power")


class OpticalElm(Elm):
    """After the lines, every row is measured again through the weights of the training rows."""

    tappable = False
    analysis_keys = tuple(key for key in Elm.analysis_keys if key.startswith("readout."))

    def stages(self, store: Records) -> Iterator[Stage]:
        yield from super().stages(store)
        yield self.row_stage(store, "sums", self.steps.summing(self._transmissions(store)))

    def variables(self, store: Records) -> dict[str, Variable]:
        variables = super().variables(store)
        if "readout.transmissions" in self.inputs:
            transmissions = self.inputs["readout.transmissions"]
            sums = self.measured(store, "sums", self.steps.summing(transmissions))
            variables["transmission"] = Variable(("sum", "line"), transmissions, "1")
            variables["sum_power"] = Variable(("sample", "sum"), sums.power, "W")
        return variables

    def analyze(self, store: Records) -> Analysis:
        digital, transmissions = super().analyze(store), self._transmissions(store)
        sums = self.measured(store, "sums", self.steps.summing(transmissions))
        examples = self.examples(sums.power)
        # The gains and the offset are those that the training rows' own sums ask for.
        trained = Trained.fit(_REFIT, examples, sums.power, sums.reference[0])
        metrics, arrays = scoring.score_each(_REFIT, 0, examples, {"": sums.power})
        own = {f"digital_{name}": digital.metrics[name] for name in metrics if "rows" not in name}
        return Analysis(
            digital.metrics | metrics | own,
            digital.arrays | arrays | trained._replace(transmissions=transmissions).arrays(),
        )

    def linear_twin(self) -> Floats:
        lines_only = {"readout.optical": False, "data.holdout": self.protocol.holdout}
        return Elm(self.job.with_values(lines_only), self.inputs).linear_twin()

    def _transmissions(self, store: Records) -> Floats:
        """(reading, line): the positive and then the negative weights of each output."""
        power = self.signal(store)
        examples = self.examples(power)
        # One-hot outputs add up to one, so the last says nothing new.
        targets = examples.targets()[:, : max(examples.classes - 1, 1)]
        alpha = WEIGHT_ERROR * len(examples.train)
        weights = fitting.fit(power[examples.train], targets, "ridge", alpha, True).weights.T
        parts = np.maximum(np.stack([weights, -weights], axis=1), 0).reshape(-1, power.shape[1])
        parts = parts[parts.any(axis=1)]
        return np.asarray(parts / parts.max(axis=1, keepdims=True))
