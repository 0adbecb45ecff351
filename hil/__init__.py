"""Hardware-in-the-loop control for photonic computing labs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hil.api import analyze, compare, export, load, off, plan, predict, report, resume, run
    from hil.errors import HilError, InputError
    from hil.experiments.constellation.codec import compress, restore
    from hil.experiments.elm.transformer import CombTransformer
    from hil.experiments.health.api import calibrate, check
    from hil.profile import Profile
    from hil.runs import Result
    from hil.session import Session, open

__all__ = [
    "CombTransformer",
    "HilError",
    "InputError",
    "Profile",
    "Result",
    "Session",
    "analyze",
    "calibrate",
    "check",
    "compare",
    "compress",
    "export",
    "load",
    "off",
    "open",
    "plan",
    "predict",
    "report",
    "restore",
    "resume",
    "run",
]

# Imported on first use, so that `hil --help` starts at once.
_HOMES = {"HilError": "errors", "InputError": "errors", "Profile": "profile"}
_HOMES |= {"Session": "session", "open": "session"}
_HOMES |= dict.fromkeys(("compress", "restore"), "experiments.constellation.codec")
_HOMES |= {"CombTransformer": "experiments.elm.transformer"}
_HOMES |= dict.fromkeys(("calibrate", "check"), "experiments.health.api")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'hil' has no attribute '{name}'")
    return getattr(import_module(f"hil.{_HOMES.get(name, 'api')}"), name)
