"""A `bench` fixture for pytest. Every suite loads this module, so it imports nothing heavy."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hil.session import Session

_OWNERS = pytest.StashKey[dict[Path, str]]()
_LONGEST_NAME = 100


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("hil", "photonic-hil").addoption
    add("--hil-bench", metavar="BENCH", help="The bench file or shipped bench behind `bench`.")
    add("--hil-backend", metavar="BACKEND", help="sim, emulated, hardware or replay.")
    add("--hil-set", metavar="KEY=VALUE", action="append", help="Change a value of the bench.")
    add(
        "--hil-transcripts",
        metavar="DIR",
        help="A transcript for each test: written on hardware and emulated, played on replay.",
    )


def pytest_configure(config: pytest.Config) -> None:
    options = config.option
    for entry in options.hil_set or ():
        if "=" not in entry:
            raise pytest.UsageError(f"--hil-set {entry}: write it as KEY=VALUE")
    if not options.hil_bench and (
        options.hil_backend or options.hil_set or options.hil_transcripts
    ):
        raise pytest.UsageError("the other --hil options need --hil-bench")
    if (options.hil_backend or "").lower() == "replay" and not options.hil_transcripts:
        raise pytest.UsageError("--hil-backend replay needs --hil-transcripts DIR")


@pytest.fixture
def bench(request: pytest.FixtureRequest) -> Iterator["Session"]:
    """The bench that --hil-bench names: dark at the start of the test, and safe after it."""
    options, start = request.config.option, request.config.invocation_params.dir
    if not options.hil_bench:
        pytest.skip("needs a bench: pass --hil-bench")
    import hil

    backend = (options.hil_backend or "").lower()
    traffic: dict[str, Any] = {}
    if options.hil_transcripts and backend not in ("", "sim"):
        file = _transcript_of(request, start / options.hil_transcripts)
        if backend != "replay":
            file.parent.mkdir(parents=True, exist_ok=True)
        traffic["transcript" if backend == "replay" else "record"] = file
    name = start / options.hil_bench  # the test may have changed the working folder
    values = dict(entry.split("=", 1) for entry in options.hil_set or ())
    try:
        with hil.open(
            name if name.is_file() else options.hil_bench, options.hil_backend, values, **traffic
        ) as session:
            yield session
    except hil.HilError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _transcript_of(request: pytest.FixtureRequest, folder: Path) -> Path:
    """Named by module and test, which do not depend on where pytest was started."""
    test = request.node.nodeid
    name = test.partition("::")[2].replace("::", ".")
    plain = re.sub(r"[^\w.\[\]-]", "_", name, flags=re.ASCII)[:_LONGEST_NAME]
    if plain != name:
        plain += f"-{zlib.crc32(name.encode()):08x}"
    file = folder / request.path.stem / f"{plain}.jsonl"
    owner = request.config.stash.setdefault(_OWNERS, {}).setdefault(file, test)
    if owner != test:
        pytest.fail(f"{file} already belongs to {owner}; rename one of the two", pytrace=False)
    return file
