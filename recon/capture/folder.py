"""A day's files in a folder, on this machine or another."""

# A sensor's tick looks at thousands of files, and pathlib would take most of its time.
# ruff: noqa: PTH116, PTH118, PTH207, PTH208

import fnmatch
import glob
import os
import re
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path
from stat import S_ISREG
from typing import Protocol, TypeVar
from uuid import uuid4

from recon.capture.delivery import Arrival, Delivery, Errand, Sighting
from recon.capture.remote import Listed, RemoteFolder
from recon.model.digest import digest
from recon.model.errors import IncompleteError, NotArrivedError
from recon.model.source import FileSource, split_origin

# Names that uploaders, browsers and editors give to files that are not finished.
_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download", "~")
_SETTLED_NS = 2 * 10**9
_SPECIAL = re.compile(r"[{*?\[]")

T = TypeVar("T")


class Shelf(Protocol):
    def find(self, pattern: str, day: date) -> list[Listed]: ...

    def take(self, file: Listed, folder: Path) -> Arrival: ...

    def holds_still(self, files: Sequence[Listed]) -> bool: ...


@dataclass(frozen=True)
class Folder:
    shelf: Shelf
    source: FileSource

    def look(self, day: date) -> Sighting:
        manifests = self._finished(self.source.manifest, day) if self.source.manifest else []
        files = [file for file in self.files(day) if file not in manifests]
        if not files:
            raise NotArrivedError(f"no file matches {self.source.path.format(date=day)}")
        awaited = None
        if self.source.manifest and not manifests:
            awaited = f"no manifest matches {self.source.manifest.format(date=day)}"
        stamps = tuple(map(stamp, files + manifests))

        def fetch(errand: Errand) -> Delivery:
            return Delivery(
                stamps,
                tuple(self.shelf.take(file, errand.folder) for file in files),
                tuple(self.shelf.take(file, errand.folder) for file in manifests),
                awaited,
                held_still=partial(self.shelf.holds_still, files + manifests),
            )

        written_ns = max(file.written_ns for file in files + manifests)
        return Sighting(stamps, fetch, written_ns=written_ns, is_whole=not awaited)

    def files(self, day: date) -> list[Listed]:
        return self._finished(self.source.path, day)

    def _finished(self, pattern: str, day: date) -> list[Listed]:
        named = ((file.path.rpartition("/")[2].lower(), file) for file in self.shelf.find(pattern, day))
        return [file for name, file in named if not name.endswith(_UNFINISHED) and not name.startswith("~$")]


@dataclass(frozen=True)
class LocalShelf:
    root: Path
    _listings: dict[str, tuple[int, list[str]]] = field(default_factory=dict)

    def find(self, pattern: str, day: date) -> list[Listed]:
        names = {name for spelling in _spellings(pattern, day) for name in self._matches(spelling)}
        return list(filter(None, map(self._listed, sorted(names))))

    def take(self, file: Listed, _folder: Path) -> Arrival:
        if not os.access(self.root / file.path, os.R_OK) and self.holds_still([file]):
            raise IncompleteError("permission to read it is denied", file=file.path)
        return Arrival(file.path, self.root / file.path)

    def holds_still(self, files: Sequence[Listed]) -> bool:
        return all(self._listed(file.path) == file for file in files)

    def _matches(self, pattern: str) -> list[str]:
        """Listing a folder of years again for each of its days would take their square."""
        folder, name = os.path.split(pattern)
        start = literal_start(name)
        if literal_start(folder) != folder or not start:
            return self._glob(pattern)
        if start == name:
            return [pattern] if os.path.lexists(self._path(pattern)) else []
        try:
            changed_ns = os.stat(self._path(folder)).st_ctime_ns
            # A folder's time is coarse, and may not show a change that closely follows the last.
            if time.time_ns() - changed_ns < _SETTLED_NS:
                return self._glob(pattern)
            if folder not in self._listings or self._listings[folder][0] != changed_ns:
                self._listings[folder] = changed_ns, sorted(os.listdir(self._path(folder)))
        except OSError:
            return []
        candidates = _beginning(self._listings[folder][1], start, str)
        return [pattern.removesuffix(name) + found for found in fnmatch.filter(candidates, name)]

    def _glob(self, pattern: str) -> list[str]:
        return glob.glob(pattern, root_dir=self.root, recursive=True)

    def _path(self, name: str) -> str:
        return os.path.join(self.root, name)

    def _listed(self, name: str) -> Listed | None:
        try:
            stat = os.stat(self._path(name))
        except FileNotFoundError:
            return None  # Renamed since the listing.
        # A copy that keeps modification times cannot set the inode's change time back.
        listed = Listed(name, stat.st_size, min(stat.st_mtime_ns, stat.st_ctime_ns), str(stat.st_ctime_ns))
        return listed if S_ISREG(stat.st_mode) else None


class RemoteShelf:
    """Lists a folder once, however many days are asked for."""

    def __init__(self, remote: RemoteFolder) -> None:
        self._remote = remote
        self._listings: dict[str, list[Listed]] = {}

    def find(self, pattern: str, day: date) -> list[Listed]:
        path = split_origin(pattern)[1]
        if path not in self._listings:
            prefix = literal_start(path)
            depth = None if "**" in path else path.format(date=day).count("/") - prefix.count("/")
            self._listings[path] = sorted(self._remote.list(prefix, depth), key=lambda file: file.path)
        candidates = _beginning(self._listings[path], literal_start(path.format(date=day)), lambda f: f.path)
        return [file for file in candidates if would_find(pattern, day, file.path)]

    def take(self, file: Listed, folder: Path) -> Arrival:
        self._remote.download(file, target := folder / uuid4().hex)
        return Arrival(file.path, target)

    def holds_still(self, _files: Sequence[Listed]) -> bool:
        return True  # A download checks that itself.


def stamp(file: Listed) -> str:
    return digest(file.path, file.size_bytes, file.written_ns, file.tag)


def would_find(pattern: str, day: date, name: str) -> bool:
    from wcmatch.glob import GLOBSTAR, globmatch

    return globmatch(name, _spellings(split_origin(pattern)[1], day), flags=GLOBSTAR)


def _beginning(ordered: list[T], start: str, name: Callable[[T], str]) -> list[T]:
    first, last = (bisect_left(ordered, bound, key=name) for bound in (start, start + "\U0010ffff"))
    return ordered[first:last]


def _spellings(pattern: str, day: date) -> list[str]:
    # A gzipped file is the same file, so a pattern need not mention it.
    return [plain := pattern.format(date=day), plain + ".gz"]


def literal_start(pattern: str) -> str:
    return _SPECIAL.split(pattern, 1)[0]
