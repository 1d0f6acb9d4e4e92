"""A DuckDB connection for one step of clearing, and the files that it reads and writes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any
from uuid import uuid4

import polars as pl

from recon.matchers.clearing.calendar import Calendar, Table
from recon.model.day import Items
from recon.model.kinds import SIDES
from recon.store import duck

Place = tuple[int, date]
"""A scope's number among those of the round, and one of its days."""
Files = dict[Place, list[str]]

PLACE = {"scope_no": pl.Int32, "business_date": pl.Date}
_FILES = pl.Schema(
    PLACE
    | {"filename": pl.String, "own_rows": pl.Int64}
    | dict.fromkeys(("read_at", "looked_up_at"), pl.Datetime("us", "UTC"))
)
_DAYS = pl.Schema(
    PLACE | {"kind": pl.String, "readiness": pl.String, "version": pl.Int32, "is_changed": pl.Boolean}
)


class Workbench:
    def __init__(self, calendars: Sequence[Calendar], db: duck.Connection, folder: Path) -> None:
        self.db, self._calendars, self._folder = db, calendars, folder
        self._lake = calendars[0].lake

    @classmethod
    @contextmanager
    def open(cls, calendars: Sequence[Calendar], folder: Path, scratch: Path) -> Iterator["Workbench"]:
        with duck.borrow(scratch) as db:
            bench, scope = cls(calendars, db, folder), calendars[0].scope
            duck.bind(db, lookback_days=scope.lookback_days, grace=scope.longest_grace_days)
            bench.run("states")
            yield bench

    def run(self, step: str) -> duck.Connection:
        return self.db.execute(duck.script(__package__, step))

    def view(self, name: str, table: Table, paths: Iterable[str], more: str = "") -> None:
        files = duck.parquet(table, (self._lake / path for path in paths))
        columns = f"* exclude (filename, file_row_number){more}"
        self.db.execute(f"create or replace view {name} as select {columns} from {files}")

    def view_of_scopes(self, name: str, table: Table, files: Files) -> None:
        """With each row's `scope_no`, which no file holds."""
        numbers = [number for (number, _), paths in files.items() for _ in paths]
        scope_no = f"{numbers}[file_index::integer + 1]" if numbers else "0"
        self.view(name, table, chain.from_iterable(files.values()), f", {scope_no} as scope_no")

    def notes(self, name: str, days: Iterable[date]) -> str:
        """A table of what matching these days alone has noted."""
        [calendar] = self._calendars
        paths = (self._lake / calendar.matchings[day].notes[name] for day in days)
        return f"(select * exclude (filename, file_row_number) from {duck.parquet(name, paths)})"

    def fetch_entries(self, places: Sequence[Place], *, keep: bool) -> None:
        """Define `bill_entries` and `local_entries`: the `wanted` rows. `keep` is for reading them twice."""
        matchings = [self._calendars[number].matchings[day] for number, day in places]
        for side in SIDES:
            paths = [self._lake / matching.entries[side].path for matching in matchings]
            files = [
                (*place, str(path), m.unasked(side).rows, m.read_at, m.looked_up_at)
                for place, path, m in zip(places, paths, matchings, strict=True)
            ]
            duck.load(self.db, f"{side}_files", pl.DataFrame(files, _FILES, orient="row"))
            # Scopes that read the same source have the same file.
            entries = duck.parquet("entries", dict.fromkeys(paths))
            self.db.execute(
                duck.script(__package__, "fetch").format(
                    relation="table" if keep else "view", side=side, entries=entries
                )
            )

    def describe_days(self, places: Iterable[Place]) -> None:
        """Fill `days` with each day's version and, for each kind, the readiness of the days around it."""
        rows = []
        for number, day in places:
            calendar = self._calendars[number]
            facts = calendar.matchings[day].version, day in calendar.changed
            rows += [(number, day, *each, *facts) for each in calendar.readiness(day).items()]
        duck.load(self.db, "days", pl.DataFrame(rows, _DAYS, orient="row"))

    def write(self, table: Table, rows: str, places: Collection[Place]) -> Files:
        """Write rows of these days in the table's stored schema, a file for each day that has any."""
        described = self.db.execute(f"describe no_{table}").fetchall()
        columns = ", ".join(f'"{name}"::{dtype} as "{name}"' for name, dtype, *_ in described)
        folder = self._folder / f"{table}-{uuid4().hex[:12]}"
        named = {f"day={day}_{number}": (number, day) for number, day in places}
        if len(places) == 1:  # Twice as fast, and large days come one at a time.
            target, split = folder / min(named) / "data.parquet", "write_empty_file false"
            target.parent.mkdir(parents=True)
        else:
            target, split = folder, "partition_by day"
            columns += ", concat(business_date, '_', scope_no) as day"
        self.db.execute(f"""
            copy (select {columns} from (from no_{table} union all by name from {rows}))
            to {duck.quote(target)}
            (format parquet, compression lz4, row_group_size 32768, {split})
        """)
        written: Files = {}
        for path in sorted(folder.glob("*/*.parquet")):
            written.setdefault(named[path.parent.name], []).append(self._lake.relative(path))
        return written


def cleared_on(db: duck.Connection, cases: str) -> defaultdict[Any, dict[date, Items]]:
    """For each day among these cases, its cleared differences by the date that explained them."""
    found: defaultdict[Any, dict[date, Items]] = defaultdict(dict)
    sums = db.execute(f"""
        select business_date, cleared_on, count(*), coalesce(sum(amount), 0)
        from {cases} where state = 'cleared' group by all order by all
    """)
    for day, on, rows, amount in sums.fetchall():
        found[day][on] = Items(rows=rows, amount=amount)
    return found
