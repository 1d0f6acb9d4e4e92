"""One round of clearing: decide again what the changed days reach, and write the days' results."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl

from recon.matchers.channel import passes
from recon.matchers.clearing.calendar import Calendar, Table
from recon.matchers.clearing.decided_rows import Decided
from recon.matchers.clearing.pieces import ROWS_AT_ONCE, cut, joined
from recon.matchers.clearing.reach import Reach, reach
from recon.matchers.clearing.workbench import PLACE, Files, Place, Workbench, cleared_on
from recon.model.day import Day, Figures, Items, Marks, Matching
from recon.model.errors import ConservationError
from recon.model.flows import Flows
from recon.store import balances, duck, parquet
from recon.store.lake import Lake


class Round:
    """Of one scope, or of several with the same rules. Those share each query, and never a row."""

    def __init__(self, calendars: Sequence[Calendar], folder: Path, scratch: Path) -> None:
        self._calendars, self._rules, self._folders = calendars, calendars[0].scope, (folder, scratch)
        self._changed = [(n, day) for n, calendar in enumerate(calendars) for day in calendar.changed]
        self._written: dict[Table, Files] = {"cases": {}, "rulings": {}}
        self._touched: list[pl.DataFrame] = []

    def clear(self) -> list[Day]:
        """The days whose results changed. Each scope's are to be published together."""
        for piece in joined(self._undecided()):
            self._decide(piece, Decided(self._calendars[0]))
        with Workbench.open(self._calendars, *self._folders) as bench:
            self._add_overpaid(bench)
            rewritten = self._carry_over(bench)
            self._read_back(bench, rewritten)
            figures = {sums["business_date"]: sums for sums in duck.records(bench.run("figures"))}
            explained = cleared_on(bench.db, "written_cases")
        return [self._cleared(place, figures[n], explained[n]) for n, place in enumerate(rewritten)]

    def _undecided(self) -> Iterator[Reach]:
        """The pieces that no decision bears on. Any other goes at once, as decisions name no scope."""
        for number, calendar in enumerate(self._calendars):
            whole = reach(calendar, decided := Decided(calendar))
            scope_no = pl.lit(number, pl.Int32).alias("scope_no")
            whole = Reach(whole.touched.with_columns(scope_no), whole.lone.with_columns(scope_no))
            self._touched.append(whole.touched)
            for piece in cut(calendar, whole) if whole.rows else ():
                if decided.decisions:
                    self._decide(piece, decided)
                else:
                    yield piece
            calendar.drop_indexes()

    def _decide(self, piece: Reach, decided: Decided) -> None:
        """Write a case for each lone link, and for whatever the passes make of the touched rows."""
        places = sorted(_places(piece.touched) | _places(piece.lone))
        with Workbench.open(self._calendars, *self._folders) as bench:
            self._judge(bench, piece, places, decided)
            bench.describe_days(places)
            bench.view_of_scopes("old_cases", "cases", self._stored("cases", places))
            bench.run("decided")
            cases = self._write(bench, "cases", "decided", places)
            if piece.touched.height:
                self._write(bench, "rulings", "new_rulings", places)
                bench.view_of_scopes("new_cases", "cases", cases)
                if unbalanced := bench.run("unbalanced").fetchone():
                    number, day, case, *_ = unbalanced
                    raise ConservationError(
                        f"{self._name((number, day))}: case {case} does not hold the rows ruled into it"
                    )

    def _judge(self, bench: Workbench, piece: Reach, places: list[Place], decided: Decided) -> None:
        # Rows that keys connect cannot be cut apart, and not all of the passes' work can spill.
        if piece.touched.height > 2 * ROWS_AT_ONCE:
            bench.db.execute(
                f"set memory_limit = '{duck.MEMORY_MB * piece.touched.height // (2 * ROWS_AT_ONCE)}MB'"
            )
        duck.load(bench.db, "touched", piece.touched)
        duck.load(bench.db, "lone", piece.lone)
        bench.run("lone_links")
        bench.fetch_entries(places, keep=piece.touched.height > 0)
        decided.load(bench.db)
        passes.prepare(bench.db, [calendar.scope for calendar in self._calendars])
        if piece.touched.height:
            bench.run("gather")
            passes.place(bench.db, self._rules)
            bench.run("rulings")
        passes.judge(bench.db)
        if marks := self._marks("mismatches", places):
            bench.view_of_scopes("marks", "cases", marks)
            passes.mark(bench.db)

    def _add_overpaid(self, bench: Workbench) -> None:
        """These cases hold no rows, so only a change of their own day decides them again."""
        if marks := self._marks("overpaid", self._changed):
            bench.view_of_scopes("marks", "cases", marks)
            bench.describe_days(marks)
            bench.run("overpaid")
            self._write(bench, "cases", "overpaid", marks)

    def _carry_over(self, bench: Workbench) -> list[Place]:
        """Write what still holds of the old results of every day that the round changes. Returns those."""
        rules, touched = self._rules, pl.concat(self._touched)
        rewritten = {*self._changed, *_places(touched)}
        bench.view_of_scopes("new_cases", "cases", self._written["cases"])
        if with_cleared := self._having("cleared", rewritten, rules.lookback_days):
            bench.view_of_scopes("old_cases", "cases", self._stored("cases", with_cleared))
            rewritten.update(bench.run("reopened").fetchall())
        rewritten.update(self._having("pending", self._changed, rules.longest_grace_days))
        old = {table: files for table in self._written if (files := self._stored(table, rewritten))}
        if old:
            duck.load(bench.db, "touched", touched)
            bench.describe_days(rewritten)
        for table, files in old.items():
            bench.view_of_scopes(f"old_{table}", table, files)
            bench.run(f"carried_{table}")
            self._write(bench, table, f"carried_{table}", files)
        return sorted(rewritten)

    def _read_back(self, bench: Workbench, rewritten: list[Place]) -> None:
        """Define what figures.sql reads, with each day's number in `rewritten` for its date."""
        duck.bind(bench.db, rewritten=list(range(len(rewritten))))
        duck.load(bench.db, "places", pl.DataFrame(rewritten, PLACE, orient="row").with_row_index("number"))
        for table, files in self._written.items():
            bench.view_of_scopes(f"stored_{table}", table, files)
            bench.db.execute(f"""
                create view written_{table} as select * replace (number as business_date)
                from stored_{table} join places using (scope_no, business_date)
            """)

    def _cleared(self, place: Place, sums: dict[str, Any], explained: dict[date, Items]) -> Day:
        calendar, business_date = self._calendars[place[0]], place[1]
        matching = calendar.matchings[business_date]
        figures = conserved_figures(self._name(place), matching, sums)
        cases, rulings = (files.get(place, ()) for files in self._written.values())
        twice = billed_twice(calendar.lake, matching, cases) if sums["billed_twice"] else {}
        return calendar.cleared(business_date, figures, explained, cases, rulings, twice)

    def _write(self, bench: Workbench, table: Table, rows: str, places: Collection[Place]) -> Files:
        written = bench.write(table, rows, places)
        for place, paths in written.items():
            self._written[table].setdefault(place, []).extend(paths)
        return written

    def _stored(self, table: Table, places: Iterable[Place]) -> Files:
        return {(n, day): paths for n, day in places if (paths := self._calendars[n].stored(table, [day]))}

    def _marks(self, name: Marks, places: Iterable[Place]) -> Files:
        return {
            (n, day): [path] for n, day in places if (path := self._calendars[n].days[day].marks.get(name))
        }

    def _having(self, state: str, centres: Iterable[Place], days: int) -> list[Place]:
        """The days near these that have differences in this state."""
        return [
            (number, day)
            for number, own in groupby(sorted(centres), key=lambda place: place[0])
            for day in self._calendars[number].near([centre for _, centre in own], days)
            if (result := self._calendars[number].days[day].result) and getattr(result.figures, state)
        ]

    def _name(self, place: Place) -> str:
        return f"{self._calendars[place[0]].scope.key} {place[1]}"


