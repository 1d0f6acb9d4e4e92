"""Take days through every stage."""

import time
from collections.abc import Sequence
from datetime import date

from recon.model.day import Day
from recon.model.progress import Progress, silent
from recon.model.scope import Scope
from recon.pipeline import stages
from recon.store import views
from recon.store.run import Run

VIEWS_EVERY_SECONDS = 5


def reconcile(
    run: Run,
    work: Sequence[tuple[Scope, Sequence[date]]],
    *,
    rematch: bool = False,
    progress: Progress = silent,
) -> list[Day]:
    finish(run)
    viewed_at = time.monotonic()
    with progress("days", sum(len(dates) for _, dates in work)) as advance:
        for scope, dates in work:
            for count, business_date in enumerate(dates, 1):
                if not rematch:
                    stages.capture(run, scope, business_date, progress)
                with progress(f"matching {scope.key} {business_date}", None):
                    stages.match(run, scope, business_date, again=rematch)
                    if count % stages.DAYS_PER_ROUND == 0 or count == len(dates):
                        stages.clear(run, scope)
                        if time.monotonic() - viewed_at > VIEWS_EVERY_SECONDS:
                            views.refresh(run.control)
                            viewed_at = time.monotonic()
                advance(1)
    views.refresh(run.control)
    return [run.control.day(scope.key, business_date) for scope, dates in work for business_date in dates]


def finish(run: Run) -> None:
    """Complete what a run that died left half done."""
    if dirty := [
        run.workspace.scopes[key] for key in run.control.dirty_scopes() if key in run.workspace.scopes
    ]:
        for scope in dirty:
            stages.clear(run, scope)
        views.refresh(run.control)
