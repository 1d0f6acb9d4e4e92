"""One round of clearing: decide again what the changed days reach, and write the days' results."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from recon.matchers.channel import passes
from recon.matchers.clearing.calendar import Calendar
from recon.matchers.clearing.reach import reach
from recon.model.day import Day, Figures, Matching, Result
from recon.model.errors import ConservationError
from recon.model.kinds import KINDS, SIDES
from recon.store import duck

# Up to this many rows are fetched into memory once. More are streamed from their files.
_FETCH_ONCE_ROWS = 1_000_000

Files = defaultdict[date, list[str]]


class Round:
    def __init__(self, calendar: Calendar, db: duck.Connection, folder: Path) -> None:
        self._calendar, self._scope, self._db, self._folder = calendar, calendar.scope, db, folder
        self._files: dict[str, Files] = {"cases": defaultdict(list), "rulings": defaultdict(list)}

    def clear(self) -> list[Day]:
        """The days whose results changed, ready to be published together."""
        decided = self._decide()
        rewritten = self._carry_over(decided)
        for table in self._files:
            self._view(
                f"written_{table}", table, (path for paths in self._files[table].values() for path in paths)
            )
        return [
            self._cleared(sums)
            for sums in duck.records(self._run("figures"))
            if sums["business_date"] in rewritten
        ]

    def _decide(self) -> list[date]:
        calendar, scope, db = self._calendar, self._scope, self._db
        found = reach(calendar)
        days = sorted({*calendar.changed, *found.touched["business_date"].unique()})
        db.execute(duck.script("recon.store", "results"))
        duck.bind(
            db, changed=calendar.changed, lookback_days=scope.lookback_days, grace=scope.longest_grace_days
        )
        duck.load(db, "touched", found.touched)
        duck.load(db, "lone", found.lone)
        self._readiness([*days, *self._with("pending", scope.longest_grace_days)])
        self._view("old_cases", "cases", calendar.stored("cases", calendar.near(days, scope.lookback_days)))
        self._run("links")
        self._entries(days, found.touched.height + found.lone.height)
        passes.prepare(db, scope)
        if not found.touched.is_empty():
            self._run("gather")
            passes.place(db, scope)
            self._run("rulings")
        del found
        passes.judge(db)
        self._run("states")
        self._view("new_cases", "cases", self._write("cases", "decided"))
        if case := self._run("unbalanced").fetchone():
            raise ConservationError(
                f"{scope.key} {case[0]}: case {case[1]} does not hold the rows ruled into it"
            )
        return days

    def _carry_over(self, decided: list[date]) -> set[date]:
        calendar = self._calendar
        rewritten = {*decided, *self._with("pending", self._scope.longest_grace_days)}
        if self._with("cleared", self._scope.lookback_days):
            reopened = """
                select distinct business_date from old_cases semi join new_cases using (difference_id)
                where state = 'cleared'
            """
            rewritten.update(day for (day,) in self._db.execute(reopened).fetchall())
        duck.bind(self._db, rewritten=sorted(rewritten))
        self._view("old_cases", "cases", old_cases := calendar.stored("cases", rewritten))
        self._view("old_rulings", "rulings", calendar.stored("rulings", rewritten))
        self._run("carried")
        if old_cases:
            self._write("cases", "carried")
        self._write("rulings", "(from new_rulings union all from kept_rulings)")
        return rewritten

    def _cleared(self, sums: dict[str, Any]) -> Day:
        calendar, business_date = self._calendar, sums["business_date"]
        matching = calendar.matchings[business_date]
        _check_conserved(f"{self._scope.key} {business_date}", matching, sums)
        figures = Figures.model_validate(
            sums | {"matched": sums["matched"] + matching.twin_count - sums["bill_twins"]}
        )
        cases, rulings = (tuple(files[business_date]) for files in self._files.values())
        day = calendar.days[business_date].but(
            result=Result(matching=matching, cases=cases, rulings=rulings, figures=figures)
        )
        if business_date in calendar.changed:
            return day.but(
                dirty=False, status="matched" if calendar.will_be_matched(business_date) else day.status
            )
        return day

    def _with(self, state: str, within_days: int) -> list[date]:
        """The days near a changed one that have differences in this state."""
        near = (self._calendar.days[day] for day in self._calendar.near(self._calendar.changed, within_days))
        return [day.business_date for day in near if day.result and getattr(day.result.figures, state)]

    def _entries(self, days: list[date], wanted: int) -> None:
        """Define `bill_entries` and `local_entries`: at least the touched and the lone rows."""
        for side in SIDES:
            paths = [self._calendar.lake / self._calendar.matchings[day].entries[side].path for day in days]
            duck.load(
                self._db, f"{side}_files", pl.DataFrame({"business_date": days, "filename": map(str, paths)})
            )
            rows = f"""
                select * exclude (filename, file_row_number), file_row_number::integer as row_no
                from {duck.parquet("entries", paths)} join {side}_files using (filename)
            """
            if wanted > _FETCH_ONCE_ROWS:
                self._db.execute(f"create view {side}_entries as {rows}")
                continue
            # The condition on the number alone is the one that DuckDB can apply while it scans.
            self._db.execute(f"""
                create table {side}_entries as
                from ({rows} where file_row_number in (select row_no from wanted where side = '{side}'))
                semi join (from wanted where side = '{side}') using (business_date, row_no)
            """)

    def _readiness(self, days: Iterable[date]) -> None:
        graces = {kind: self._scope.grace_days_of(kind) for kind in KINDS}
        rows = []
        for day in set(days):
            readiness = {grace: self._calendar.readiness(day, grace) for grace in set(graces.values())}
            rows += [
                (day, kind, readiness[grace], self._calendar.matchings[day].version)
                for kind, grace in graces.items()
            ]
        schema = {"business_date": pl.Date, "kind": pl.String, "readiness": pl.String, "version": pl.Int32}
        duck.load(self._db, "days", pl.DataFrame(rows, schema, orient="row"))

    def _view(self, name: str, table: str, paths: Iterable[str]) -> None:
        files = duck.parquet(table, (self._calendar.lake / path for path in paths))
        self._db.execute(
            f"create or replace view {name} as select * exclude (filename, file_row_number) from {files}"
        )

    def _write(self, table: str, rows: str) -> list[str]:
        """Write rows in the table's stored schema, a file for each day."""
        columns = ", ".join(
            f'"{name}"::{dtype} as "{name}"'
            for name, dtype, *_ in self._db.execute(f"describe no_{table}").fetchall()
        )
        target = self._folder / f"{table}-{len(list(self._folder.iterdir()))}"
        self._db.execute(f"""
            copy (select {columns} from (from no_{table} union all by name from {rows}))
            to {duck.quote(target)}
            (format parquet, compression lz4, partition_by business_date, write_partition_columns)
        """)
        written = []
        for path in sorted(target.glob("*/*.parquet")):
            written.append(self._calendar.lake.relative(path))
            self._files[table][date.fromisoformat(path.parent.name.partition("=")[2])].append(written[-1])
        return written

    def _run(self, step: str) -> duck.Connection:
        return self._db.execute(duck.script(__package__, step))


def _check_conserved(day: str, matching: Matching, sums: dict[str, Any]) -> None:
    for side, entries in matching.entries.items():
        rows = matching.twin_count + sums[f"{side}_rows"] + sums[f"ruled_{side}_rows"]
        amount = matching.twin_amount + sums[f"{side}_amount"] + sums[f"ruled_{side}_amount"]
        captured = sum(total.amount for total in entries.totals)
        if (rows, amount) != (entries.rows, captured):
            raise ConservationError(
                f"{day}: the {side} side has {entries.rows} rows and {captured} minor units, "
                f"but its outcomes have {rows} and {amount}"
            )
    if sums["ruled_twice"] or sums["bill_twins"] != sums["local_twins"]:
        raise ConservationError(f"{day}: a row has two outcomes")
