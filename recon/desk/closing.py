"""Two people close a period, and two people reopen it."""

from collections.abc import Collection
from datetime import date
from functools import partial
from itertools import groupby
from typing import Literal
from uuid import uuid4

from sqlalchemy import select

from recon.desk import intake, signatures
from recon.desk.desk import Desk
from recon.desk.signing import Draft
from recon.desk.standing import Blocker, Standing, standing
from recon.model.closing import Closing
from recon.model.day import Closed, Day
from recon.model.digest import digest
from recon.model.errors import NotAllowedError, NotFoundError, UsageError
from recon.model.oversight import User
from recon.store import closed_days
from recon.store.journal import Journal, Reader
from recon.store.schema import audit, closings

__all__ = [
    "ObstacleError",
    "approve",
    "describe",
    "listed",
    "named",
    "reject",
    "request",
    "request_reopening",
    "standing",
    "waiting",
]

# Over all scopes of one close. A month of 3,000 scopes fits.
MAX_DAYS = 100_000

_BLOCKED = {
    "earlier_open": "{scope} has {days} before the period that must be closed first",
    "not_matched": "{scope} has {days} in the period that must be matched first",
    "being_cleared": "{scope} has {days} still being cleared",
}
_REOPENED = "it was reopened, and a source changed while it was closed; run it again"


class ObstacleError(NotAllowedError):
    """The period cannot be closed as it stands."""


def request(
    desk: Desk,
    user: User,
    scope_keys: Collection[str],
    first: date,
    last: date,
    why: str,
    carry: bool = False,
    seen: str | None = None,
) -> Closing:
    """The first signature. `seen` is the digest of the standing that the signer was shown."""
    user.must_be("operator")
    desk = Desk(desk.run, user)
    found = standing(desk, scope_keys, first, last)
    if cause := _obstacle(found, carry=carry):
        raise ObstacleError(cause)
    if found.open_days + found.closed_days > MAX_DAYS:
        raise UsageError(f"one close takes {MAX_DAYS:,} days over all its scopes; pick fewer scopes or days")
    closing = _new(desk, user, why, "close", found.scopes, first, last, found.open_days)
    draft = Draft(desk, closing)
    file = draft.archive()
    with desk.decide(user, "operator", why) as journal:
        is_same = standing(desk, scope_keys, first, last) == found and draft.digest() == file.sha256
        if not is_same or seen not in (None, found.digest):
            raise NotAllowedError("the period has just changed; look at it again")
        return _requested(journal, closing.but(digest=file.sha256, file=file, carried=found.carried))


def request_reopening(desk: Desk, user: User, scope_keys: Collection[str], first: date, why: str) -> Closing:
    """Of every closed day from `first` on, since each later opening rests on that day."""
    desk = Desk(desk.run, user)
    keys = [desk.scope(key).key for key in scope_keys or desk.scopes]
    with desk.decide(user, "operator", why) as journal:
        if not (days := _closed_from(desk, keys, first)):
            raise NotAllowedError(f"these scopes have no closed day from {first} on")
        dates, scopes = [day.business_date for day in days], sorted({day.scope for day in days})
        reopening = _new(desk, user, why, "reopening", scopes, min(dates), max(dates), len(days))
        reopens = tuple(dict.fromkeys(day.closed.closing_id for day in days if day.closed))
        return _requested(journal, reopening.but(digest=_digest_of(days), reopens=reopens))


def approve(desk: Desk, user: User, closing_id: str, why: str) -> Closing:
    """The second signature. A request that no longer holds becomes void, and is refused."""
    user.must_be("approver")
    desk = Desk(desk.run, user)
    with desk.reading() as reader:
        closing = _still_waiting(reader, closing_id)
    signatures.must_be_second(user, closing)
    # The evidence of a close has its tickets as they stand at this signature.
    intake.sync(Desk(desk.run))
    draft = Draft(desk, closing) if closing.type == "close" else None
    with desk.decide(user, "approver", why) as journal:
        closing = _still_waiting(journal, closing.id)
        lapse = _lapse_of_signer(journal, closing) or (
            _close(desk, journal, closing, draft) if draft else _reopen(desk, journal, closing, why)
        )
        if not lapse:
            return _approved(journal, closing, user, why)
        _void(journal, closing, lapse)
    raise NotAllowedError(f"{closing.id} is void: {lapse}. Look at the period, and request it again")


def reject(desk: Desk, user: User, closing_id: str, why: str) -> Closing:
    with desk.decide(user, "operator", why) as journal:
        closing = _still_waiting(journal, closing_id)
        signatures.must_be_able_to_reject(journal, user, closing)
        return journal.save(closing.but(state="rejected", note=why), "rejected", why)


def waiting(reader: Reader) -> list[Closing]:
    """Oldest first."""
    return reader.find(Closing, state="requested", order=[closings.c.seq])


def listed(reader: Reader, limit: int) -> list[Closing]:
    """The latest periods first."""
    found: list[Closing] = []
    query = select(closings.c.record).order_by(closings.c.last_date.desc(), closings.c.seq.desc())
    with reader.connection.scalars(query) as records:
        for closing in filter(reader.shows, map(Closing.model_validate_json, records)):
            if len(found) == limit:
                break
            found.append(closing)
    return found


def named(reader: Reader, closing_id: str) -> Closing:
    if not (closing := reader.get(Closing, closing_id)):
        raise NotFoundError(f"there is no close or reopening {closing_id}")
    return closing


def describe(blocker: Blocker) -> str:
    days = f"{blocker.days:,} day{'s' * (blocker.days != 1)}"
    return _BLOCKED[blocker.code].format(scope=blocker.scope, days=days)


