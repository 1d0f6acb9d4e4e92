"""What can go wrong, by who has to act."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager


class ReconError(Exception):
    """A failure with a message that says what was found, where, and what to do next."""


class UsageError(ReconError):
    """The call or the configuration is wrong."""


class NotAllowedError(UsageError):
    """The desk's rules forbid this, to this user or in this state."""


class RoleError(NotAllowedError):
    """It takes a higher role."""


class NotFoundError(UsageError):
    """There is no such thing, or none that this user sees."""


class IncompleteError(ReconError):
    """A file cannot be taken as the whole truth about its day."""

    def __init__(self, cause: str, line: int | None = None, file: str | None = None) -> None:
        place = ", ".join(filter(None, [file, f"line {line}" if line else None]))
        super().__init__(f"{place}: {cause}" if place else cause)
        self.cause, self.line, self.file = cause, line, file

    def in_file(self, name: str) -> "IncompleteError":
        return IncompleteError(self.cause, self.line, self.file or name)


class RefusedError(IncompleteError):
    """A server turned the request down, or its reply cannot be trusted. Asking again will not help."""


class NotArrivedError(ReconError):
    """Something that the day needs has yet to come."""


class UnreachableError(NotArrivedError):
    """A server gave no answer, or failed in a way that may pass."""


class ConservationError(ReconError):
    """A row or a minor unit did not land in exactly one outcome. Nothing was published."""


class LeaseLostError(ReconError):
    """Another run took over this work, so this one must not publish."""


class DiskFullError(ReconError):
    """There is no room to write. That says nothing about a bill."""


@contextmanager
def writing_to(place: object) -> Iterator[None]:
    """Polars and DuckDB report a full disk in errors of their own, with the system's words in them."""
    try:
        yield
    except ReconError:
        raise
    except Exception as error:
        for cause in map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
            if cause in str(error):
                raise DiskFullError(f"{place}: {cause}; make room and run again") from error
        raise
