"""A payout equals the rows that it pays out, and arrives at the bank."""

from datetime import date

import polars as pl

from recon.matchers.clearing.calendar import Calendar
from recon.matchers.clearing.workbench import Workbench
from recon.matchers.payout.arrivals import Line, Payout, pair
from recon.store import duck

VERSION = 1
NOTES = ("payouts", "paid_out", "lines")
# How long after its last row a payout may still be made.
UNPAID_DAYS = 14

_PAIRS = pl.Schema({"payout": pl.Int64, "bank_line": pl.Int64, "pass": pl.Int8})


def judge(bench: Workbench, calendar: Calendar) -> list[date]:
    """Over all days, since equal withdrawals take their deposits in turn. A day's notes are a few rows."""
    db, scope, days = bench.db, calendar.scope, calendar.everything()
    for name in NOTES:
        db.execute(f"create view noted_{name} as from {bench.notes(name, days)}")
    rules = scope.payout
    duck.bind(
        db,
        window_days=rules.window_days,
        unpaid_days=UNPAID_DAYS,
        grace_days=scope.grace_days_of("credit"),
        payers=[payer.lower() for payer in rules.payers],
    )
    db.execute(duck.script(__name__, "candidates"))
    payouts = [Payout(*row) for row in db.execute("from awaited order by number").fetchall()]
    lines = [Line(*row) for row in db.execute("from offered order by number").fetchall()]
    pairs = pair(payouts, lines, rules.window_days, scope.lookback_days, scope.tolerance_minor)
    duck.load(db, "pairs", pl.DataFrame(pairs, _PAIRS, orient="row"))
    db.execute(duck.script(__name__, "report"))
    return days
