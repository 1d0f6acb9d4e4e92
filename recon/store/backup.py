"""A backup is a folder: all tables in one SQLite file, the lake, the configuration, and their checksums.

The tables are read first, in one snapshot. Every file that they refer to was whole by then, and stays so.
"""

import hashlib
import os
import re
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import URL, Connection, NullPool, create_engine, select

from recon.model.day import Record
from recon.model.errors import UsageError
from recon.model.progress import Advance, Progress, silent
from recon.store import database, events, references, schema
from recon.store.backend import explaining
from recon.store.config import CONFIG
from recon.store.control import Control
from recon.store.copying import copy_rows
from recon.store.lake import PACKED, AlteredError, Lake, fsync, write_durably

MANIFEST = "manifest.json"
TABLES = "tables.sqlite"
# These speak of processes and browsers that a restored workspace does not have.
_PASSING = (schema.store, schema.leases, schema.sessions, schema.beats)
KEPT_TABLES = [table for table in schema.metadata.sorted_tables if table not in _PASSING]
_BLOCK_BYTES = 1 << 20


class File(Record):
    sha256: str
    size_bytes: int
    written_ns: int
    """Of the original. With its size, this tells a later backup that it is the same file."""


class Manifest(Record):
    made_at: datetime
    revision: str
    files: dict[str, File]

    @property
    def size_bytes(self) -> int:
        return sum(file.size_bytes for file in self.files.values())


class Backup(NamedTuple):
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Backup":
        database.check_format(folder)
        try:
            manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
        except (FileNotFoundError, ValueError):
            raise UsageError(
                f"{folder} is not a finished backup: its {MANIFEST} is missing or damaged"
            ) from None
        if manifest.revision > schema.REVISION:
            raise UsageError(f"{folder} was written by a newer Recon; upgrade Recon")
        if TABLES not in manifest.files or not all(map(_is_inside, manifest.files)):
            raise UsageError(f"{folder / MANIFEST} does not list the files of a backup; use another backup")
        return cls(folder, manifest)


class Made(NamedTuple):
    manifest: Manifest
    linked: int
    findings: list[str]
    """What the workspace had lost already."""


def make(
    root: Path, folder: Path, now: datetime, earlier: Backup | None = None, progress: Progress = silent
) -> Made:
    """Files that `earlier` has are linked to its copies."""
    if not (root / "var" / "store").exists():
        database.check_format(root / "var")
        raise UsageError(f"{root} has no store to back up; name a workspace with --workspace")
    control, lake = Control(root / "var"), Lake(root / "var")
    if folder.resolve().is_relative_to(control.var.resolve()):
        raise UsageError(f"{folder} is inside {control.var}; put the backup elsewhere")
    with filling(folder):
        folder.chmod(0o700)
        wanted = _save_tables(control, folder / TABLES)
        originals = {f"config/{name}": root / name for name in _config_files(root)}
        originals |= {f"lake/{lake.relative(path)}": path for path in _lake_files(lake)}
        files, linked = {TABLES: copy_file(folder / TABLES, None)}, set()
        with progress("files", len(originals)) as advance:
            for name, original in originals.items():
                with suppress(FileNotFoundError):  # A failed attempt or a prune has removed it.
                    same = earlier and _link(earlier, name, original, folder / name)
                    files[name] = same or copy_file(original, folder / name)
                    linked.update([name] if same else [])
                advance(1)
        manifest = Manifest(made_at=now, revision=schema.REVISION, files=files)
        _seal(folder, manifest)
    return Made(manifest, len(linked), list(_findings(wanted, files, Lake(folder), linked)))


@contextmanager
def filling(folder: Path) -> Iterator[None]:
    """A folder that is new or empty, and is left empty if the block fails."""
    if folder.exists() and _contents(folder):
        raise UsageError(f"{folder} is not empty, and nothing is overwritten; move it away, or name another")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        for path in _contents(folder):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        raise


@contextmanager
def tables_in(path: Path) -> Iterator[Connection]:
    engine = create_engine(URL.create("sqlite", database=str(path)), poolclass=NullPool)
    with explaining(engine, str(path)).begin() as connection:
        yield connection


