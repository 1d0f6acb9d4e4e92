"""Immutable files. Each is written under a new name and synced before anything refers to it."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import date
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from uuid import uuid4

import zstandard

from recon.model.day import RawFile
from recon.model.errors import ReconError, writing_to
from recon.model.progress import Advance

PACKED = ".zst"
_BLOCK_BYTES = 1 << 20
_BLOCKS_PER_FLUSH = 16
# A disk serves the syncs that wait together with one flush.
_SYNCS_AT_ONCE = 16


class AlteredError(ReconError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"the archived file {path} was altered; restore it from a backup")


class Lake:
    def __init__(self, var: Path) -> None:
        self.root = var / "lake"

    def __truediv__(self, relative: str) -> Path:
        return self.root / relative

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def raw(self, sha256: str) -> Path:
        """Where it is archived, until it is packed. To read it, use `open_raw` or `lend_raw`."""
        return self.root / "raw" / sha256[:2] / sha256

    @contextmanager
    def open_raw(self, sha256: str) -> Iterator[BufferedReader]:
        """The bytes that arrived. The packed file is in place before the plain one goes."""
        path = self.raw(sha256)
        with ExitStack() as stack:
            try:
                file = stack.enter_context(path.open("rb"))
            except FileNotFoundError:
                file = stack.enter_context(_unpacking(path.with_suffix(PACKED)))
            yield file

    def lend_raw(self, sha256: str, scratch: Path) -> Path:
        """For a reader that needs a path: a file of its own, which no prune takes away."""
        own = scratch / uuid4().hex
        try:
            own.hardlink_to(self.raw(sha256))
        except FileNotFoundError:
            with self.open_raw(sha256) as file, own.open("w+b") as copy:
                shutil.copyfileobj(file, copy, _BLOCK_BYTES)
                copy.seek(0)
                _check(copy, sha256, self.raw(sha256).with_suffix(PACKED))
        return own

    def check_raw(self, sha256: str) -> None:
        with self.open_raw(sha256) as file:
            _check(file, sha256, self.found_raw(sha256))

    def found_raw(self, sha256: str) -> Path:
        """For messages."""
        packed = (plain := self.raw(sha256)).with_suffix(PACKED)
        return packed if packed.exists() and not plain.exists() else plain

    def pack(self, sha256: str, scratch: Path) -> int:
        """Compress a raw file, and remove it once the result has been read back. Returns the new size."""
        plain, draft = self.raw(sha256), scratch / uuid4().hex
        with plain.open("rb") as original, draft.open("wb") as packed:
            zstandard.ZstdCompressor(write_checksum=True).copy_stream(original, packed)
        try:
            with _unpacking(draft) as file:
                _check(file, sha256, plain)
            draft.chmod(plain.stat().st_mode)
            size_bytes = draft.stat().st_size
            self.place(draft, plain.with_suffix(PACKED))
        finally:
            draft.unlink(missing_ok=True)
        plain.unlink()
        return size_bytes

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
        """Sync these of the lake's paths and the folders above them, which may be just as new."""
        due, above, outside = set[Path](), set(paths), {self.root.parent}
        while above := above - due - outside:
            due |= above
            above = {path.parent for path in above}
        listed, threads = list(due), min(_SYNCS_AT_ONCE, len(due) // _SYNCS_AT_ONCE + 1)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda first: list(map(fsync, listed[first::threads])), range(threads)))


@contextmanager
def _unpacking(path: Path) -> Iterator[BufferedReader]:
    try:
        with zstandard.open(path, "rb") as stream:
            yield BufferedReader(stream, _BLOCK_BYTES)
    except zstandard.ZstdError:
        raise AlteredError(path) from None


def _check(file: BufferedIOBase, sha256: str, path: Path) -> None:
    if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
        raise AlteredError(path)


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
