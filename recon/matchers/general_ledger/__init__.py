"""Each subject's total against the sum of its accounts."""

from datetime import date

from recon.matchers.clearing.calendar import Calendar
from recon.matchers.clearing.workbench import Workbench

VERSION = 1
NOTES = ("findings",)


def judge(bench: Workbench, calendar: Calendar) -> list[date]:
    bench.db.execute(f"insert into findings by name from {bench.notes('findings', calendar.changed)}")
    return calendar.changed
