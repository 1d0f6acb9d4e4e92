"""How much of a merchant's payout to hold back, and why."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, replace
from datetime import date, datetime, timedelta
from uuid import uuid4

from sqlalchemy import select

from recon.desk import floods, intake, signatures, watch
from recon.desk.desk import Desk
from recon.model.digest import digest
from recon.model.errors import NotAllowedError, NotFoundError, UsageError
from recon.model.oversight import Hold, Release, User
from recon.store import paging
from recon.store.journal import Reader
from recon.store.paging import Page
from recon.store.schema import releases, tickets

LONGEST_RELEASE = timedelta(days=31)


@dataclass(slots=True)
class Reason:
    cause: str
    scope: str
    business_date: date
    ticket_id: str | None = None
    amount: int | None = None
    """None holds everything."""
    evidence_version: int | None = None
    released_until: datetime | None = None

    @property
    def key(self) -> str:
        return f"{self.cause} {self.scope} {self.business_date} {self.ticket_id} {self.evidence_version}"


@dataclass(frozen=True)
class Holding:
    merchant: str
    currency: str
    reasons: list[Reason]

    @property
    def holds_all(self) -> bool:
        return any(reason.amount is None and not reason.released_until for reason in self.reasons)

    @property
    def amount(self) -> int | None:
        """None when all of the payout is held."""
        return None if self.holds_all else sum(r.amount or 0 for r in self.reasons if not r.released_until)

    def summary(self) -> dict[str, object]:
        return asdict(self) | {"holds_all": self.holds_all, "amount": self.amount}


def holdings(desk: Desk, reader: Reader, merchants: Collection[str] | None = None) -> list[Holding]:
    """One for each merchant and currency, also where nothing is held."""
    scopes = {key: s for key, s in desk.scopes.items() if merchants is None or s.merchant in merchants}
    standing = [r for r in reader.find(Release, releases.c.until > desk.now) if len(r.signers) > 1]
    released = {key: r.until for r in sorted(standing, key=lambda r: r.until) for key in r.reasons}
    found = {(s.merchant, s.currency): Holding(s.merchant, s.currency, []) for s in scopes.values()}
    for reason in sorted(
        _reasons(desk, reader, scopes), key=lambda r: (r.business_date, r.scope, r.ticket_id or "")
    ):
        if scope := scopes.get(reason.scope):
            until = released.get(reason.key) if released else None
            found[scope.merchant, scope.currency].reasons.append(
                replace(reason, released_until=until) if until else reason
            )
    return list(found.values())


def page(desk: Desk, merchants: Collection[str], limit: int, cursor: str | None) -> Page[Holding]:
    """By merchant, of those that are named or of all."""
    known = {scope.merchant for scope in desk.scopes.values()}
    for merchant in set(merchants) - known:
        raise NotFoundError(f"there is no merchant {merchant}")
    after = paging.decode(cursor, str)[0] if cursor else ""
    names = sorted(name for name in set(merchants) or known if name > after)
    with desk.reading() as reader:
        found = sorted(
            holdings(desk, reader, set(names[:limit])), key=lambda each: (each.merchant, each.currency)
        )
    return Page(found, paging.encode(names[limit - 1]) if names[limit:] else None)


def request_release(desk: Desk, user: User, merchant: str, until: datetime, why: str) -> Release:
    with desk.decide(user, "operator", why) as journal:
        if until <= journal.now:
            raise UsageError("a release must expire in the future")
        if until > journal.now + LONGEST_RELEASE:
            raise UsageError(f"a release lasts at most {LONGEST_RELEASE.days} days")
        keys = [reason.key for holding in holdings(desk, journal, [merchant]) for reason in holding.reasons]
        if not keys or not user.sees([merchant]):
            raise NotAllowedError(f"nothing of {merchant} is held")
        release = Release(
            id=f"H{uuid4().hex[:15]}", merchant=merchant, reasons=tuple(keys), until=until, signers=(user.id,)
        )
        return journal.save(release, "requested", why)


def approve_release(desk: Desk, user: User, release_id: str, why: str) -> Release:
    with desk.decide(user, "approver", why) as journal:
        release = journal.get(Release, release_id)
        if not release or len(release.signers) > 1 or release.until <= journal.now:
            raise NotAllowedError(f"no release {release_id} waits for approval")
        signatures.must_be_second(user, release)
        return journal.save(release.but(signers=(*release.signers, user.id)), "approved", why)


def waiting_releases(desk: Desk, reader: Reader) -> list[Release]:
    return [r for r in reader.find(Release, releases.c.until > desk.now) if len(r.signers) == 1]


def announce(desk: Desk) -> None:
    """Record each hold that has changed, and tell the merchant's endpoints."""
    with desk.reading() as reader:
        if not _changed(desk, reader):
            return
    with desk.change() as journal:
        for holding, hold in _changed(desk, journal):
            type_ = "hold_set" if hold.holds_all or hold.amount else "hold_lifted"
            journal.save(
                hold, type_, ", ".join(sorted({r.cause for r in holding.reasons})) or "nothing holds it"
            )
            event = {"type": type_, "merchant": holding.merchant, "currency": holding.currency}
            own = (
                s
                for s in desk.scopes.values()
                if (s.merchant, s.currency) == (holding.merchant, holding.currency)
            )
            for key in {s.actions.url: s.key for s in own if s.actions}.values():
                # The time keeps a restored backup from using a key again for another event.
                name = f"hold-{hold.id}-{hold.number}-{journal.now.timestamp():.0f}"
                journal.post(
                    f"merchant {key}",
                    digest(name),
                    event | ({"amount": holding.amount} if type_ == "hold_set" else {}),
                )


