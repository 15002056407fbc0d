"""The failures that a user can act on. Each message names the cause and the way out."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager


class PacboundError(Exception):
    """Shown on the command line as one sentence, with no traceback."""


class InputError(PacboundError, ValueError):
    """An option, file or model that cannot be used."""


def is_full_disk(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def users_code(doing: str) -> Iterator[None]:
    try:
        yield
    except SystemExit as error:
        raise InputError(f'{doing} ended the program. Put its script under `if __name__ == "__main__":`.') from error
    except Exception as error:
        if isinstance(error, PacboundError) or is_full_disk(error):
            raise
        raise InputError(f"{doing} failed with {type(error).__name__}: {error}") from error
