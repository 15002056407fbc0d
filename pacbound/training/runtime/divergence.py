"""The one failure that is no fault of the input."""

from pacbound.format.support.errors import PacboundError


class DivergedError(PacboundError):
    """Training produced values that are not finite."""
