"""Make room in `var/`. Each step is whole by itself, so a kill loses nothing and the next prune goes on."""

import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select

from recon.model.progress import Progress, silent
from recon.store import key_index, references, schema, views
from recon.store.lake import PACKED, AlteredError
from recon.store.run import Run

GRACE = timedelta(days=7)
"""For analysts' open connections and running backups."""
KEPT_RUNS = timedelta(days=30)
# Marks are left: they are small, and named for their content, so a run may take an old one up again.
_AREAS = ("entries", "matchings", "results", "changes")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_RUNS_AT_ONCE = 1000


@dataclass
class Tally:
    files: int = 0
    size_bytes: int = 0


@dataclass
class Pruned:
    superseded: Tally = field(default_factory=Tally)
    caches: Tally = field(default_factory=Tally)
    compressed: Tally = field(default_factory=Tally)
    """As they were before."""
    freed_bytes: int = 0
    """A dry run compresses nothing, so it cannot count what that would free."""
    runs: int = 0
    findings: list[str] = field(default_factory=list)


class Pruning:
    def __init__(self, run: Run, *, is_dry: bool, progress: Progress = silent) -> None:
        self._run, self._lake, self._var = run, run.lake, run.control.var
        self._is_dry, self._progress = is_dry, progress
        self._now, self._done = run.clock(), Pruned()

    def prune(self, compress_after: timedelta) -> Pruned:
        """Removing comes first, as compressing takes room."""
        if not self._is_dry:
            views.refresh(self._run.control)
        with self._progress("looking for what is in use", None), self._run.control.engine.connect() as db:
            # Until it is published, nothing refers to an attempt, and its run may have been asleep for long.
            starts = select(schema.runs.c.started_at).where(self._is_unburied())
            settled = min([self._now - GRACE, *db.scalars(starts)])
            needed, busy = references.needed(db, self._lake), _dates_changed(db, self._now - GRACE)
        with self._progress("removing", None):
            for area in _AREAS:
                for attempt in sorted((self._lake / area).glob("*/*")):
                    with suppress(FileNotFoundError):  # An attempt that fails removes itself.
                        self._sweep(attempt, needed, busy, settled)
            self._drop_caches()
            if not self._is_dry:
                self._drop_aliases(needed)
            self._drop_runs()
        self._compress(self._now - compress_after)
        return self._done

    def _sweep(self, attempt: Path, needed: set[str], busy: set[str], settled: datetime) -> None:
        """A file was superseded no later than the last change to any day or snapshot of its date."""
        inside = sorted(attempt.rglob("*"), reverse=True)
        indexes = [path for path in inside if path.suffix == ".index"]
        files = {self._lake.relative(p): p for p in inside if p.is_file() and p.suffix != ".index"}
        if not self._are_older(files.values() or [attempt], settled):
            return
        # A round's results are of many days, and the last date in a file's path is its own.
        kept = {name for name in files if name in needed or _DATE.findall(name)[-1] in busy}
        # No reference to a name of another form would have been found.
        kept |= {name for name in files if not references.DERIVED.fullmatch(f'"{name}"')}
        stale = [
            path for path in indexes if not path.match(f"*.{key_index.TAG}.index") and self._is_idle(path)
        ]
        self._remove(stale if kept else indexes, self._done.caches)
        self._remove((path for name, path in files.items() if name not in kept), self._done.superseded)
        for folder in () if self._is_dry else (*inside, attempt):
            if folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()

    def _drop_caches(self) -> None:
        """Indexes of ids by other hashes, and the drafts of processes that were killed."""
        own = self._var / "cache" / f"ids.{key_index.TAG}"
        patterns = "cache/ids.*", "cache/tmp*", "locks/tmp*", "scratch/tmp*"
        for folder in {found for pattern in patterns for found in self._var.glob(pattern)} - {own}:
            with suppress(FileNotFoundError):
                # An index that has lost its contents is built again, and one that has lost a segment fails.
                files = sorted(
                    filter(Path.is_file, folder.rglob("*")), key=lambda path: path.suffix != ".json"
                )
                if self._are_older([folder], self._now - GRACE) and all(map(self._is_idle, files)):
                    self._remove(files, self._done.caches)
                    if not self._is_dry:
                        shutil.rmtree(folder)

    def _drop_aliases(self, needed: set[str]) -> None:
        """That of a lost file stays, for when the file is brought back from a backup."""
        for alias in (self._var / views.ALIASES).glob("*/*/*/*"):
            if not alias.exists() and str(alias.readlink()).rpartition("../lake/")[2] not in needed:
                alias.unlink()

    def _drop_runs(self) -> None:
        runs = schema.runs.c
        keys = [key for table in schema.metadata.sorted_tables for key in table.foreign_keys]
        unused = select(runs.id).where(
            runs.heartbeat_at < self._now - KEPT_RUNS,
            ~self._is_unburied(),
            *(~exists().where(key.parent == runs.id) for key in keys if key.column is runs.id),
        )
        with self._run.control.engine.connect() as connection:
            ids = connection.scalars(unused).all()
        self._done.runs = len(ids)
        for start in () if self._is_dry else range(0, len(ids), _RUNS_AT_ONCE):
            still_unused = unused.where(runs.id.in_(ids[start : start + _RUNS_AT_ONCE])).correlate(None)
            with self._run.control.writer.begin() as connection:
                connection.execute(delete(schema.runs).where(runs.id.in_(still_unused)))

    def _compress(self, before: datetime) -> None:
        plain = (path for path in (self._lake / "raw").glob("*/*") if path.suffix != PACKED)
        old = {path: path.stat().st_size for path in plain if self._are_older([path], before)}
        with self._progress("compressing", sum(old.values())) as advance:
            for path, size_bytes in old.items():
                try:
                    if not self._is_dry:
                        self._done.freed_bytes += size_bytes - self._lake.pack(path.name, self._run.scratch)
                    self._done.compressed.files += 1
                    self._done.compressed.size_bytes += size_bytes
                except AlteredError as error:
                    self._done.findings.append(str(error))
                advance(size_bytes)

    def _remove(self, files: Iterable[Path], tally: Tally) -> None:
        for path in files:
            size_bytes = path.stat().st_size
            if not self._is_dry:
                path.unlink()
            tally.files += 1
            tally.size_bytes += size_bytes
            self._done.freed_bytes += size_bytes

    def _is_unburied(self) -> ColumnElement[bool]:
        """This run has removed the folders of the dead ones."""
        return schema.runs.c.id.in_([folder.name for folder in self._run.scratch.parent.iterdir()])

    def _is_idle(self, cache: Path) -> bool:
        """A worker with other hashes may still be reading it."""
        stat = cache.stat()
        return max(stat.st_atime, stat.st_mtime) < (self._now - GRACE).timestamp()

    @staticmethod
    def _are_older(paths: Iterable[Path], than: datetime) -> bool:
        return all(path.stat().st_mtime < than.timestamp() for path in paths)


def _dates_changed(connection: Connection, since: datetime) -> set[str]:
    """By a run that has been heard from since then."""
    runs = schema.runs.c
    is_recent = func.coalesce(runs.finished_at, runs.heartbeat_at) >= since
    return {
        str(on)
        for table in (schema.days, schema.snapshots)
        for on in connection.scalars(
            select(table.c.business_date).join(schema.runs).where(is_recent).distinct()
        )
    }
