"""A sub-merchant that is deleted from its platform's list still holds its rows, so nobody else may."""

from datetime import date

from recon.capture.feed import Feed, claims_digest
from recon.model.day import Day
from recon.model.errors import UsageError
from recon.model.scope import Scope
from recon.store.run import Run


def unlisted(run: Run, scope: Scope, business_date: date) -> list[Day]:
    """For a platform's scope, the stored days of its channel and currency that recon.toml no longer has."""
    if scope.key not in run.workspace.platforms:
        return []
    ending, stored = f"/{scope.channel}/{scope.currency}", run.control.scopes_on(business_date)
    keys = [key for key in stored if key.endswith(ending) and key not in run.workspace.scopes]
    return run.control.days_on(keys, business_date) if keys else []


def check(unlisted_days: list[Day], feeds: list[Feed], day: Day) -> None:
    """Refuse to let a day take other rows than before, from a source that an unlisted scope has rows of."""
    for other in unlisted_days:
        if any(_has_rows(other, feed, day) for feed in feeds if feed.platform) and not (
            day.matching and day.matching.claims == claims_digest(feeds, day.business_date)
        ):
            raise UsageError(
                f"{other.scope} is no longer among `merchants`, and its rows of {day.business_date} would "
                "count twice; list it again with an `end`, or with a later `start` to give those rows up"
            )


def _has_rows(other: Day, feed: Feed, day: Day) -> bool:
    ours, theirs = day.snapshots[feed.side], other.snapshots.get(feed.side)
    is_same_source = theirs and (theirs.source == ours.source or theirs.content == ours.content)
    return bool(is_same_source and other.matching and other.matching.own(feed.side).rows)
