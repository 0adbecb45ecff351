"""SCPI instruments whose readings or outputs depend on many settings at once."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator

from .scpi import Scpi

SLOWEST_LINK = 250e3  # bytes a second; a transfer's deadline allows for this
_ROUNDS = 3  # one setting may limit or rescale another

Termination = Annotated[
    Literal["high", "50"],
    BeforeValidator(lambda ohms: str(ohms).removesuffix("ohm").removesuffix("ω").strip()),
]


class Near(NamedTuple):
    """A number that the instrument may round."""

    value: float
    tolerance: float

    def __str__(self) -> str:
        return f"{self.value:.15g}"


Panel = Mapping[str, str | int | Near]  # by header, in the order in which they can be set


class PanelScpi(Scpi):
    """One compound query reads a whole panel, so that it can be checked before every shot."""

    def establish(self, panel: Panel, extra: float = 0.0) -> None:
        """Put right whatever differs. A complaint counts only if the setting then stays wrong."""
        complaints: dict[str, list[str]] = {}
        differing = self.differences(panel)
        for _ in range(_ROUNDS):
            if not differing:
                return
            for header in differing:
                with self.link.exchange(extra):
                    complaints[header] = self.attempt(f"{header} {panel[header]}")
            differing = self.differences(panel)
        for header, held in differing.items():
            reasons = "".join(f" ({complaint})" for complaint in complaints.get(header, ()))
            raise self.error(
                f"holds {held} after '{header} {panel[header]}'{reasons}",
                "check the value against this unit's range, and look at its front panel",
            )

    def verify(self, panel: Panel) -> None:
        if differing := self.differences(panel):
            raise self.changed(differing)

    def changed(self, differing: Mapping[str, str]) -> Exception:
        header, held = next(iter(differing.items()))
        return self.link.fault(f"'{header}' changed to {held} by itself", "leave its panel be")

    def differences(self, panel: Panel) -> dict[str, str]:
        reply = self.link.ask(";".join(header + "?" for header in panel))
        held = [field.strip().upper() for field in reply.split(";")]
        if len(held) != len(panel):
            raise self.link.nonsense(reply)
        return {
            header: text
            for (header, wanted), text in zip(panel.items(), held, strict=True)
            if not self._agrees(text, wanted)
        }

    def _agrees(self, text: str, wanted: str | int | Near) -> bool:
        if isinstance(wanted, Near):
            return abs(self.link.number(text) - wanted.value) <= wanted.tolerance
        if wanted == "INF":
            return self.link.number(text) > 9e37  # how SCPI writes it
        if isinstance(wanted, str):
            return wanted in re.split(r"\W", text)  # a name comes in quotes, perhaps as a path
        return self.link.number(text) == wanted
