"""Bring the tickets up to date with the days that have changed."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date

from sqlalchemy import delete, select

from recon.desk import floods, plans, reissues, steps, watch
from recon.desk.desk import Desk
from recon.desk.differences import Differences
from recon.model.day import Day
from recon.model.digest import digest
from recon.model.scope import Scope
from recon.store.database import upsert
from recon.store.journal import Reader
from recon.store.run import Lease
from recon.store.schema import cursors, scopes


@dataclass(frozen=True)
class _Changed:
    scope: Scope
    generation: int
    days: dict[date, Day]


def sync(desk: Desk) -> None:
    if not is_behind(desk):
        return
    with desk.run.lease("desk intake") as lease:
        changed = _changed(desk)
        while _update_floods(desk, lease, changed):
            changed = _changed(desk)
        with desk.reading() as reader:
            absorbed = {
                (key, ticket.business_date)
                for ticket, flood in floods.open_floods(reader)
                for key in flood.scopes
                if not ticket.is_split
            }
        for each in changed:
            key = each.scope.key
            differences = Differences(
                desk, each.scope, each.days, {d for d in each.days if (key, d) in absorbed}
            )
            with desk.change(lease=lease) as journal:
                differences.record(journal)
                reissues.record(journal, each.scope, each.days.values())
                watch.days_that_changed(desk, journal, each.scope, each.days.values())
                position = {"generation": each.generation, "settings": _settings(each.scope)}
                upsert(journal.connection, cursors, {"scope": key}, **position)


def is_behind(desk: Desk) -> bool:
    return bool(_behind(desk))


def is_current(reader: Reader, scope: Scope, generation: int) -> bool:
    """Whether the scope is still at this generation, and its tickets speak of it."""
    if not generation:  # It has no day yet.
        return not reader.connection.scalar(select(scopes.c.generation).filter_by(scope=scope.key))
    followed = select(cursors.c.settings).join(scopes, scopes.c.scope == cursors.c.scope)
    query = followed.where(
        cursors.c.scope == scope.key, cursors.c.generation == generation, scopes.c.generation == generation
    )
    return reader.connection.scalar(query) is not None


def start_over(reader: Reader, keys: tuple[str, ...]) -> None:
    reader.connection.execute(delete(cursors).where(cursors.c.scope.in_(keys)))


def starting_over(reader: Reader) -> set[str]:
    """The scopes whose tickets have yet to be made."""
    query = select(scopes.c.scope).where(scopes.c.scope.not_in(select(cursors.c.scope)))
    return set(reader.connection.scalars(query))


def _settings(scope: Scope) -> str:
    return digest(plans.rules_version(scope), scope.live_from, scope.flood_rows, scope.flood_percent)


def _behind(desk: Desk) -> dict[str, int]:
    """The scopes with something new, each with the generation that its tickets have reached."""
    with desk.reading() as reader:
        reached = {row.scope: row for row in reader.connection.execute(select(cursors))}
    behind = {}
    for key, generation in desk.control.generations().items():
        if scope := desk.scopes.get(key):
            since = (
                reached[key].generation if key in reached and reached[key].settings == _settings(scope) else 0
            )
            if since < generation:
                behind[key] = since
    return behind


def _changed(desk: Desk) -> list[_Changed]:
    changes = {key: desk.control.changed_days(key, since) for key, since in _behind(desk).items()}
    return [
        _Changed(desk.scope(key), rows[-1][1], {day.business_date: day for day, *_ in rows})
        for key, rows in changes.items()
    ]


def _update_floods(desk: Desk, lease: Lease, changed: list[_Changed]) -> bool:
    """Whether one has ended, which gives its scopes' remaining differences tickets of their own."""
    shared = floods.groups_of(desk.scopes.values())
    touched: defaultdict[date, set[floods.Group]] = defaultdict(set)
    for each in changed:
        for day in each.days:
            touched[day].update(shared[each.scope.key] or [(each.scope.key,)])
    with desk.reading() as reader:
        known = floods.open_floods(reader)
    has_ended = False
    for day, groups in touched.items():
        keys = {key for group in groups for key in group}
        earlier = [(t, flood) for t, flood in known if t.business_date == day and keys & set(flood.scopes)]
        # An earlier flood may be of a group that only overlaps these.
        groups |= {group for _, flood in earlier for key in flood.scopes for group in shared.get(key, ())}
        found = floods.assess(desk, day, groups)
        if not found and not earlier:
            continue
        with desk.change(lease=lease) as journal:
            for ticket_id, flood in found.items():
                floods.record(journal, ticket_id, flood, desk.scope(flood.scopes[0]), day)
            for ticket, flood in earlier:
                if ticket.id not in found:
                    steps.close(
                        journal, journal.again(ticket), "corrected_data", "a recount of the day", "data"
                    )
                    start_over(journal, flood.scopes)
                    has_ended = True
    return has_ended
