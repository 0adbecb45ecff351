"""The ways in which the solver declines to answer."""

from hil.errors import HilError


class GridError(HilError):
    """The spectrum grew wider than the grid can hold."""


class ToleranceError(HilError):
    """No practical number of steps reaches the tolerance."""