def _changed(desk: Desk, reader: Reader) -> list[tuple[Holding, Hold]]:
    told = {hold.id: hold for hold in reader.find(Hold)}
    # A flood that has just been split, or has ended, may leave shortages that have no tickets yet.
    unsure = {(s.merchant, s.currency) for s in map(desk.scopes.get, intake.starting_over(reader)) if s}
    changed = []
    for holding in holdings(desk, reader):
        before = told.get(name := f"{holding.merchant}/{holding.currency}") or Hold(id=name)
        after = before.but(holds_all=holding.holds_all, amount=holding.amount or 0)
        if after != before and (holding.merchant, holding.currency) not in unsure:
            changed.append((holding, after.but(number=before.number + 1)))
    return changed


def _reasons(desk: Desk, reader: Reader, scopes: Collection[str]) -> Iterator[Reason]:
    # A flood holds a merchant's payout, though it may concern others whom the user does not see.
    unsplit = [(t, flood) for t, flood in floods.open_floods(Reader(reader.connection)) if not t.is_split]
    # A flood's sums include the shortages that had tickets before it.
    counted = {(short.scope, ticket.business_date) for ticket, flood in unsplit for short in flood.shortages}
    columns = tickets.c["id", "scope", "business_date", "is_pending", "weight", "evidence_version"]
    shortages = select(*columns).filter_by(is_shortage=True).where(tickets.c.scope.in_(scopes))
    for id_, key, day, is_pending, shortage, version in reader.connection.execute(shortages):
        if (key, day) not in counted:
            cause = "pending shortage" if is_pending else "confirmed shortage"
            yield Reason(cause, key, day, id_, shortage if is_pending else None, version)
    for ticket, flood in unsplit:
        for short in flood.shortages:
            if short.scope in desk.scopes and desk.scope(short.scope).is_live(ticket.business_date):
                cause, amount = ("confirmed", None) if short.confirmed else ("pending", short.pending_amount)
                yield Reason(
                    f"{cause} shortages in a flood",
                    short.scope,
                    ticket.business_date,
                    ticket.id,
                    amount,
                    ticket.evidence_version,
                )
    for scope, day in watch.overdue_days(desk, reader):
        yield Reason("unreconciled past its deadline", scope.key, day)
