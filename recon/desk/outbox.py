"""Deliver the alerts and events that transactions have left, each destination's in order.

A message that keeps failing is set aside: it is still tried, but those behind it no longer wait.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Row, select, update

from recon.channels import chat, merchant
from recon.desk.desk import Desk
from recon.model.errors import ReconError, RefusedError
from recon.store import logs
from recon.store.run import Lease
from recon.store.schema import outbox

FIRST_WAIT, LONGEST_WAIT = timedelta(seconds=15), timedelta(minutes=30)
TRIES_IN_LINE = 5
# Only an event for the merchant's endpoint is still worth having after a week.
MAX_TRIES = timedelta(days=7) // LONGEST_WAIT
# A range, because SQLite scans the whole table for "is not null".
IS_WAITING = outbox.c.due_at > datetime(1970, 1, 1, tzinfo=UTC)

Message = Row[Any]


def deliver(desk: Desk) -> tuple[int, list[str]]:
    """How many went out, and why the others did not."""
    if not _waiting(desk):
        return 0, []
    with desk.run.lease_if_free("outbox") as lease:
        if not lease:
            return 0, []
        results = [
            (destination, error)
            for destination, messages in _waiting(desk).items()
            for error in _serve(desk, lease, messages)
        ]
    failures = [f"{destination}: {error}" for destination, error in results if error]
    return len(results) - len(failures), list(dict.fromkeys(failures))


def _waiting(desk: Desk) -> dict[str, list[Message]]:
    query = select(outbox, (outbox.c.due_at <= desk.now).label("is_due")).where(IS_WAITING)
    by_destination = defaultdict(list)
    with desk.reading() as reader:
        for message in sorted(reader.connection.execute(query), key=lambda message: message.id):
            by_destination[message.destination].append(message)
    return by_destination


def _serve(desk: Desk, lease: Lease, messages: list[Message]) -> Iterator[ReconError | None]:
    """A destination that is down costs a cycle two tries at most."""
    line = [message for message in messages if message.tries < TRIES_IN_LINE]
    aside = [message for message in messages if message.tries >= TRIES_IN_LINE]
    # A hold that was lifted must not be set again by a late message, nor the other way round.
    outdated = {message.id for message in messages if _is_hold(message)}
    outdated.discard(max(outdated, default=None))
    for message in aside:
        if message.id in outdated:
            _note(desk, lease, message, due_at=None, error="a later message about the hold replaced it")
    # Where one has been refused for long, a thousand like it must not each hold the line as long.
    is_patient = not aside
    aside = sorted((m for m in aside if m.id not in outdated), key=lambda message: message.due_at)
    for queue in aside, line:
        for message in queue:
            if not message.is_due:
                break
            error = _try(desk, message)
            is_passed_over = isinstance(error, RefusedError) and not is_patient
            tries = max(message.tries + 1, TRIES_IN_LINE if is_passed_over else 0)
            _record(desk, lease, message, error, tries, is_outdated=message.id in outdated)
            yield error
            if error and not is_passed_over:
                break


def _is_hold(message: Message) -> bool:
    return json.loads(message.payload)["type"] in ("hold_set", "hold_lifted")


def _try(desk: Desk, message: Message) -> ReconError | None:
    try:
        _send(desk, message)
    except ReconError as error:
        return error
    return None


def _record(
    desk: Desk, lease: Lease, message: Message, error: ReconError | None, tries: int, *, is_outdated: bool
) -> None:
    is_stale = tries >= MAX_TRIES and not message.destination.startswith("merchant ")
    if not error:
        outcome, due_at = "delivered", None
    elif is_stale or (is_outdated and tries >= TRIES_IN_LINE):
        outcome, due_at = "given up", None
    else:
        outcome = "failed" if tries < TRIES_IN_LINE else "set aside"
        due_at = desk.now + min(FIRST_WAIT * (1 << min(tries - 1, 20)), LONGEST_WAIT)
    _note(desk, lease, message, tries=tries, due_at=due_at, error=error and str(error))
    logs.event("delivery", error, destination=message.destination, key=message.key, outcome=outcome)


def _note(desk: Desk, lease: Lease, message: Message, **values: object) -> None:
    with desk.change(lease=lease) as journal:
        journal.connection.execute(update(outbox).filter_by(id=message.id).values(**values))


def _send(desk: Desk, message: Message) -> None:
    """Nobody listens at a destination that has been taken out of recon.toml, so it is sent nothing."""
    (sort, _, name), payload = message.destination.partition(" "), json.loads(message.payload)
    settings = desk.run.workspace.alerts
    if sort == "apprise":
        if name in settings.apprise_env + settings.escalate_env:
            chat.notify(name, payload["title"], payload["text"], payload["is_urgent"])
        return
    scope = desk.scopes.get(name)
    hooks = {
        "webhook": settings.webhook,
        "merchant": scope.actions if scope else None,
        "late_bill": scope.late_bill if scope else None,
    }
    if not (hook := hooks[sort]):
        return
    address = hook.url, hook.secret_env, hook.timeout_seconds, desk.run.clock
    if sort == "merchant":
        with closing(merchant.Endpoint(*address)) as endpoint:
            endpoint.notify(message.key, payload)
    else:
        merchant.post_hook(*address, message.key, payload)
