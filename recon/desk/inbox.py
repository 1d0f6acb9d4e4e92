"""What waits for a signature."""

from dataclasses import dataclass

from sqlalchemy import select

from recon.desk import closing, holds, queue
from recon.desk.desk import Desk
from recon.model.action import Action
from recon.model.closing import Closing
from recon.model.decision import Upload
from recon.model.oversight import Release, User
from recon.store.paging import Page
from recon.store.schema import audit

MOST_COUNTED = 100


@dataclass(frozen=True)
class Inbox:
    actions: Page[Action]
    releases: list[Release]
    closings: list[Closing]
    uploads: list[Upload]
    reasons: dict[str, str]
    """By id, why its first signer asked for it."""
    has_proposals: bool


def of(desk: Desk, limit: int, cursor: str | None = None, *, proposed: bool = False) -> Inbox:
    """What people have asked for, or else what Recon proposes."""
    with desk.reading() as reader:
        actions = queue.page_of_actions(reader, (), ["proposed" if proposed else "requested"], limit, cursor)
        is_first = not cursor and not proposed
        releases = holds.waiting_releases(desk, reader) if is_first else []
        uploads = reader.find(Upload, state="requested") if is_first else []
        asked = select(audit.c.subject, audit.c.why).where(
            audit.c.entity.in_(("actions", "releases", "uploads")),
            audit.c.subject.in_([each.id for each in (*actions.items, *releases, *uploads)]),
            audit.c.event == "requested",
        )
        reasons = dict(reader.connection.execute(asked).tuples().all())
        has_proposals = bool(queue.page_of_actions(reader, (), ["proposed"], 1).items)
        return Inbox(
            actions, releases, closing.waiting(reader) if is_first else [], uploads, reasons, has_proposals
        )


def count(desk: Desk, user: User) -> int:
    """Of the first hundred or so, those that this user can sign."""
    if not user.has("approver"):
        return 0
    found = of(desk, MOST_COUNTED)
    asked = (*found.actions.items, *found.releases, *found.closings, *found.uploads)
    return sum(user.id not in each.signers for each in asked)  # type: ignore[attr-defined]
