"""What a check found, and the three ways to write it down."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from hil.streams import columns
from hil.units import format_quantity


class Finding(NamedTuple):
    name: str
    against: str  # role, twin or baseline
    verdict: Literal["pass", "fail", "skipped"]
    suspects: Sequence[str] = ()
    value: float | str | None = None
    unit: str = ""
    low: float | None = None
    high: float | None = None
    note: str = ""

    def shown(self) -> str:
        return self.value if isinstance(self.value, str) else self._number(self.value)

    def limits(self) -> str:
        if self.low is not None and self.high is not None:
            return f"{self._number(self.low)} to {self._number(self.high)}"
        return "" if self.high is None else f"up to {self._number(self.high)}"

    def explanation(self) -> str:
        suspects = f"suspect: {', '.join(self.suspects)}" if self.verdict == "fail" else ""
        return "; ".join(filter(None, (suspects, self.note)))

    def _number(self, value: float | None) -> str:
        if value is None:
            return ""
        return (
            f"{value:.2f} {self.unit}"
            if self.unit in ("dB", "%")
            else format_quantity(value, self.unit, 3)
        )


class Quantity(NamedTuple):
    """A measured value, and how far it may lie from what the twin, or a baseline, gave."""

    name: str
    value: float
    unit: str
    margin: float
    suspects: Sequence[str]
    one_sided: bool = False  # less is always fine
    stated: float | None = None  # in place of the twin's value

    def judge(self, expected: float, against: str) -> Finding:
        finding = Finding(self.name, against, "skipped", self.suspects, self.value, self.unit)
        if not math.isfinite(self.margin):
            return finding._replace(note="the bench file states no figure for it")
        low, high = None if self.one_sided else expected - self.margin, expected + self.margin
        passed = (low is None or low <= self.value) and self.value <= high
        return finding._replace(verdict="pass" if passed else "fail", low=low, high=high)


def table(findings: Sequence[Finding]) -> list[str]:
    """Conformance tests that passed are only counted."""
    rows = [("check", "against", "value", "limits", "verdict", "")]
    for finding in findings:
        if (finding.against, finding.verdict) != ("role", "pass"):
            verdict = finding.verdict.replace("fail", "FAIL")
            cells = (finding.shown(), finding.limits(), verdict, finding.explanation())
            rows.append((finding.name, finding.against, *cells))
    verdicts = [finding.verdict for finding in findings]
    conform = sum((finding.against, finding.verdict) == ("role", "pass") for finding in findings)
    return [
        *columns(rows),
        f"{verdicts.count('pass')} passed ({conform} of them conformance tests),"
        f" {verdicts.count('fail')} failed, {verdicts.count('skipped')} skipped.",
    ]


def write_junit(findings: Sequence[Finding], suite_name: str, path: Path) -> None:
    verdicts = [finding.verdict for finding in findings]
    counts = {
        "tests": len(verdicts),
        "failures": verdicts.count("fail"),
        "skipped": verdicts.count("skipped"),
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", {key: str(n) for key, n in counts.items()}, name=suite_name
    )
    for finding in findings:
        case = ElementTree.SubElement(
            suite, "testcase", classname=finding.against, name=finding.name
        )
        limits = finding.limits() and f"limits: {finding.limits()}"
        text = "; ".join(filter(None, (finding.shown(), limits, finding.explanation())))
        text = re.sub(r"[\x00-\x08\x0b-\x1f]", "?", text)  # which XML cannot hold
        if finding.verdict == "pass":
            ElementTree.SubElement(case, "system-out").text = text
        else:
            ElementTree.SubElement(
                case, "failure" if finding.verdict == "fail" else "skipped", message=text
            )
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
