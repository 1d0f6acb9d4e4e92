"""What capture asks of a folder on another machine."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Listed:
    path: str
    """As it follows the host or bucket in the source's `path`, without the first slash."""
    size_bytes: int
    written_ns: int
    tag: str = ""
    """Changes with the content, where the server has such a thing."""


class RemoteFolder(Protocol):
    """Raises UnreachableError for what may pass, and RefusedError for a wrong login or host key."""

    def list(self, prefix: str, depth: int | None) -> list[Listed]:
        """The files whose path begins with `prefix`, at most `depth` folders further down."""

    def download(self, file: Listed, target: Path) -> None:
        """Raises NotArrivedError if the file is no longer as it was listed."""

    def close(self) -> None: ...
