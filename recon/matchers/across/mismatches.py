"""Movements that one scope has only on its bill, and another only in its records."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from recon.matchers.across import marks
from recon.model.day import Day
from recon.model.scope import Scope
from recon.store import duck
from recon.store.lake import Lake


def may_change(day: Day) -> bool:
    """A one-sided row that has gone leaves a cleared difference, and may leave others without a choice."""
    return bool(day.open_differences or day.marks or (day.result and day.result.figures.cleared))


def find(lake: Lake, scratch: Path, scopes: Mapping[str, Scope], days: Sequence[Day]) -> marks.Files:
    with_open = [day for day in days if day.open_differences or day.marks]
    if len({day.scope for day in with_open}) < 2:
        return {}
    lookbacks = {"scope": list(scopes), "lookback_days": [scope.lookback_days for scope in scopes.values()]}
    with duck.borrow(scratch) as db:
        marks.view_cases(db, lake, with_open)
        duck.load(db, "scopes", pl.DataFrame(lookbacks))
        db.execute(duck.script(__package__, "mismatches"))
        return marks.store(db, lake, scratch)
