"""Immutable files. Each is written under a new name and synced before anything refers to it."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from uuid import uuid4

from recon.model.day import RawFile
from recon.model.errors import writing_to
from recon.model.progress import Advance

_BLOCK_BYTES = 1 << 20
_BLOCKS_PER_FLUSH = 16


class Lake:
    def __init__(self, var: Path) -> None:
        self.root = var / "lake"

    def __truediv__(self, relative: str) -> Path:
        return self.root / relative

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def raw(self, sha256: str) -> Path:
        return self.root / "raw" / sha256[:2] / sha256

    @contextmanager
    def attempt(self, area: str, day: date) -> Iterator[Path]:
        """A new folder: durable if the block succeeds, gone if it fails."""
        folder = self.root / area / f"{day:%Y-%m-%d}" / uuid4().hex
        try:
            with writing_to(self.root):
                folder.mkdir(parents=True)
                yield folder
                self.sync([*folder.rglob("*"), folder])
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise

    def archive(self, source: Path, name: str, scratch: Path, advance: Advance = lambda _: None) -> RawFile:
        """Copy a file in under its SHA-256, in one read. A link would change with the original."""
        draft, sha256 = scratch / uuid4().hex, hashlib.sha256()
        block = memoryview(bytearray(_BLOCK_BYTES))
        with source.open("rb", buffering=0) as original, draft.open("wb") as copy:
            for number, size in enumerate(iter(lambda: original.readinto(block), 0), 1):
                sha256.update(block[:size])
                copy.write(block[:size])
                advance(size)
                if number % _BLOCKS_PER_FLUSH == 0 and hasattr(os, "posix_fadvise"):
                    # Nobody reads the copy soon, and caching it costs more than writing it.
                    os.posix_fadvise(copy.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            raw = RawFile(name=name, size_bytes=copy.tell(), sha256=sha256.hexdigest())
        draft.chmod(draft.stat().st_mode & 0o444)
        self.place(draft, self.raw(raw.sha256))
        return raw

    def place(self, draft: Path, final: Path) -> None:
        """Give a finished file its name, so that no reader sees half of it."""
        fsync(draft)
        final.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(final)
        self.sync([final.parent])

    def sync(self, paths: Iterable[Path]) -> None:
        """Sync the paths and the folders above them, which may be just as new."""
        for path in {above for below in paths for above in (below, *below.parents)}:
            if path.is_relative_to(self.root):
                fsync(path)


def write_durably(path: Path, text: str) -> None:
    draft = path.with_name(f"{path.name}.{uuid4().hex}")
    try:
        draft.write_text(text)
        fsync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    fsync(path.parent)


def fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
