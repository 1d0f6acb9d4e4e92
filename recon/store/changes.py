"""What a new version of a day's bill or export changed, row by row."""

from pathlib import Path

from recon.model.day import Change, Day, Entries
from recon.model.kinds import Side
from recon.store import duck
from recon.store.lake import Lake


def record(lake: Lake, scratch: Path, day: Day, side: Side, old: Entries, new: Entries) -> Change:
    with duck.connect(scratch) as db, lake.attempt("changes", day.business_date) as folder:
        for name, entries in (("old_rows", old), ("new_rows", new)):
            db.execute(f"create view {name} as from {duck.parquet('entries', [lake / entries.path])}")
        duck.bind(db, version=day.version, side=side)
        db.execute(duck.script(__package__, "changes"))
        db.execute(f"copy changes to {duck.quote(folder / 'changes.parquet')} (compression lz4)")
        counts = dict(db.execute("select change, count(*) from changes group by change").fetchall())
    return Change(
        version=day.version,
        side=side,
        **{change: counts.get(change, 0) for change in ("added", "removed", "changed")},
        amount=new.moved(day.currency) - old.moved(day.currency),
        path=lake.relative(folder / "changes.parquet"),
    )
