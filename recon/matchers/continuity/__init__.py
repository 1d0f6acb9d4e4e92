"""Each account's balance, from posting to posting and from day to day."""

from datetime import date, timedelta

import polars as pl

from recon.matchers.clearing.calendar import Calendar
from recon.matchers.clearing.workbench import Workbench
from recon.store import duck

VERSION = 1
NOTES = ("findings", "accounts")


def judge(bench: Workbench, calendar: Calendar) -> list[date]:
    """An account that rests for a while is compared with its last day, so later days may change too."""
    reach = calendar.scope.lookback_days
    judged = [day for day in calendar.near(calendar.changed, reach) if day >= min(calendar.changed)]
    known = [day for day in calendar.near(judged, reach) if day <= max(judged)]
    # Nothing is compared across a day that has no results: it may hold what is missing.
    runs = pl.DataFrame({"business_date": known, "run": [day - timedelta(n) for n, day in enumerate(known)]})
    duck.load(bench.db, "runs", runs)
    duck.bind(bench.db, judged=judged, is_sparse=calendar.scope.sparse_balances)
    bench.db.execute(f"create view own_findings as from {bench.notes('findings', judged)}")
    bench.db.execute(f"create view accounts as from {bench.notes('accounts', known)}")
    bench.db.execute(
        duck.script(__name__, "across") if len(known) > 1 else "insert into findings from own_findings"
    )
    return judged
