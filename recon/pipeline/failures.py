"""The sources that the sensor's polls find failing. `recon status` asks, so nothing here loads Polars."""

from collections.abc import Iterator, Sequence

from recon.capture.feed import Feed
from recon.model.day import Day
from recon.store import notes
from recon.store.control import Control
from recon.store.workspace import Workspace


def failing_sources(workspace: Workspace, control: Control, days: Sequence[Day]) -> Iterator[tuple[str, str]]:
    """Each of the days' scopes with a failure, unless a run has had an answer from that source since."""
    failing = {key: poll for key, poll in notes.read_polls(control).items() if poll.failure}
    for key in dict.fromkeys(day.scope for day in days) if failing else ():
        scope = workspace.scopes[key]
        for feed in (Feed(workspace, scope, side) for side in scope.sides):
            if (poll := failing.get(feed.key)) and not _has_answered(control, feed.key, poll):
                yield key, f"the sensor finds the {scope.name_of(feed.side)} source failing: {poll.failure}"


def _has_answered(control: Control, source: str, poll: notes.Poll) -> bool:
    latest = control.latest_snapshot(source)
    return bool(latest and latest.asked_at and poll.failed_at and latest.asked_at > poll.failed_at)
