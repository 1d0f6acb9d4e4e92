"""Make a workspace from a backup, on the database that the environment names."""

from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection

from recon.model.errors import ReconError
from recon.model.progress import Advance, Progress, silent
from recon.store import database, events, restores, schema
from recon.store.backup import KEPT_TABLES, TABLES, Backup, copy_file, filling, tables_in
from recon.store.copying import copy_rows
from recon.store.lake import Lake


class DamagedError(ReconError):
    """A backup's file is not what its manifest says."""


def check(backup: Backup, progress: Progress = silent) -> None:
    with progress("checking", backup.manifest.size_bytes) as advance:
        for name in backup.manifest.files:
            _take(backup, name, None, advance)


def restore(backup: Backup, root: Path, now: datetime, progress: Progress = silent) -> None:
    """The store comes last, in one transaction. Until then, other commands refuse the folder."""
    var, lake = root / "var", Lake(root / "var")
    database.check_format(var)
    with filling(var):
        lake.root.mkdir()
        database.check_vacant(var)
        with TemporaryDirectory(dir=var) as scratch:
            with progress("files", backup.manifest.size_bytes) as advance:
                for name in backup.manifest.files:
                    _take(backup, name, (var if name.startswith("lake/") else Path(scratch)) / name, advance)
            for path in (lake / "raw").glob("*/*"):
                path.chmod(path.stat().st_mode & 0o444)
            lake.sync(lake.root.rglob("*"))
            _add_config(Path(scratch, "config"), root)
            with tables_in(Path(scratch, TABLES)) as source:
                if backup.manifest.revision != schema.REVISION:
                    database.migrate(source)
                database.create_database(var, lambda target: _fill(source, target, var, now))


def _take(backup: Backup, name: str, copy: Path | None, advance: Advance) -> None:
    path = backup.folder / name
    if not path.is_file():
        raise DamagedError(f"{path} is missing; use another backup")
    if copy_file(path, copy, advance).sha256 != backup.manifest.files[name].sha256:
        raise DamagedError(f"{path} has changed since the backup was made; use another backup")


def _add_config(saved: Path, root: Path) -> None:
    """What the workspace has is likely to be newer."""
    for path in saved.rglob("*"):
        if path.is_file() and not (own := root / path.relative_to(saved)).exists():
            copy_file(path, own)


def _fill(source: Connection, target: Connection, var: Path, now: datetime) -> None:
    copy_rows(source, target, KEPT_TABLES)
    restores.record(target, now)
    with events.creating(var, target) as beside:
        copy_rows(source, beside, [events.table])
