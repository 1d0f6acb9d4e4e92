"""A line of the log for each day that a stage has worked on."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import wraps
from typing import Any, TypeVar, cast

from recon.model.day import Day
from recon.model.scope import Scope
from recon.store import logs
from recon.store.run import Run

Stage = TypeVar("Stage", bound=Callable[..., list[Day]])


def logged(stage: Stage) -> Stage:
    @wraps(stage)
    def timed(run: Run, scopes: Sequence[Scope], *arguments: Any, **options: Any) -> list[Day]:
        asked = next((each for each in arguments if isinstance(each, date)), None)
        name, only = stage.__name__.removesuffix("_all"), None if scopes[1:] else scopes[0].key
        with logs.timed("stage", run=run.id, stage=name, scope=only, date=asked) as lines:
            done = stage(run, scopes, *arguments, **options)
            lines[:] = (
                {"scope": day.scope, "date": day.business_date, "status": day.status, "rows": _rows(day)}
                for day in done
            )
        return done

    return cast("Stage", timed)


def _rows(day: Day) -> int:
    """Of the longer side. Until a day is matched, those of a shared bill are not told apart."""
    if day.matching and day.matching.inputs == day.inputs:
        return max(entries.rows for entries in day.matching.entries.values())
    return max((snapshot.entries.rows for snapshot in day.snapshots.values() if snapshot.entries), default=0)