def copy_file(original: Path, copy: Path | None, advance: Advance = lambda _: None) -> File:
    """Without a `copy`, it is only measured."""
    sha256 = hashlib.sha256()
    if copy:
        copy.parent.mkdir(parents=True, exist_ok=True)
    with original.open("rb") as source, copy.open("xb") if copy else Path(os.devnull).open("wb") as target:
        written_ns = os.fstat(source.fileno()).st_mtime_ns
        while block := source.read(_BLOCK_BYTES):
            sha256.update(block)
            target.write(block)
            advance(len(block))
        return File(sha256=sha256.hexdigest(), size_bytes=source.tell(), written_ns=written_ns)


def _save_tables(control: Control, path: Path) -> set[str]:
    """Returns the names of the files that the days refer to."""
    with tables_in(path) as target:
        database.create_tables(target)
        events.table.create(target)
        # Before the desk's tables, or an event could be settled here and its ticket missing there.
        with closing(events.Events(control.var)) as stored, stored.reading() as source:
            copy_rows(source, target, [events.table])
        with control.engine.connect() as source:
            copy_rows(source, target, KEPT_TABLES)
        wanted: set[str] = set()
        for record in target.scalars(select(schema.days.c.record)):
            wanted.update(f"lake/raw/{sha256[:2]}/{sha256}" for sha256 in references.RAW.findall(record))
            wanted.update(f"lake/{path}" for path in references.DERIVED.findall(record))
        return wanted


def _config_files(root: Path) -> list[str]:
    """Key files are secrets, and stay out."""
    scopes = tomllib.loads((root / CONFIG).read_text(encoding="utf-8-sig")).get("scope", [])
    listed = [scope["merchants"] for scope in scopes if isinstance(scope.get("merchants"), str)]
    return [CONFIG, *(Path(name).as_posix() for name in listed if _is_inside(name))]


def _lake_files(lake: Lake) -> list[Path]:
    """Indexes are a cache."""

    def fail_unless_gone(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    folders = os.walk(lake.root, onerror=fail_unless_gone, followlinks=True)
    found = [
        Path(above, name) for above, _, names in folders for name in names if not name.endswith(".index")
    ]
    # A prune may pack a raw file at any moment, even between two entries of a listing.
    raw = [*(path for path in found if path.parent.parent == lake / "raw"), *(lake / "raw").glob("*/*")]
    return list(dict.fromkeys([*found, *raw, *(path.with_suffix(PACKED) for path in raw)]))


def _link(earlier: Backup, name: str, original: Path, link: Path) -> File | None:
    """Never to the original, which would share its fate."""
    file, copy, stat = earlier.manifest.files.get(name), earlier.folder / name, original.stat()
    is_same = file and (file.size_bytes, file.written_ns) == (stat.st_size, stat.st_mtime_ns)
    if not (is_same and copy.exists() and copy.stat().st_size == stat.st_size):
        return None
    link.parent.mkdir(parents=True, exist_ok=True)
    link.hardlink_to(copy)
    return file


def _seal(folder: Path, manifest: Manifest) -> None:
    """The manifest comes last, so a backup that has one is whole."""
    write_durably(folder / "format_version", f"{database.FORMAT_VERSION}\n")
    for path in folder.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o400)
        fsync(path)
    write_durably(folder / MANIFEST, manifest.model_dump_json())
    (folder / MANIFEST).chmod(0o400)
    fsync(folder.parent)


def _findings(wanted: set[str], files: dict[str, File], copies: Lake, linked: set[str]) -> Iterator[str]:
    present = {name.removesuffix(PACKED) for name in files}
    yield from (f"var/{name} is missing" for name in sorted(wanted - present))
    for name, file in files.items():
        if re.fullmatch("lake/raw/../[0-9a-f]{64}", name) and not name.endswith(file.sha256):
            yield f"var/{name} was altered"
        elif name.endswith(PACKED) and name.startswith("lake/raw/") and name not in linked:
            try:
                copies.check_raw(Path(name).stem)
            except AlteredError:
                yield f"var/{name} was altered"


def _is_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def _contents(folder: Path) -> list[Path]:
    """A volume's own folder does not count."""
    return [path for path in folder.iterdir() if path.name != "lost+found"]
