"""A file is written beside its place and then moved there, so that it is whole or as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    with TemporaryDirectory(prefix=".recon-", dir=target.parent) as scratch:
        yield Path(scratch)


@contextmanager
def draft_of(target: Path) -> Iterator[Path]:
    """Its folder may take other temporary files."""
    with scratch_beside(target) as scratch:
        yield (draft := scratch / "draft")
        draft.replace(target)
