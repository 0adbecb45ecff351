"""What the studies share: the plain ELM at a setting of their choice, and the probe's stages."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hil.datasets import BUILT_IN
from hil.documents import Document
from hil.experiment import Analysis, Arrays, Experiment
from hil.experiments.elm.comb_steps import COMB_ORIGINS
from hil.experiments.elm.encoding import Floats
from hil.experiments.elm.experiment import Elm
from hil.experiments.elm.protocol import ElmProtocol
from hil.job import Job, Overrides, change_bench, split_overrides
from hil.roles import Taps
from hil.schema import quantity
from hil.steps import Key, Stage, Step

TAPS = ("probe", "taps")
BEST = "best.yaml"

Distance = Annotated[float, quantity("5 km", "1 m", "10000 km")]
Launch = Annotated[float, quantity("0.27 W", "1 nW", "100 W")]
Depth = Annotated[float, Field(gt=0, le=50)]


class Study(Experiment):
    """An experiment whose protocol is an ELM's with one more section."""

    section: ClassVar[str]
    origins: ClassVar[Mapping[Key, str]] = COMB_ORIGINS

    def read_inputs(self) -> Arrays:
        return self.plain_job({}, None).experiment.inputs

    def plain_job(self, changes: Overrides, inputs: Arrays | None) -> Job:
        """The plain ELM's job with these values. Without `inputs` it reads its own data."""
        file = self.job.protocol_file
        kept = ElmProtocol.model_fields.keys() - {"sweep"}
        data = {key: value for key, value in file.data.items() if key in kept}
        for_protocol, for_bench = split_overrides(changes)
        label = f"{file.origin((self.section,))}: "
        return Job(
            replace(file, data=data | {"experiment": "elm"}).with_values(for_protocol, label),
            change_bench(self.job.bench_file, for_bench),
            self.job.folders,
            inputs,
        )

    def elm(self, changes: Overrides | None = None, inputs: Arrays | None = None) -> Elm:
        return Elm(self.plain_job(changes or {}, inputs or self.inputs), inputs or self.inputs)

    def files(self, analysis: Analysis) -> dict[str, Document]:
        """A study that has `chosen` values leaves them as a protocol that stands alone."""
        if "chosen" not in analysis.details:
            return {}
        source = self.protocol.data.source
        if source.lower() not in BUILT_IN:
            source = self.job.path("data.source", source).as_posix()
        changes = {
            "description": f"Tuned on this data by {self.protocol.experiment}",
            "data.source": json.dumps(source),
        }
        facts = self.plain_job(changes | analysis.details["chosen"], self.inputs).facts()
        facts["bench"]["instruments"].pop("probe", None)
        return {BEST: Document(BEST, facts["protocol"] | {"bench": facts["bench"]})}


def probe_stage(name: str, elm: Elm, rows: Sequence[int] | NDArray[Any], taps: Taps) -> Stage:
    """One spectrum along the fibre for each of these rows."""
    setup = elm.steps.setup(elm.launch, elm.masks.mean(axis=0)) | {TAPS: taps}

    def block(index: int) -> list[Step]:
        return [elm.steps.block(elm.masks[rows[index]])[0]]

    return Stage(name, setup, len(rows), block, detector="probe")


def line_powers(spectra: NDArray[np.complex128], extent: int) -> Floats:
    """The comb lines' powers, from a probe's spectra over lines -extent..extent."""
    stride = max((spectra.shape[-1] - 1) // max(2 * extent, 1), 1)
    return np.abs(spectra[..., ::stride]) ** 2


def first_of_each_class(labels: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    return np.concatenate([np.flatnonzero(labels == label)[:count] for label in np.unique(labels)])


def describe(values: Mapping[str, object]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in values.items())
