"""Keeping instruments' links out of forked children, such as the workers of a process pool.

A child that outlived its parent would hold their ports, and nothing could switch the light off.
"""

import os
from contextlib import suppress
from typing import Any
from weakref import WeakSet

_private: WeakSet[Any] = WeakSet()


def keep_from_children(*files: Any) -> None:
    _private.update(files)


def _let_go() -> None:
    # Closing would flush the parent's buffers a second time, and free numbers still in use.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for file in list(_private):
        with suppress(OSError, ValueError):  # it is closed already
            os.dup2(nowhere, file.fileno(), inheritable=False)
    os.close(nowhere)
    _private.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go)
