"""Work beside the main thread that never keeps the program from ending."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

Value = TypeVar("Value")


def in_thread(work: Callable[..., Value], *arguments: Any) -> "Future[Value]":
    outcome: Future[Value] = Future()

    def run() -> None:
        try:
            outcome.set_result(work(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome
