"""Take days through every stage."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import groupby
from typing import NamedTuple

from recon.capture.feed import Feed
from recon.model.day import Day
from recon.model.errors import writing_to
from recon.model.progress import Advance, Progress, silent
from recon.model.scope import Rules, Scope
from recon.pipeline import across, stages
from recon.store import views
from recon.store.run import Run

VIEWS_EVERY_SECONDS = 5
SCOPES_PER_COHORT = 250

Work = Sequence[tuple[Scope, Sequence[date]]]


class Steps(NamedTuple):
    captures: bool = True
    matches: bool = True
    again: bool = False
    """From stored entries, though nothing has changed, and asking no database."""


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
    steps = Steps(captures=not rematch, again=rematch)
    _, failures = take_through(run, _with_unfinished(run, work), steps, progress)
    views.refresh(run.control)
    return days_of(run, [(scope, dates) for scope, dates in work if scope.key not in failures]), failures


def days_of(run: Run, work: Work) -> list[Day]:
    """As they are stored now, in the order of the work."""
    days: dict[tuple[str, date], Day] = {}
    for on, scopes in _by_date(work):
        days |= {(day.scope, on): day for day in run.control.days_on([s.key for s in scopes], on)}
    return [days[scope.key, on] for scope, dates in work for on in dates]


def take_through(
    run: Run, work: Work, steps: Steps, progress: Progress = silent
) -> tuple[list[Day], dict[str, Exception]]:
    """Returns the days that clearing changed, and the errors by scope."""
    changed, failures, viewed_at = list[Day](), dict[str, Exception](), time.monotonic()
    with progress("days", sum(len(dates) for _, dates in work)) as advance:
        waiting = deque(_cohorts(run, work))
        while waiting:
            cohort = waiting.popleft()
            try:
                for part in _rounds(cohort):
                    with writing_to(run.workspace.var):
                        changed += _round(run, part, steps, progress, advance)
                    if time.monotonic() - viewed_at > VIEWS_EVERY_SECONDS:
                        views.refresh(run.control)
                        viewed_at = time.monotonic()
            except Exception as failure:
                if cohort[1:]:  # Each tries alone, which shows whose failure it was.
                    waiting.extendleft([member] for member in reversed(cohort))
                else:
                    failures[cohort[0][0].key] = failure
    try:
        with writing_to(run.workspace.var):
            changed += across.cross(run, look_up=not steps.again) if steps.matches else []
    except Exception as failure:
        failures["across scopes"] = failure
    return changed, failures


def _with_unfinished(run: Run, work: Work) -> Work:
    """Add the scopes that a run left dirty when it died, so that they are cleared too."""
    others = set(run.control.dirty_scopes()) - {scope.key for scope, _ in work}
    return [*work, *((scope, []) for key, scope in run.workspace.scopes.items() if key in others)]


def _cohorts(run: Run, work: Work) -> Iterator[Work]:
    """Sub-merchants that share a source go together, and so do neighbours that can be cleared as one."""

    def kin(scope: Scope) -> object:
        if scope.is_unclaimed:
            return object()
        if _shares_a_source(run, scope):
            return id(run.workspace.platforms[scope.key])
        # A cohort that fails is tried again, which must ask no server twice.
        is_apart = not scope.is_pairing or any(Feed(run.workspace, scope, s).is_polled for s in scope.sides)
        return (
            object() if is_apart else scope.model_dump(include={*Rules.model_fields, "currency"} - {"start"})
        )

    for _, group in groupby(work, key=lambda member: kin(member[0])):
        # In the order of a shared file's row groups, so that each cohort reads few of them.
        members = sorted(group, key=lambda member: member[0].sub_account or "")
        days = min(stages.DAYS_PER_ROUND, max(1, *(len(dates) for _, dates in members)))
        size = min(SCOPES_PER_COHORT, stages.SCOPE_DAYS_PER_ROUND // days)
        yield from (members[start : start + size] for start in range(0, len(members), size))


def _shares_a_source(run: Run, scope: Scope) -> bool:
    platform = run.workspace.platforms.get(scope.key)
    return bool(platform and platform.shared)


def _rounds(cohort: Work) -> Iterator[Work]:
    """At least one, which clears what is dirty."""
    every = sorted({on for _, dates in cohort for on in dates})
    for start in range(0, max(len(every), 1), stages.DAYS_PER_ROUND):
        some = set(every[start : start + stages.DAYS_PER_ROUND])
        yield [(scope, sorted(some.intersection(dates))) for scope, dates in cohort]


def _by_date(cohort: Work) -> list[tuple[date, list[Scope]]]:
    scopes: dict[date, dict[str, Scope]] = {}
    for scope, dates in cohort:
        for on in dates:
            scopes.setdefault(on, {})[scope.key] = scope
    return [(on, list(scopes[on].values())) for on in sorted(scopes)]


def _round(run: Run, cohort: Work, steps: Steps, progress: Progress, advance: Advance) -> list[Day]:
    scopes = [scope for scope, _ in cohort]
    # Days that share no source may each be large, so they take turns.
    for together in [cohort] if _shares_a_source(run, scopes[0]) else [[member] for member in cohort]:
        _capture_and_match(run, together, steps, progress, advance)
    if not steps.matches:
        return []
    with progress(f"clearing {_name(cohort)}", None):
        looked_up = {s.key: None if steps.again else stages.look_up(run, s, dates) for s, dates in cohort}
        return stages.clear_all(run, scopes, looked_up)


def _capture_and_match(run: Run, cohort: Work, steps: Steps, progress: Progress, advance: Advance) -> None:
    first = cohort[0][0]
    # A remote source of one's own is read for all days over one connection, and keeps no other day waiting.
    feeds = (Feed(run.workspace, first, side) for side in first.sides)
    is_apart = bool(cohort[1:]) and any(feed.is_polled and not feed.platform for feed in feeds)
    for scope, dates in cohort if is_apart and steps.captures else ():
        for business_date in dates:
            stages.capture(run, scope, business_date, progress)
    for business_date, due in _by_date(cohort):
        if steps.captures and not is_apart:
            stages.capture_all(run, due, business_date, progress)
        if steps.matches:
            with progress(f"matching {_name(cohort)} {business_date}", None):
                stages.match_all(run, due, business_date, again=steps.again)
        advance(len(due))


def _name(cohort: Work) -> str:
    return cohort[0][0].key + f" and {len(cohort) - 1:,} more" * bool(cohort[1:])
