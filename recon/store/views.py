"""`var/recon.duckdb`: views over the current files, built aside and swapped in whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from recon.model.digest import digest
from recon.model.errors import writing_to
from recon.store import duck
from recon.store.control import Control

DATABASE = "recon.duckdb"


def refresh(control: Control) -> None:
    """Rebuild the file if a day or the desk has changed, the workspace has moved, or someone wrote to it."""
    var = control.var
    database, log, built_from = var / DATABASE, var / f"{DATABASE}.wal", var / "views.built"

    def contents() -> str:
        scripts = [duck.script(__package__, name) for name in ("views", "desk_views")]
        return digest(str(var), control.generations(), control.audit_head(), scripts)

    def file_state(file: Path) -> str:
        stat = file.stat() if file.exists() else None
        return digest(stat and (stat.st_size, stat.st_mtime_ns), log.exists())

    def is_current() -> bool:
        return built_from.exists() and built_from.read_text() == contents() + file_state(database)

    if is_current():
        return
    # Loads Polars, which a query of current views can do without.
    from recon.store.view_builder import build

    with (
        writing_to(var),
        control.backend.alone(var, "views") as check_lock,
        TemporaryDirectory(dir=var / "locks") as folder,
    ):
        if is_current():
            return
        built, draft = contents(), Path(folder) / DATABASE
        with duck.connect(Path(folder), draft) as db:
            build(db, control)
            db.execute("checkpoint")  # Closing does this too, but keeps quiet about a full disk.
        check_lock()
        # A log left by a client that wrote to the old file would be replayed into the new one.
        log.unlink(missing_ok=True)
        built += file_state(draft)
        draft.replace(database)
        built_from.write_text(built)


@contextmanager
def connect(control: Control) -> Iterator[duck.Connection]:
    """A read-only connection to current views."""
    refresh(control)
    with TemporaryDirectory() as folder, duck.connect(Path(folder)) as db:
        # Attached, because a process that opens one path twice is given the first file again.
        db.execute(f"attach {duck.quote(control.var / DATABASE)} as recon (read_only); use recon")
        db.execute("set preserve_insertion_order = true")
        yield db
