"""What a new version of a day's bill or export changed, row by row."""

from pathlib import Path
from tempfile import TemporaryDirectory

from recon.model.day import Change, Day, Entries
from recon.model.kinds import Side
from recon.store import duck
from recon.store.key_index import buckets
from recon.store.lake import Lake


def record(lake: Lake, scratch: Path, day: Day, side: Side, old: Entries, new: Entries) -> Change:
    with duck.borrow(scratch) as db, lake.attempt("changes", day.business_date) as folder:
        for name, entries in (("old_rows", old), ("new_rows", new)):
            db.execute(f"create view {name} as from {duck.parquet('entries', [lake / entries.path])}")
        db.execute(duck.script(__package__, "versions"))
        _cancel_alike(db, scratch, len(buckets(max(old.rows, new.rows))))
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


def _cancel_alike(db: duck.Connection, scratch: Path, bucket_count: int) -> None:
    """Rows that are alike in both versions cancel. Only the `surplus` is ever fetched whole."""
    with TemporaryDirectory(dir=scratch) as folder:
        path = Path(folder) / "contents.parquet"
        db.execute(
            f"copy (select sign, content from versions) to {duck.quote(path)} (compression uncompressed)"
        )
        for bucket in range(bucket_count):
            db.execute(f"""
                insert into surplus
                select content, sum(sign) as excess from {duck.parquet("contents", [path])}
                where content % {bucket_count} = {bucket} group by content having excess <> 0
            """)
