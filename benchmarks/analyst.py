"""Time an analyst's queries, from opening `recon.duckdb`, with many days stored and with ten.

One scope's days are really run. The other scopes are that one's results under other ids, each in files of
its own, since running them all would take hours.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path

import duckdb

from benchmarks import crowded
from benchmarks.crowded import LAST, ROWS_PER_DAY
from recon.model.day import Day, dates
from recon.pipeline.reconcile import reconcile
from recon.store import views
from recon.store.control import Control
from recon.store.run import Run
from recon.store.workspace import Workspace

FEW_DAYS = 10
DAY = LAST - timedelta(FEW_DAYS // 2)
MONTH = dates(LAST - timedelta(29), LAST)

Times = dict[str, tuple[float, float]]


def build(root: Path, scopes: int, days: int) -> None:
    span = dates(LAST - timedelta(days - 1), LAST)
    root.mkdir()
    blocks = [crowded.block_of(crowded.key_of(number), span[0], "small") for number in range(scopes)]
    (root / "recon.toml").write_text("\n".join(blocks))
    for day in span:
        crowded.write_small_day(root / "small", day)
    with Run.start(Workspace.open(root), "benchmark") as run:
        crowded.copy_days(run, reconcile(run, [(run.workspace.scopes[crowded.key_of(0)], span)]), scopes)
        views.refresh(run.control)


def measure(root: Path) -> Times:
    """Each answer is checked against the days' own records."""
    control, times = Control(root / "var"), {}
    days = control.days(first=DAY, last=DAY)
    merchant, channel, currency = days[-1].scope.split("/")
    of_scope = f"and merchant = '{merchant}' and channel = '{channel}' and currency = '{currency}'"
    for view in ("entries", "differences", "matches", "outcomes"):
        for whose, also, some in (("one scope", of_scope, days[-1:]), ("all scopes", "", days)):
            query = f"from {view} where business_date = '{DAY}' {also}"
            rows = sum(_rows(view, day) for day in some)
            times[f"a day of `{view}`, {whose}"] = best_of_three(partial(_ask, control, query, rows))
    month = f"from days where business_date between '{MONTH[0]}' and '{LAST}'"
    times["a month of `days`"] = best_of_three(
        partial(_ask, control, month, len(control.days(first=MONTH[0])))
    )
    with Run.start(Workspace.open(root), "benchmark") as run:

        def change() -> None:
            with control.writer.begin() as connection:
                run.amend_days(connection, days[-1].scope, [DAY], lambda day: day)
            views.refresh(control)

        times["refreshing the views after one changed day"] = best_of_three(change)
    return times


def _rows(view: str, day: Day) -> int:
    figures, entries = day.result.figures, day.result.matching.entries
    differences = day.open_differences + figures.cleared
    if view == "matches":  # The first two rows are paired even when they differ.
        return figures.matched + sum((day.business_date.toordinal() + step) % 4 < 2 for step in (0, 1))
    return differences if view == "differences" else sum(side.rows for side in entries.values())


def _ask(control: Control, query: str, rows: int) -> None:
    with duckdb.connect(control.var / views.DATABASE, read_only=True) as db:
        db.execute(f"create temporary table answer as {query}")
        [(found,)] = db.execute("select count(*) from answer").fetchall()
    if found != rows:
        raise SystemExit(f"{query} gave {found:,} rows, not {rows:,}")


def best_of_three(work: Callable[[], None]) -> tuple[float, float]:
    times = []
    for _ in range(3):
        started, used = time.perf_counter(), time.process_time()
        work()
        times.append((time.perf_counter() - started, time.process_time() - used))
    return min(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scopes", type=int, default=50)
    parser.add_argument("--days", type=int, default=200, help=f"of each scope, at least {FEW_DAYS}")
    size = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        build(few := Path(folder, "few"), 1, FEW_DAYS)
        build(many := Path(folder, "many"), size.scopes, size.days)
        baseline, times = measure(few), measure(many)
    print(
        f"{size.scopes:,} scopes of {size.days:,} days, {ROWS_PER_DAY} rows a side. All but one are copies.\n"
    )
    print(f"| | seconds, {size.scopes * size.days:,} days stored | CPU | seconds, {FEW_DAYS} days | ratio |")
    print("|---|---|---|---|---|")
    for what, (seconds, cpu) in times.items():
        few_seconds, _ = baseline[what]
        print(f"| {what} | {seconds:.2f} | {cpu:.2f} | {few_seconds:.2f} | {seconds / few_seconds:.1f} |")
