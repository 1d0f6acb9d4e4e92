"""A DuckDB connection for one step of clearing, and the files that it reads and writes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from uuid import uuid4

import polars as pl

from recon.matchers.clearing.calendar import Calendar, Table
from recon.model.day import Items
from recon.model.kinds import SIDES
from recon.store import duck

Written = list[tuple[date, str]]

_FILES = pl.Schema(
    {"business_date": pl.Date, "filename": pl.String, "own_rows": pl.Int64}
    | dict.fromkeys(("read_at", "looked_up_at"), pl.Datetime("us", "UTC"))
)


class Workbench:
    def __init__(self, calendar: Calendar, db: duck.Connection, folder: Path) -> None:
        self.db, self._calendar, self._folder = db, calendar, folder

    @classmethod
    @contextmanager
    def open(cls, calendar: Calendar, folder: Path, scratch: Path) -> Iterator["Workbench"]:
        with duck.borrow(scratch) as db:
            bench, scope = cls(calendar, db, folder), calendar.scope
            duck.bind(
                db,
                changed=calendar.changed,
                lookback_days=scope.lookback_days,
                grace=scope.longest_grace_days,
            )
            bench.run("states")
            yield bench

    def run(self, step: str) -> duck.Connection:
        return self.db.execute(duck.script(__package__, step))

    def view(self, name: str, table: Table, paths: Iterable[str]) -> None:
        files = duck.parquet(table, (self._calendar.lake / path for path in paths))
        self.db.execute(
            f"create or replace view {name} as select * exclude (filename, file_row_number) from {files}"
        )

    def notes(self, name: str, days: Iterable[date]) -> str:
        """A table of what matching these days alone has noted."""
        paths = (self._calendar.lake / self._calendar.matchings[day].notes[name] for day in days)
        return f"(select * exclude (filename, file_row_number) from {duck.parquet(name, paths)})"

    def fetch_entries(self, days: list[date], *, keep: bool) -> None:
        """Define `bill_entries` and `local_entries`: the `wanted` rows. `keep` is for reading them twice."""
        matchings = [self._calendar.matchings[day] for day in days]
        for side in SIDES:
            paths = [self._calendar.lake / matching.entries[side].path for matching in matchings]
            files = [
                (day, str(path), m.unasked(side).rows, m.read_at, m.looked_up_at)
                for day, path, m in zip(days, paths, matchings, strict=True)
            ]
            duck.load(self.db, f"{side}_files", pl.DataFrame(files, _FILES, orient="row"))
            self.db.execute(
                duck.script(__package__, "fetch").format(
                    relation="table" if keep else "view", side=side, entries=duck.parquet("entries", paths)
                )
            )

    def describe_days(self, days: Iterable[date]) -> None:
        """Fill `days` with each day's version and, for each kind, the readiness of the days around it."""
        rows = [
            (day, kind, readiness, self._calendar.matchings[day].version)
            for day in days
            for kind, readiness in self._calendar.readiness(day).items()
        ]
        schema = {"business_date": pl.Date, "kind": pl.String, "readiness": pl.String, "version": pl.Int32}
        duck.load(self.db, "days", pl.DataFrame(rows, schema, orient="row"))

    def write(self, table: Table, rows: str, days: Collection[date]) -> Written:
        """Write rows of these days in the table's stored schema, a file for each day that has any."""
        described = self.db.execute(f"describe no_{table}").fetchall()
        columns = ", ".join(f'"{name}"::{dtype} as "{name}"' for name, dtype, *_ in described)
        folder = self._folder / f"{table}-{uuid4().hex[:12]}"
        target, split = folder, "partition_by business_date, write_partition_columns"
        if len(days) == 1:  # Twice as fast, and large days come one at a time.
            target, split = folder / f"business_date={min(days)}" / "data.parquet", "write_empty_file false"
            target.parent.mkdir(parents=True)
        self.db.execute(f"""
            copy (select {columns} from (from no_{table} union all by name from {rows}))
            to {duck.quote(target)}
            (format parquet, compression lz4, row_group_size 32768, {split})
        """)
        return [
            (date.fromisoformat(path.parent.name.partition("=")[2]), self._calendar.lake.relative(path))
            for path in sorted(folder.glob("*/*.parquet"))
        ]


def cleared_on(db: duck.Connection, cases: str) -> defaultdict[date, dict[date, Items]]:
    """For each day among these cases, its cleared differences by the date that explained them."""
    found: defaultdict[date, dict[date, Items]] = defaultdict(dict)
    sums = db.execute(f"""
        select business_date, cleared_on, count(*), coalesce(sum(amount), 0)
        from {cases} where state = 'cleared' group by all order by all
    """)
    for day, on, rows, amount in sums.fetchall():
        found[day][on] = Items(rows=rows, amount=amount)
    return found
