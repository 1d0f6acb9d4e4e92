"""`var/recon.duckdb`: views over the current files, built aside and swapped in whole."""

from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

import polars as pl
from filelock import FileLock

from recon.model.day import Day, Figures
from recon.model.digest import digest
from recon.model.kinds import SIDES
from recon.model.money import to_major
from recon.store import duck
from recon.store.lake import Lake
from recon.store.run import Run

_SUMMARY = pl.Schema(
    dict.fromkeys(("merchant", "channel", "currency", "status", "reason"), pl.String)
    | {"business_date": pl.Date}
    | dict.fromkeys(("version", "matched_version", "channel_rows", "local_rows", "channel_amount", "local_amount", *Figures.model_fields), pl.Int64)
)


def path(var: Path) -> Path:
    return var / "recon.duckdb"


def refresh(run: Run) -> None:
    """Rebuild the file if a day has changed, the workspace has moved, or someone wrote to it."""
    var = run.workspace.var
    database, built_from = path(var), var / "locks" / "views.built"

    def state() -> str:
        stat = database.stat() if database.exists() else None
        return digest(stat and (stat.st_size, stat.st_mtime_ns))

    with FileLock(var / "locks" / "views"):
        wanted = digest(str(var), run.control.generations(), duck.script(__package__, "views"))
        if built_from.exists() and built_from.read_text() == wanted + state():
            return
        draft = run.scratch / uuid4().hex / database.name
        draft.parent.mkdir()
        with duck.connect(run.scratch, draft) as db:
            _build(db, run.lake, run.control.days())
        # A log left by a client that wrote to the old file would be replayed into the new one.
        Path(f"{database}.wal").unlink(missing_ok=True)
        draft.replace(database)
        built_from.write_text(wanted + state())


def _build(db: duck.Connection, lake: Lake, days: list[Day]) -> None:
    files = pl.DataFrame(
        [(day.scope, day.business_date, name, str(lake / file)) for day in days for name, file in _files(day)],
        {"scope": pl.String, "business_date": pl.Date, "name": pl.String, "filename": pl.String},
        orient="row",
    )
    db.execute("begin; create schema store; use store")
    db.execute(duck.script(__package__, "results"))
    duck.load(db, "files", files)
    duck.load(db, "all_days", pl.DataFrame([day.summary() for day in days], _SUMMARY))
    for name in (*SIDES, "twins", "cases", "rulings"):
        paths = map(Path, files.filter(name=name)["filename"].unique(maintain_order=True))
        scan = duck.parquet("entries" if name in SIDES else name, paths)
        db.execute(f"""
            create view store.{name}_rows as
            select scope, f.business_date as day, r.*
            from {scan} r
            join store.files f on f.name = '{name}' and f.filename = r.filename
        """)
    db.execute(_major_macro(days))
    db.execute("use main")
    db.execute(duck.script(__package__, "views"))
    db.execute("commit")


def _files(day: Day) -> Iterator[tuple[str, str]]:
    if result := day.result:
        yield from ((side, entries.path) for side, entries in result.matching.entries.items())
        yield "twins", result.matching.twins
        yield from (("cases", file) for file in result.cases)
        yield from (("rulings", file) for file in result.rulings)


def _major_macro(days: list[Day]) -> str:
    """Exact decimals, with as many places as the finest currency in use."""
    matchings = [day.result.matching for day in days if day.result]
    seen = {total.currency for matching in matchings for side in matching.entries.values() for total in side.totals}
    units = " ".join(f"when '{code}' then {to_major(1, code)}" for code in sorted({"CNY", *seen, *(day.currency for day in days)}))
    return f"create macro store.major(amount, currency) as amount::decimal(19, 0) * case currency {units} end"
