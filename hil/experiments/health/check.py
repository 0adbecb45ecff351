"""`hil check`: conformance, then the bench against its twin and against an earlier check."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from hil.errors import InputError, NotMeasuredError
from hil.experiment import Analysis, Arrays, Experiment, Variable
from hil.experiments.elm.comb_steps import COMB_ORIGINS
from hil.experiments.health.comb_survey import CombSurvey
from hil.experiments.health.conformance import Conformance
from hil.experiments.health.findings import Finding, table
from hil.experiments.health.kinds import kind_of
from hil.experiments.health.loop_survey import LoopSurvey
from hil.experiments.health.protocol import CheckProtocol
from hil.experiments.health.survey import NoSurvey, Survey
from hil.job import Job
from hil.records import Records
from hil.roles import Identity
from hil.steps import Key, Stage
from hil.store import Store


class Check(Experiment):
    protocol: CheckProtocol
    protocol_type = CheckProtocol
    origins: ClassVar[Mapping[Key, str]] = COMB_ORIGINS

    def __init__(self, job: Job, inputs: Arrays | None = None) -> None:
        super().__init__(job, inputs)
        self.survey = self._choose_survey()
        self.conformance = Conformance(self.bench, self.survey.dark, self.survey.lit)

    def _choose_survey(self) -> Survey:
        match kind_of(self.job):
            case "comb":
                return CombSurvey(self.bench, self.protocol.comb)
            case "loop":
                return LoopSurvey(self.bench)
        return NoSurvey(self.bench)

    def read_inputs(self) -> Arrays:
        if self.protocol.baseline is None:
            return {}
        folder = self.job.path("baseline", self.protocol.baseline)
        with Store.open(folder) as store:
            facts = store.facts()
            if facts["experiment"] != "check" or facts["status"] != "finished":
                raise InputError(f"{folder} cannot be a baseline: it is not a finished check")
            if Job.stored(store).protocol.model_dump(include={"comb"}) != self.protocol.model_dump(
                include={"comb"}
            ):
                raise InputError(
                    f"{folder} cannot be a baseline: it was checked with other --set comb values"
                )
        values = {entry["name"]: entry["value"] for entry in facts["details"]["checks"]}
        return {
            "baseline": np.array(
                json.dumps({"values": values, "instruments": facts["instruments"]})
            )
        }

    def stages(self, store: Records) -> Iterator[Stage]:
        yield self.conformance.dark_stage()
        yield from self.survey.stages(store)
        yield self.conformance.closing_stage()

    def variables(self, store: Records) -> dict[str, Variable]:
        quantities = list(self.survey.quantities(store))
        return {
            "check": Variable(("check",), np.array([quantity.name for quantity in quantities])),
            "value": Variable(("check",), np.array([quantity.value for quantity in quantities])),
            "unit": Variable(("check",), np.array([quantity.unit for quantity in quantities])),
        }

    def analyze(self, store: Records) -> Analysis:
        findings = [
            *self.conformance.findings(store),
            *self._surveyed(store),
            *self._identities(store),
        ]
        with suppress(NotMeasuredError):
            list(self.survey.stages(store))  # to learn what was skipped, and why
        skipped = self.survey.skipped.items()
        findings += [Finding(name, "twin", "skipped", note=why) for name, why in skipped]
        if error := store.facts().get("error"):
            named = [name for name in self.bench.instruments if name in error]
            findings.append(Finding("the check ran to its end", "role", "fail", named, note=error))
        verdicts = [finding.verdict for finding in findings]
        metrics = {
            "failed": verdicts.count("fail"),
            "passed": verdicts.count("pass"),
            "skipped": verdicts.count("skipped"),
            "bench_time_s": store.last_time(),
        }
        return Analysis(metrics, details={"checks": [finding._asdict() for finding in findings]})

    def summary(self, analysis: Analysis) -> list[str]:
        return table([Finding(**entry) for entry in analysis.details["checks"]])

    def _baseline(self) -> dict[str, Any]:
        baseline: dict[str, Any] = json.loads(str(self.inputs.get("baseline", "{}")))
        return baseline

    def _surveyed(self, store: Records) -> Iterator[Finding]:
        expected = {q.name: q.value for q in self.survey.quantities(self.job.twin().simulate())}
        earlier = self._baseline().get("values", {})
        for quantity in self.survey.quantities(store):
            if quantity.name in expected:
                stated = quantity.stated
                yield quantity.judge(expected[quantity.name] if stated is None else stated, "twin")
            if quantity.margin and quantity.name in earlier:
                yield quantity.judge(earlier[quantity.name], "baseline")

    def _identities(self, store: Records) -> Iterator[Finding]:
        earlier = self._baseline().get("instruments", {})
        for name, fields in store.facts()["instruments"].items():
            now, title = Identity(**fields), f"{name}: identity and firmware"
            if not (now.maker or now.model):
                yield Finding(title, "role", "fail", [name], note="it gives no maker or model")
            elif name not in earlier:
                yield Finding(title, "role", "pass", [name], str(now))
            elif fields == earlier[name]:
                yield Finding(title, "baseline", "pass", [name], now.firmware or now.serial)
            else:
                note = f"now '{now}', was '{Identity(**earlier[name])}'"
                yield Finding(
                    title, "baseline", "fail", [name], now.firmware or now.serial, note=note
                )
