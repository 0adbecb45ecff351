"""The firmware that each real instrument had at its last passed check."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from hil.roles import Identity

Identities = Mapping[str, Mapping[str, str]]


def _file() -> Path:
    return Path(os.environ.get("HIL_STATE") or Path.home() / ".photonic-hil") / "firmware-1.json"


def _known() -> dict[str, str]:
    try:
        return dict(json.loads(_file().read_text(encoding="utf-8")))
    except (OSError, TypeError, ValueError):
        return {}


def _unit(fields: Mapping[str, str]) -> str:
    return str(Identity(**fields)._replace(firmware=""))


def remember(instruments: Identities, notify: Callable[[str], None]) -> None:
    known = _known() | {_unit(fields): fields["firmware"] for fields in instruments.values()}
    try:
        _file().parent.mkdir(parents=True, exist_ok=True)
        draft = _file().with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(known, indent=1), encoding="utf-8")
        draft.replace(_file())
    except OSError as error:
        notify(f"warning: later runs cannot flag changed firmware: {error}")


def changes(instruments: Identities) -> Iterator[str]:
    known = _known()
    for name, fields in instruments.items():
        if (before := known.get(_unit(fields), fields["firmware"])) != fields["firmware"]:
            yield (
                f"{name}: its firmware is {fields['firmware']}, but was {before} at the last"
                " passed check; run `hil check`"
            )
