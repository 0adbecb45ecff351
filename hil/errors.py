"""Errors whose text is meant for the user: each names the cause and, where known, the fix."""

from collections.abc import Iterable


class HilError(Exception):
    """A failure that the command line reports in one message."""

    exit_status = 1


class InputError(HilError, ValueError):
    """A file, option or value cannot be used."""

    exit_status = 2


class LimitError(InputError):
    """A setting lies outside an instrument's range or the bench's limits."""

    def __init__(self, message: str, key: tuple[str, str] | None = None) -> None:
        super().__init__(message)
        self.key = key


class InstrumentError(HilError):
    """An instrument refused or failed in a way that trying again will not cure."""

    instrument = ""  # its name on the bench, once known


class LinkError(InstrumentError):
    """An exchange timed out, broke off or made no sense. Reconnecting may cure it."""


class OverRangeError(InstrumentError):
    """A detector got more light than it can measure."""


class LightLostError(HilError):
    """The light went out, or faded too far, during a run."""


class NotMeasuredError(HilError):
    """The readings asked for are not in the run yet."""


class UnsafeError(HilError):
    """The safe state could not be confirmed."""

    def __init__(self, problems: Iterable[str], cause: BaseException | None = None) -> None:
        lines = ["LIGHT MAY STILL BE ON. Go to the bench.", *problems]
        if cause:
            lines.append(f"The run ended because: {str(cause) or 'it was interrupted'}")
        super().__init__("\n".join(lines))
