"""The documents of one sale, aligned by reference and judged by their states."""

from datetime import date

import polars as pl

from recon.matchers.clearing.calendar import Calendar
from recon.matchers.clearing.workbench import Workbench
from recon.matchers.lifecycle.chains import Chains
from recon.matchers.lifecycle.gather import gather
from recon.store import duck

VERSION = 1
NOTES = ()


def judge(bench: Workbench, calendar: Calendar) -> list[date]:
    db, whole = bench.db, sorted({*calendar.changed, *_reminded(bench, calendar)})
    duck.bind(db, whole=whole)
    chains = Chains(db, calendar.scope)
    gather(bench, calendar, whole)
    db.execute(duck.script(__name__, "documents"))
    chains.align()
    db.execute(duck.script(__name__, "faults"))
    waits = db.execute("select distinct awaits_from, awaits_until from reported where is_latent").fetchall()
    unready = [wait for wait in waits if calendar.readiness_between(*wait) == "gap"]
    duck.load(
        db,
        "unready",
        pl.DataFrame(unready, dict.fromkeys(("awaits_from", "awaits_until"), pl.Date), orient="row"),
    )
    db.execute(duck.script(__name__, "report"))
    return whole


def _reminded(bench: Workbench, calendar: Calendar) -> set[date]:
    """The days with unfinished documents whose time is now up."""
    near = calendar.near(calendar.changed, 2 * calendar.scope.lookback_days)
    bench.view("old_cases", "cases", calendar.stored("cases", near))
    query = """
        select business_date, awaits_from, awaits_until from old_cases
        where category is null and outcome = 'not_due'
    """
    return {
        day for day, *wait in bench.db.execute(query).fetchall() if calendar.readiness_between(*wait) != "gap"
    }
