"""Finds what is installed: shipped protocols and benches, and plug-ins by entry point."""

import importlib
import os
import sys
from functools import cache
from importlib import metadata, resources
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from hil.errors import InputError
from hil.schema import suggest

PathLike = str | os.PathLike[str]
FileKind = Literal["protocol", "bench", "starter"]
_FOLDERS = {"protocol": "", "bench": "benches", "starter": "starters"}
PluginKind = Literal["backend", "driver", "emulator", "experiment"]


def shipped(kind: FileKind) -> dict[str, Path]:
    folder = Path(str(resources.files("hil.protocols"))) / _FOLDERS[kind]
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def locate(kind: FileKind, name: PathLike, folder: Path = Path()) -> Path:
    """The file that `name` means: a path from `folder`, or else a shipped name."""
    if (folder / name).is_file():
        return folder / name
    known = shipped(kind)
    if str(name) not in known:
        raise InputError(f"no {kind} file or shipped {kind} '{name}'; {suggest(str(name), known)}")
    return known[str(name)]


_entry_points = cache(metadata.entry_points)  # each call reads every installed package


def plugins(kind: PluginKind) -> dict[str, metadata.EntryPoint]:
    return {entry.name: entry for entry in _entry_points().select(group=f"hil.{kind}s")}


def require_extra(module: str, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        install = f'pip install ".[{extra}]" in your clone of photonic-hil'
        raise InputError(f"{purpose} needs the '{extra}' extra; run {install}")


def load_plugin(kind: PluginKind, name: str) -> Any:
    """The class registered as `name`, or the one that `module:Class` points to."""
    known = plugins(kind)
    if name.lower() in known:
        name = known[name.lower()].value
    elif ":" not in name:
        raise InputError(f"unknown {kind} '{name}'; {suggest(name, known)}")
    elif str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # last, so that it can shadow nothing
    module, _, attribute = name.partition(":")
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, SyntaxError, TypeError, ValueError) as error:
        fix = "install its package, or put its folder on PYTHONPATH"
        raise InputError(f"cannot load the {kind} '{name}': {error}; {fix}") from None
