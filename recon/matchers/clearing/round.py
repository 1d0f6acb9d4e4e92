"""One round of clearing: decide again what the changed days reach, and write the days' results."""

from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from recon.matchers.channel import passes
from recon.matchers.clearing.calendar import Calendar, Table
from recon.matchers.clearing.decided_rows import Decided
from recon.matchers.clearing.pieces import ROWS_AT_ONCE, cut
from recon.matchers.clearing.reach import Reach, reach
from recon.matchers.clearing.workbench import Workbench, Written, cleared_on
from recon.model.day import Day, Figures, Items, Matching
from recon.model.errors import ConservationError
from recon.model.flows import Flows
from recon.store import balances, duck, parquet
from recon.store.lake import Lake


class Round:
    def __init__(self, calendar: Calendar, folder: Path, scratch: Path) -> None:
        self._calendar, self._scope, self._folders = calendar, calendar.scope, (folder, scratch)
        self._written: dict[Table, Written] = {"cases": [], "rulings": []}
        self._decided = Decided(calendar)

    def clear(self) -> list[Day]:
        """The days whose results changed, ready to be published together."""
        whole = reach(self._calendar, self._decided)
        for piece in cut(self._calendar, whole):
            if piece.dates:
                with Workbench.open(self._calendar, *self._folders) as bench:
                    self._decide(bench, piece)
        with Workbench.open(self._calendar, *self._folders) as bench:
            self._add_overpaid(bench)
            self._carry_over(bench, whole.touched)
            for table in self._written:
                bench.view(f"written_{table}", table, self._files(table))
            figures = duck.records(bench.run("figures"))
            explained = cleared_on(bench.db, "written_cases")
        return [self._cleared(sums, explained[sums["business_date"]]) for sums in figures]

    def _decide(self, bench: Workbench, piece: Reach) -> None:
        """Write a case for each lone link, and for whatever the passes make of the touched rows."""
        # Rows that keys connect cannot be cut apart, and not all of the passes' work can spill.
        if piece.touched.height > 2 * ROWS_AT_ONCE:
            bench.db.execute(
                f"set memory_limit = '{duck.MEMORY_MB * piece.touched.height // (2 * ROWS_AT_ONCE)}MB'"
            )
        duck.load(bench.db, "touched", piece.touched)
        duck.load(bench.db, "lone", piece.lone)
        bench.run("lone_links")
        bench.fetch_entries(piece.dates, keep=piece.touched.height > 0)
        self._decided.load(bench.db)
        passes.prepare(bench.db, self._scope)
        if piece.touched.height:
            bench.run("gather")
            passes.place(bench.db, self._scope)
            bench.run("rulings")
        passes.judge(bench.db)
        if marks := self._calendar.marks("mismatches", piece.dates):
            bench.view("marks", "cases", marks)
            passes.mark(bench.db)
        bench.describe_days(piece.dates)
        bench.view("old_cases", "cases", self._calendar.stored("cases", piece.dates))
        bench.run("decided")
        cases = bench.write("cases", "decided", piece.dates)
        self._written["cases"] += cases
        if piece.touched.height:
            self._written["rulings"] += bench.write("rulings", "new_rulings", piece.dates)
            bench.view("new_cases", "cases", (path for _, path in cases))
            if case := bench.run("unbalanced").fetchone():
                raise ConservationError(
                    f"{self._scope.key} {case[0]}: case {case[1]} does not hold the rows ruled into it"
                )

    def _add_overpaid(self, bench: Workbench) -> None:
        """These cases hold no rows, so only a change of their own day decides them again."""
        changed = self._calendar.changed
        if marks := self._calendar.marks("overpaid", changed):
            bench.view("marks", "cases", marks)
            bench.describe_days(changed)
            bench.run("overpaid")
            self._written["cases"] += bench.write("cases", "overpaid", changed)

    def _carry_over(self, bench: Workbench, touched: pl.DataFrame) -> None:
        """Write what still holds of the old results of every day that the round changes."""
        calendar, scope = self._calendar, self._scope
        rewritten = {*calendar.changed, *touched["business_date"].unique()}
        bench.view("new_cases", "cases", self._files("cases"))
        if with_cleared := self._having("cleared", calendar.near(rewritten, scope.lookback_days)):
            bench.view("old_cases", "cases", calendar.stored("cases", with_cleared))
            rewritten.update(day for (day,) in bench.run("reopened").fetchall())
        rewritten.update(self._having("pending", calendar.near(calendar.changed, scope.longest_grace_days)))
        duck.bind(bench.db, rewritten=sorted(rewritten))
        if calendar.stored("cases", rewritten) or calendar.stored("rulings", rewritten):
            duck.load(bench.db, "touched", touched)
            bench.describe_days(rewritten)
            for table, written in self._written.items():
                bench.view(f"old_{table}", table, calendar.stored(table, rewritten))
                bench.run(f"carried_{table}")
                written += bench.write(table, f"carried_{table}", rewritten)

    def _cleared(self, sums: dict[str, Any], explained: dict[date, Items]) -> Day:
        calendar, business_date = self._calendar, sums["business_date"]
        matching = calendar.matchings[business_date]
        figures = conserved_figures(f"{self._scope.key} {business_date}", matching, sums)
        cases, rulings = self._files("cases", business_date), self._files("rulings", business_date)
        twice = billed_twice(calendar.lake, matching, cases) if sums["billed_twice"] else {}
        return calendar.cleared(business_date, figures, explained, cases, rulings, twice)

    def _files(self, table: Table, only: date | None = None) -> tuple[str, ...]:
        return tuple(path for day, path in self._written[table] if only in (None, day))

    def _having(self, state: str, dates: Iterable[date]) -> list[date]:
        days = (self._calendar.days[day] for day in dates)
        return [day.business_date for day in days if day.result and getattr(day.result.figures, state)]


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
