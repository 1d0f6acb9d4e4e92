"""Take days through every stage."""

import time
from collections.abc import Sequence
from datetime import date

from recon.model.day import Day
from recon.model.progress import Advance, Progress, silent
from recon.model.scope import Scope
from recon.pipeline import across, stages
from recon.store import views
from recon.store.run import Run

VIEWS_EVERY_SECONDS = 5

Work = Sequence[tuple[Scope, Sequence[date]]]


def reconcile(run: Run, work: Work, *, rematch: bool = False, progress: Progress = silent) -> list[Day]:
    """A scope that fails does not stop the others. Its error is raised when they are done."""
    days, failures = attempt(run, work, rematch=rematch, progress=progress)
    if failures:
        raise next(iter(failures.values()))
    return days


def attempt(
    run: Run, work: Work, *, rematch: bool, progress: Progress
) -> tuple[list[Day], dict[str, Exception]]:
    """The days of the scopes that ran, and the errors of the others."""
    failures, viewed_at = {}, time.monotonic()
    with progress("days", sum(len(dates) for _, dates in work)) as advance:
        for scope, dates in _with_unfinished(run, work):
            try:
                for start in range(0, max(len(dates), 1), stages.DAYS_PER_ROUND):
                    _round(
                        run, scope, dates[start : start + stages.DAYS_PER_ROUND], rematch, progress, advance
                    )
                    if time.monotonic() - viewed_at > VIEWS_EVERY_SECONDS:
                        views.refresh(run.control)
                        viewed_at = time.monotonic()
            except Exception as failure:
                failures[scope.key] = failure
    try:
        across.cross(run, look_up=not rematch)
    except Exception as failure:
        failures["across scopes"] = failure
    views.refresh(run.control)
    done = [(scope, dates) for scope, dates in work if scope.key not in failures]
    return [run.control.day(scope.key, on) for scope, dates in done for on in dates], failures


def _with_unfinished(run: Run, work: Work) -> Work:
    """Add the scopes that a run left dirty when it died, so that they are cleared too."""
    others = set(run.control.dirty_scopes()) - {scope.key for scope, _ in work}
    return [*work, *((scope, []) for key, scope in run.workspace.scopes.items() if key in others)]


def _round(
    run: Run, scope: Scope, dates: Sequence[date], rematch: bool, progress: Progress, advance: Advance
) -> None:
    for business_date in dates:
        if not rematch:
            stages.capture(run, scope, business_date, progress)
        with progress(f"matching {scope.key} {business_date}", None):
            stages.match(run, scope, business_date, again=rematch)
        advance(1)
    with progress(f"clearing {scope.key}", None):
        stages.clear(run, scope, None if rematch else stages.look_up(run, scope, dates))
