"""Movements that one scope has only on its bill, and another only in its records."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from recon.matchers.across import marks, one_sided
from recon.model.day import Day
from recon.model.scope import Scope
from recon.store import duck
from recon.store.control import Control
from recon.store.lake import Lake


def may_change(day: Day) -> bool:
    """A one-sided row that has gone leaves a cleared difference, and may leave others without a choice."""
    return bool(day.open_differences or day.marks or (day.result and day.result.figures.cleared))


def find(
    control: Control, scratch: Path, scopes: Mapping[str, Scope]
) -> tuple[marks.Files, set[marks.Place]]:
    """The marks of all days, and the days whose results show marks now."""
    lookbacks = {"scope": list(scopes), "lookback_days": [scope.lookback_days for scope in scopes.values()]}
    with duck.borrow(scratch) as db:
        one_sided.view(db, control, list(scopes))
        marked = set(
            db.execute("select distinct scope, business_date from one_sided where is_marked").fetchall()
        )
        if len(db.execute("select distinct is_billed from one_sided").fetchall()) < 2:
            return {}, marked
        duck.load(db, "scopes", pl.DataFrame(lookbacks))
        db.execute(duck.script(__package__, "mismatches"))
        return marks.store(db, Lake(control.var), scratch), marked