def _obstacle(found: Standing, *, carry: bool) -> str | None:
    if not found.open_days:
        return (
            "the period is closed already" if found.closed_days else "these scopes have no day in the period"
        )
    if found.blockers:
        others = len(found.blockers) - 1
        return describe(found.blockers[0]) + (f" (and {others:,} more obstacles)" * bool(others))
    if found.carried and not carry:
        count = sum(each.pending + each.confirmed for each in found.carried)
        return f"open differences: {count:,}. Settle them, or choose to carry them forward"
    return None


def _new(
    desk: Desk,
    user: User,
    why: str,
    type_: Literal["close", "reopening"],
    scopes: Collection[str],
    first: date,
    last: date,
    days: int,
) -> Closing:
    return Closing(
        id=f"C{uuid4().hex[:15]}",
        type=type_,
        scopes=tuple(scopes),
        first_date=first,
        last_date=last,
        state="requested",
        signers=(user.id,),
        why=why,
        requested_at=desk.now,
        days=days,
        digest="",
    )


def _requested(journal: Journal, closing: Closing) -> Closing:
    """It takes the place of an earlier request for the same days, which may have gone stale."""
    for other in waiting(journal):
        if _subject(other) == _subject(closing):
            _void(journal, other, f"{closing.id} has taken its place")
    return journal.save(closing, "requested", closing.why)


def _subject(closing: Closing) -> tuple[object, ...]:
    return closing.type, closing.scopes, closing.first_date, closing.last_date


def _approved(journal: Journal, closing: Closing, user: User, why: str) -> Closing:
    for other in waiting(journal):
        if other.id != closing.id and other.overlaps(closing):
            _void(journal, other, f"{closing.id} was approved for some of its days")
    signed = closing.but(
        state="approved", signers=(*closing.signers, user.id), note=why, approved_at=journal.now
    )
    return journal.save(signed, "approved", why)


def _void(journal: Journal, closing: Closing, why: str) -> None:
    journal.save(closing.but(state="void", note=why), "void", why)


def _still_waiting(reader: Reader, closing_id: str) -> Closing:
    closing = named(reader, closing_id)
    if closing.state != "requested":
        raise NotAllowedError(f"{closing.id} is {closing.state}: {closing.note}")
    return closing


def _lapse_of_signer(journal: Journal, closing: Closing) -> str | None:
    """A name that was removed and given out again is somebody else's."""
    [name] = closing.signers
    requested = select(closings.c.seq).filter_by(id=closing.id).scalar_subquery()
    removal = select(audit.c.seq).filter_by(entity="users", subject=name, event="removed")
    signer = journal.get(User, name)
    if not signer or journal.connection.scalar(removal.where(audit.c.seq > requested).limit(1)):
        return f"{name} signed it, and has been removed"
    if not signer.has("operator") or not signer.sees(closing.concerns):
        return f"{name} signed it, and no longer may"
    return None


def _close(desk: Desk, journal: Journal, closing: Closing, draft: Draft) -> str | None:
    """Returns why it cannot be done."""
    found = standing(desk, closing.scopes, closing.first_date, closing.last_date)
    if {blocker.code for blocker in found.blockers} == {"being_cleared"}:
        raise ObstacleError(f"{describe(found.blockers[0])}; approve {closing.id} once that is done")
    if cause := _obstacle(found, carry=True):
        return cause
    if (found.carried, found.open_days, draft.digest()) != (closing.carried, closing.days, closing.digest):
        return f"the period has changed since {closing.signers[0]} signed it"
    for key in closing.scopes:
        signed = {day.business_date: day.closed for day in draft.days(key)}
        own = [on for on, closed in signed.items() if closed.closing_id == closing.id]
        closed_days.amend(journal.connection, key, own, partial(_closed, signed))
    return None


def _closed(signed: dict[date, Closed], day: Day) -> Day:
    return day.but(closed=signed[day.business_date])


def _reopen(desk: Desk, journal: Journal, reopening: Closing, why: str) -> str | None:
    days = _closed_from(desk, reopening.scopes, reopening.first_date)
    if _digest_of(days) != reopening.digest:
        return f"the closed days or their bills have changed since {reopening.signers[0]} signed it"
    for key, own in groupby(days, lambda day: day.scope):
        closed_days.amend(journal.connection, key, [day.business_date for day in own], _reopened)
    # One merchant's days may be part of a close of many, which has to say so whoever signs.
    signer, journal.user = journal.user, None
    for closing in journal.among(Closing, "id", reopening.reopens):
        journal.save(closing.but(reopened_by=(*closing.reopened_by, reopening.id)), "reopened", why)
    journal.user = signer
    return None


def _reopened(day: Day) -> Day:
    """Whatever was turned away while it was closed has to go through the gate again."""
    refused = [side for side, snapshot in day.snapshots.items() if side in day.reissues or snapshot.failure]
    if not refused:
        return day.but(closed=None)
    # A snapshot of no source is one that the sensors have yet to capture.
    snapshots = day.snapshots | {side: day.snapshots[side].but(source="") for side in refused}
    return day.but(closed=None, snapshots=snapshots, status="waiting", reason=_REOPENED)


def _closed_from(desk: Desk, keys: Collection[str], first: date) -> list[Day]:
    return [day for key in sorted(set(keys)) for day in desk.control.days([key], first) if day.closed]


def _digest_of(days: list[Day]) -> str:
    return digest([(d.scope, d.business_date, d.closed and d.closed.closing_id, d.reissues) for d in days])
