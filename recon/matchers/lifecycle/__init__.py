"""The documents of one sale, aligned by reference and judged by their states."""

from datetime import date

from recon.matchers.clearing.calendar import Calendar
from recon.matchers.clearing.workbench import Workbench
from recon.matchers.lifecycle.chains import Chains
from recon.matchers.lifecycle.gather import gather
from recon.store import duck

VERSION = 1
NOTES = ()


def judge(bench: Workbench, calendar: Calendar) -> list[date]:
    chains = Chains(bench.db, calendar.scope)
    gather(bench, calendar)
    bench.db.execute(duck.script(__name__, "documents"))
    chains.align()
    bench.db.execute(duck.script(__name__, "report"))
    return calendar.changed
