"""What the studies share: the plain ELM at a setting of their choice, and the probe's stages."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hil.bench import Bench
from hil.datasets import BUILT_IN
from hil.documents import Document
from hil.errors import LimitError
from hil.experiment import Analysis, Arrays, Experiment
from hil.experiments.elm.comb_steps import COMB_ORIGINS
from hil.experiments.elm.encoding import Floats
from hil.experiments.elm.entropy import EXTENT, Spectra
from hil.experiments.elm.experiment import Elm
from hil.experiments.elm.protocol import ElmProtocol
from hil.job import Job, Overrides, change_bench, split_overrides
from hil.roles import Taps
from hil.schema import quantity
from hil.steps import Key, Stage, Step

TAPS = ("probe", "taps")
BEST = "best.yaml"
_SPECTRA_AT_ONCE = 4096

Distance = Annotated[float, quantity("5 km", "1 m", "10000 km")]
Launch = Annotated[float, quantity("0.27 W", "1 nW", "100 W")]
Depth = Annotated[float, Field(gt=0, le=50)]


class Study(Experiment):
    """An experiment whose protocol is an ELM's with one more section."""

    section: ClassVar[str]
    origins: ClassVar[Mapping[Key, str]] = COMB_ORIGINS | {TAPS: "experiment"}
    needs_classes: ClassVar[bool] = True

    def read_inputs(self) -> Arrays:
        inputs = self.plain_job({}, None).experiment.inputs
        if self.needs_classes and not inputs["classes"].size:
            message = f"{self.protocol.experiment} needs classes, and this target is a number"
            raise self.job.protocol_file.error("data.target", message)
        return inputs

    @property
    def known(self) -> NDArray[np.int64]:
        """The rows that a choice may rest on: all but those that the protocol holds out."""
        return np.flatnonzero(~self.inputs["held_out"])

    def tuning_note(self) -> str:
        if self.inputs["held_out"].any():
            return f"The choice saw {len(self.known)} rows, and none that {BEST} holds out."
        return f"{BEST} is tuned on this data: the choice saw the rows that it is scored on."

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


def require_probe(bench: Bench, otherwise: str) -> None:
    if any(part.driver for part in bench.instruments.values()):
        reason = f"this needs the field inside the fibre, which no real bench gives; {otherwise}"
        raise LimitError(reason, TAPS)


def probe_stage(
    name: str, elm: Elm, rows: NDArray[np.int64], taps: Taps, keep: Callable[[Spectra], Floats]
) -> Stage:
    """Looks along the fibre for each of these rows, and stores what `keep` makes of the spectra."""
    setup = elm.steps.setup(elm.launch, elm.typical)

    def block(index: int) -> list[Step]:
        return [elm.steps.block(elm.masks[rows[index]])[0]]

    return Stage(
        name,
        setup | {TAPS: taps._replace(extent=EXTENT)},
        len(rows),
        block,
        detector="probe",
        reduce=lambda spectra, blocks: keep(spectra),
        batch=max(_SPECTRA_AT_ONCE // taps.points, 1),
    )


def first_of_each_class(labels: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    return np.concatenate([np.flatnonzero(labels == label)[:count] for label in np.unique(labels)])


def describe(values: Mapping[str, object]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in values.items())
