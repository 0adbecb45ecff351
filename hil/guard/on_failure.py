"""The bench file's `on_failure` command."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from hil.bench import Bench

TIMEOUT = 60.0


def report_failure(
    bench: Bench, run: Path | None, cause: str, notify: Callable[[str], None]
) -> None:
    """Run the command with no shell. It finds the details in HIL_RUN and HIL_ERROR."""
    if not bench.on_failure:
        return
    details = {"HIL_RUN": str(run or ""), "HIL_ERROR": cause.replace("\0", "")}
    try:
        subprocess.run(
            bench.on_failure,
            env=os.environ | details,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            timeout=TIMEOUT,
            check=True,
        )
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        notify(f"the bench's on_failure command failed: {error}")
