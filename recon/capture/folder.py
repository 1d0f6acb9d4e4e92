"""Find a day's files in a folder, without reading them."""

import glob
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from recon.model.digest import digest
from recon.model.source import Source

# Names that uploaders, browsers and editors give to files that are not finished.
_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download", "~")


@dataclass(frozen=True)
class Arrival:
    name: str
    path: Path
    size_bytes: int
    changed_ns: int
    """The inode's change time, which a copy that keeps modification times cannot set back."""
    written_ns: int

    @classmethod
    def at(cls, path: Path, name: str) -> "Arrival":
        stat = path.stat()
        return cls(name, path, stat.st_size, stat.st_ctime_ns, min(stat.st_mtime_ns, stat.st_ctime_ns))


@dataclass(frozen=True)
class Delivery:
    files: tuple[Arrival, ...]
    manifests: tuple[Arrival, ...] = ()

    @property
    def everything(self) -> tuple[Arrival, ...]:
        return self.files + self.manifests

    @property
    def stamps(self) -> tuple[str, ...]:
        return tuple(digest(file.name, file.size_bytes, file.changed_ns) for file in self.everything)


def look(root: Path, source: Source, day: date) -> Delivery:
    manifests = _matching(root, source.manifest.format(date=day)) if source.manifest else ()
    names = {manifest.name for manifest in manifests}
    files = _matching(root, source.path.format(date=day))
    return Delivery(tuple(file for file in files if file.name not in names), manifests)


def _matching(root: Path, pattern: str) -> tuple[Arrival, ...]:
    # A gzipped file is the same file, so a pattern need not mention it.
    names = {name for end in ("", ".gz") for name in glob.glob(pattern + end, root_dir=root, recursive=True)}  # noqa: PTH207
    found = []
    for name in sorted(names):
        path = root / name
        if not path.name.lower().endswith(_UNFINISHED) and not path.name.startswith("~$") and path.is_file():
            try:
                found.append(Arrival.at(path, name))
            except FileNotFoundError:
                continue  # Renamed since the listing.
    return tuple(found)
