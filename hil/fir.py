"""What a FIR bank is told to compute, and what a bench file says about it."""

import math
from functools import lru_cache
from numbers import Integral, Real
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from hil.errors import InputError
from hil.fir_limits import (
    MAX_BAUD,
    MIN_BAUD,
    REPLY_BYTES,
    REQUEST_BYTES,
    REQUEST_OVERHEAD,
    TERM_BYTES,
    TERM_TIME,
    UART_DRIVER,
)
from hil.parts import Part
from hil.schema import Duration, MisplacedError

SAMPLE_BITS = 16
TAP_BITS = 18
TAP_FRACTION_BITS = 14
MAX_INDEX = 10**7  # of a channel or a lag

_FRAMING_BYTES = REQUEST_OVERHEAD + 7 + 4  # of a request and its reply, with their flags
_BYTE_BITS = 10 * (1 + 2 / 256)  # start and stop bits; two byte values travel as a pair


class Term(NamedTuple):
    channel: int
    lag: int
    tap: float


class TermTable(NamedTuple):
    """A design's terms in order. Column c has those from `starts[c]` to before `starts[c + 1]`."""

    starts: NDArray[np.int64]
    channel: NDArray[np.int64]
    lag: NDArray[np.int64]
    tap: NDArray[Any]  # in fixed point, whole multiples of 2^-TAP_FRACTION_BITS

    @property
    def channels(self) -> int:
        return int(self.channel.max(initial=0)) + 1

    @property
    def sum_bytes(self) -> int:
        """How many bytes hold any fixed-point sum, whatever the samples."""
        gains = np.add.reduceat(np.abs(self.tap), self.starts[:-1])
        return math.ceil((int(gains.max(initial=0)).bit_length() + SAMPLE_BITS) / 8)

    def rows_per_frame(self, request_bytes: int = REQUEST_BYTES) -> int:
        fitting = (request_bytes - REQUEST_OVERHEAD) // (2 * self.channels)
        return max(min(fitting, REPLY_BYTES // ((len(self.starts) - 1) * self.sum_bytes)), 1)


class FirDesign(NamedTuple):
    """Output column c at time n is the sum of tap · x[n - lag, channel] over `columns[c]`."""

    columns: tuple[tuple[Term, ...], ...]

    def table(self, fixed_point: bool) -> TermTable:
        """Raises `InputError` for a design that no bank of this kind can hold."""
        try:
            return _tabulate(self.columns, fixed_point)
        except TypeError:
            raise InputError("must be a tuple of columns, each a tuple of Terms") from None

    def apply(self, samples: NDArray[Any], fixed_point: bool) -> NDArray[Any]:
        """Filter (time, channel) samples from zero history, into (time, column) sums."""
        from hil.fir_kernel import filter_rows

        table = self.checked_table(samples, fixed_point)
        flat = np.ascontiguousarray(samples, table.tap.dtype).reshape(-1)
        flat.flags.writeable = False  # or Numba would compile for both kinds
        channels = samples.shape[1]
        sums = np.empty((len(samples), len(self.columns)), table.tap.dtype)
        offsets = table.channel - table.lag * channels
        filter_rows(flat, channels, table.starts, offsets, table.tap, sums)
        return sums

    def checked_table(self, samples: NDArray[Any], fixed_point: bool) -> TermTable:
        """The table, once it is known to suit these samples."""
        if reason := _samples_refusal(samples, fixed_point):
            raise InputError(f"the FIR bank's samples {reason}")
        if reason := _design_refusal(self, fixed_point):
            raise InputError(f"the FIR bank's design {reason}")
        table = self.table(fixed_point)
        if table.channels > samples.shape[1]:
            raise InputError(
                f"the FIR bank's design reads channel {table.channels - 1}, but its samples have"
                f" only channels 0 to {samples.shape[1] - 1}"
            )
        return table


@lru_cache(maxsize=32)
def _tabulate(columns: tuple[tuple[Term, ...], ...], fixed_point: bool) -> TermTable:
    filled = [column or (Term(0, 0, 0.0),) for column in columns]
    terms = [Term(*term) for column in filled for term in column]
    for term in terms:
        if not all(isinstance(index, Integral) and 0 <= index <= MAX_INDEX for index in term[:2]):
            raise InputError(f"has {term}; channels and lags are whole, from 0 to {MAX_INDEX}")
        if not (isinstance(term.tap, Real) and math.isfinite(term.tap)):
            raise InputError(f"has {term}, whose tap is not a finite number")
    channel, lag, tap = np.array(terms, np.float64).reshape(-1, 3).T.copy()
    starts = np.cumsum([0, *map(len, filled)], dtype=np.int64)
    taps = _quantise(tap) if fixed_point else tap
    return TermTable(starts, channel.astype(np.int64), lag.astype(np.int64), taps)


def _quantise(taps: NDArray[np.float64]) -> NDArray[np.int64]:
    scale, limit = 2**TAP_FRACTION_BITS, 2 ** (TAP_BITS - 1)
    codes = np.round(np.clip(taps, -limit, limit) * scale)
    if len(outside := taps[(codes < -limit) | (codes >= limit)]):
        raise InputError(
            f"has a tap of {outside[0]:.6g}, but {TAP_BITS}-bit taps run from {-limit / scale:g} to"
            f" {(limit - 1) / scale:.6g}; scale that filter down, or use fixed_point: false"
        )
    return np.asarray(codes, np.int64)


def _design_refusal(design: FirDesign, fixed_point: bool) -> str | None:
    try:
        design.table(fixed_point)
    except InputError as error:
        return str(error)
    return None


def _samples_refusal(samples: NDArray[Any], fixed_point: bool) -> str | None:
    if samples.ndim != 2 or not samples.shape[1]:
        return f"must be (time, channel), not of shape {samples.shape}"
    if not fixed_point:
        is_usable = samples.dtype.kind in "iuf" and np.isfinite(samples).all()
        return None if is_usable else "must all be finite real numbers"
    if samples.dtype.kind not in "iu":
        return f"must be {SAMPLE_BITS}-bit integers for a fixed-point bank, not {samples.dtype}"
    limit = 2 ** (SAMPLE_BITS - 1)
    low, high = int(samples.min(initial=0)), int(samples.max(initial=0))
    if low < -limit or high >= limit:
        return f"reach {max(low, high, key=abs)}, but must lie from {-limit} to {limit - 1}"
    return None


class FirPart(Part):
    fixed_point: bool = True
    baud: Annotated[int, Field(ge=MIN_BAUD, le=MAX_BAUD)] | None = None
    turnaround: Duration = 0.016  # lost on each frame; a USB serial chip holds back a reply's end

    @model_validator(mode="before")
    @classmethod
    def _uart_has_a_baud(cls, data: Any) -> Any:
        if isinstance(data, dict) and _is_uart(data.get("driver")) and data.get("baud") is None:
            return data | {"baud": MAX_BAUD}
        return data

    @model_validator(mode="after")
    def _uart_is_fixed_point(self) -> "FirPart":
        if _is_uart(self.driver) and not self.fixed_point:
            raise MisplacedError(("fixed_point",), "the FPGA has no floating point; remove this")
        return self

    @property
    def longest_call(self) -> float:
        return self.timeout + 2 * self.wire_time(REQUEST_BYTES + REPLY_BYTES, frames=1)

    def refusal(self, setting: str, value: Any) -> str | None:
        if setting == "design":
            return _design_refusal(value, self.fixed_point)
        return _samples_refusal(value.array, self.fixed_point)

    def wire_time(self, payload: int, frames: int) -> float:
        """Seconds to move `payload` bytes, both ways together, in so many exchanges."""
        if self.baud is None:
            return 0.0
        size = payload + frames * _FRAMING_BYTES
        return size * _BYTE_BITS / self.baud + frames * self.turnaround

    def duration(self, design: FirDesign, rows: int) -> float:
        """Seconds for one pass over the UART: the design, then the rows and their sums."""
        if self.baud is None or not (rows and design.columns):
            return 0.0
        table = design.table(self.fixed_point)
        terms = len(table.tap)
        loads = math.ceil(terms / ((REQUEST_BYTES - REQUEST_OVERHEAD) // TERM_BYTES))
        frames = loads + math.ceil(rows / table.rows_per_frame())
        sent = self.wire_time(terms * TERM_BYTES + rows * 2 * table.channels, frames)
        # The bank works out each sum while it sends the one before.
        each_sum = np.maximum(np.diff(table.starts) * TERM_TIME, self.wire_time(table.sum_bytes, 0))
        return sent + rows * float(each_sum.sum())


def _is_uart(driver: object) -> bool:
    return str(driver).lower() == UART_DRIVER
