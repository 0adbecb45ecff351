"""GPIB, USBTMC, VXI-11 and HiSLIP through PyVISA. These buses mark a message's end themselves."""

import re
from contextlib import suppress
from typing import Any

from .transports import CHUNK, UnusableError, within

_GRACE = 0.02  # seconds for the library to report its own timeout
_CLOSING = 0.05  # after this, closing goes on in the background
_INSTALL = (
    "install a VISA library (NI-VISA or Keysight IO Libraries), or pyvisa-py with the package for"
    " this bus (pyusb for USB, gpib-ctypes for GPIB)"
)


class VisaTransport:
    """Every call is bounded from outside: on a dead network a library overruns its timeout."""

    def __init__(self, address: str, terminator: bytes) -> None:
        self.address, self.terminator = address, terminator
        self._manager: Any = None
        self._resource: Any = None
        self._opening = b""  # of the reply that is being read

    def load_library(self) -> Any:
        """A vendor's library if there is one, else pyvisa-py. The first call can take seconds."""
        if self._manager is None:
            try:
                import pyvisa

                self._manager = pyvisa.ResourceManager()
            except Exception as error:
                raise UnusableError(f"no VISA library was found; {_INSTALL}") from error
        return self._manager

    def open(self, timeout: float) -> None:
        manager = self.load_library()
        try:
            self._resource = within(
                timeout, lambda: manager.open_resource(self.address, open_timeout=_ms(timeout))
            )
        except Exception as error:
            reason = " ".join(str(error).split()) or type(error).__name__
            if re.search("install|No backend|No class registered", reason):
                raise UnusableError(f"no VISA library serves this bus; {_INSTALL}") from error
            if re.search("INV_RSRC_NAME|Could not parse", reason):
                message = "not a VISA resource; copy the address from your VISA library's list"
                raise UnusableError(message) from error
            if re.search("busy|locked", reason, re.IGNORECASE):
                raise OSError("it is busy: close the program that has it open") from error
            raise OSError(reason) from error

    def close(self) -> None:
        resource, self._resource = self._resource, None
        if resource is not None:
            with suppress(Exception):
                within(_CLOSING, resource.close)

    def write(self, data: bytes, timeout: float, secret: bool = False) -> None:
        self._opening = b""
        self._call("write", data, timeout)

    def read(self, timeout: float) -> bytes:
        from pyvisa.constants import StatusCode

        data, status = self._call("read", CHUNK, timeout)
        self._opening = self._opening or bytes(data[:1])
        # A binary block may end in bytes that look like a line's end.
        if status == StatusCode.success_max_count_read or self._opening == b"#":
            return bytes(data)
        # The same instrument may end its replies differently on each bus, or not at all.
        return bytes(data).rstrip(b"\r\n") + self.terminator

    def _call(self, operation: str, argument: object, timeout: float) -> Any:
        from pyvisa.constants import StatusCode

        resource = self._resource

        def call() -> Any:
            resource.timeout = _ms(timeout)
            with resource.ignore_warning(StatusCode.success_max_count_read):
                return getattr(resource.visalib, operation)(resource.session, argument)

        try:
            return within(timeout + _GRACE, call)
        except OSError:
            raise
        except Exception as error:
            if getattr(error, "error_code", None) == StatusCode.error_timeout:
                raise TimeoutError from error
            raise OSError(str(error) or type(error).__name__) from error


def _ms(seconds: float) -> int:
    return max(round(seconds * 1000), 1)
