"""Talking to a user whose terminal may be gone."""

import sys
from contextlib import suppress


def to_stderr(text: str) -> None:
    with suppress(OSError, ValueError):
        print(text, file=sys.stderr, flush=True)
