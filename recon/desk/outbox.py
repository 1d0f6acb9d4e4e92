"""Deliver the alerts and events that transactions have left, each destination's in order."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Row, select, update

from recon.channels import chat, merchant
from recon.desk.desk import Desk
from recon.model.errors import ReconError
from recon.store.schema import outbox

FIRST_WAIT, LONGEST_WAIT = timedelta(seconds=15), timedelta(minutes=30)
# A range, because SQLite scans the whole table for "is not null".
_EVER = datetime(1970, 1, 1, tzinfo=UTC)


def deliver(desk: Desk) -> tuple[int, list[str]]:
    """How many went out, and why the others did not. A message is tried until it has been taken."""
    delivered, failures = 0, []
    if not _waiting(desk):
        return 0, []
    with desk.run.lease_if_free("outbox") as lease:
        blocked = set()
        for message in _waiting(desk) if lease else ():
            # A hold that was lifted must not be set again by a late message.
            if message.destination in blocked or not message.is_due:
                blocked.add(message.destination)
                continue
            result: dict[str, Any] = {"due_at": None, "error": None}
            try:
                _send(desk, message)
                delivered += 1
            except ReconError as error:
                wait = min(FIRST_WAIT * (1 << min(message.tries, 20)), LONGEST_WAIT)
                result = {"due_at": desk.now + wait, "error": str(error)}
                blocked.add(message.destination)
                failures.append(f"{message.destination}: {error}")
            with desk.change(lease=lease) as journal:
                journal.connection.execute(
                    update(outbox).filter_by(id=message.id).values(tries=message.tries + 1, **result)
                )
    return delivered, failures


def _waiting(desk: Desk) -> list[Row[Any]]:
    query = select(outbox, (outbox.c.due_at <= desk.now).label("is_due")).where(outbox.c.due_at > _EVER)
    with desk.reading() as reader:
        return sorted(reader.connection.execute(query), key=lambda message: message.id)


def _send(desk: Desk, message: Row[Any]) -> None:
    (sort, _, name), payload = message.destination.partition(" "), json.loads(message.payload)
    if sort == "apprise":
        chat.notify(name, payload["title"], payload["text"], payload["is_urgent"])
        return
    scope = desk.scopes.get(name)
    hooks = {
        "webhook": desk.run.workspace.alerts.webhook,
        "merchant": scope.actions if scope else None,
        "late_bill": scope.late_bill if scope else None,
    }
    if not (hook := hooks[sort]):
        return  # It has been taken out of recon.toml, so nobody is listening.
    address = hook.url, hook.secret_env, hook.timeout_seconds, desk.run.clock
    if sort == "merchant":
        with closing(merchant.Endpoint(*address)) as endpoint:
            endpoint.notify(message.key, payload)
    else:
        merchant.post_hook(*address, message.key, payload)
