"""What waits for a signature."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select

from recon.desk import closing, holds, queue
from recon.desk.desk import Desk
from recon.desk.signatures import Request
from recon.model.action import Action
from recon.model.closing import Closing
from recon.model.decision import Upload
from recon.model.oversight import Release, User
from recon.store.journal import Reader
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
        releases, closings, uploads = ([], [], []) if cursor or proposed else _others(desk, reader)
        asked = select(audit.c.subject, audit.c.why).where(
            audit.c.entity.in_(("actions", "releases", "uploads")),
            audit.c.subject.in_([each.id for each in (*actions.items, *releases, *uploads)]),
            audit.c.event == "requested",
        )
        reasons = dict(reader.connection.execute(asked).tuples().all())
        has_proposals = bool(queue.page_of_actions(reader, (), ["proposed"], 1).items)
        return Inbox(actions, releases, closings, uploads, reasons, has_proposals)


def count(desk: Desk, user: User) -> int:
    """Of the first hundred or so, those that this user can sign."""
    if not user.has("approver"):
        return 0
    with desk.reading() as reader:
        actions = queue.page_of_actions(reader, (), ["requested"], MOST_COUNTED).items
        asked: list[Sequence[Request]] = [actions, *_others(desk, reader)]
    return sum(user.id not in each.signers for some in asked for each in some)


def _others(desk: Desk, reader: Reader) -> tuple[list[Release], list[Closing], list[Upload]]:
    return (
        holds.waiting_releases(desk, reader),
        closing.waiting(reader),
        reader.find(Upload, state="requested"),
    )