def _places(rows: pl.DataFrame) -> set[Place]:
    return set(rows.select(*PLACE).unique().rows())


def billed_twice(lake: Lake, matching: Matching, cases: Sequence[str]) -> Flows:
    """Imported rows come after the bill's own, and are in no statement."""
    surplus = parquet.scan(lake, *cases).filter(
        pl.col("category") == "duplicate_channel",
        pl.col("state") != "cleared",
        pl.col("case_no") < matching.own("bill").rows,
    )
    return balances.of_rows(
        lake, matching.own("bill"), surplus.select("case_no").collect()["case_no"].to_list()
    )


def conserved_figures(day: str, matching: Matching, sums: dict[str, Any]) -> Figures:
    """From a row of figures.sql, once it is shown to account for every row and all the money."""
    for side, entries in matching.entries.items():
        rows = matching.twin_count + sums[f"{side}_rows"] + sums[f"ruled_{side}_rows"]
        amount = matching.twin_amount + sums[f"{side}_amount"] + sums[f"ruled_{side}_amount"]
        if (rows, amount) != (entries.rows, entries.amount):
            raise ConservationError(
                f"{day}: the {side} side has {entries.rows} rows and {entries.amount} minor units, "
                f"but its outcomes have {rows} and {amount}"
            )
    if sums["ruled_twice"] or sums["bill_twins"] != sums["local_twins"]:
        raise ConservationError(f"{day}: a row has two outcomes")
    return Figures.model_validate(
        sums | {"matched": sums["matched"] + matching.twin_count - sums["bill_twins"]}
    )
