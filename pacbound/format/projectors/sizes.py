"""A limit on what a projector stores."""

from pacbound.format.support.errors import InputError

# Of the entries that a projector keeps in its factors.
MAX_ENTRIES = 1 << 28


def check_entries(name: str, entries: int, limit: int = MAX_ENTRIES) -> None:
    if entries > limit:
        raise InputError(f"{name} would store {entries:,} numbers here, over its limit of {limit:,}. Lower --dim.")
