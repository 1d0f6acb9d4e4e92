"""The lake's files that the store refers to. Found in the records' text, so no field is forgotten."""

import json
import re
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Select, func, select

from recon.model.errors import ReconError
from recon.store import schema
from recon.store.lake import Lake

RAW = re.compile(r'"sha256":"([0-9a-f]{64})"')
DERIVED = re.compile(r'"([a-z]+/\d{4}-\d\d-\d\d/[0-9a-f]{32}[\w./=-]+)"')
_ROWS_AT_ONCE = 2000
_EVERY_VERSION = None


def needed(connection: Connection, lake: Lake) -> set[str]:
    """The derived files that are in use, or are evidence."""
    return {path for text in _records(connection, lake) for path in DERIVED.findall(text)}


def _records(connection: Connection, lake: Lake) -> Iterator[str]:
    snapshots, audit, matchings = schema.snapshots.c, schema.audit.c, schema.matchings.c
    latest = select(func.max(snapshots.id)).group_by(snapshots.source, snapshots.business_date)
    for query in (
        select(schema.days.c.record),
        select(snapshots.record).where(snapshots.id.in_(latest.correlate(None))),
    ):
        yield from (record for (record,) in _streamed(connection, query))
    # The log has every version of every entity.
    for entity, changes in _streamed(connection, select(audit.entity, audit.changes)):
        yield changes
        for sha256 in RAW.findall(changes) if entity == schema.closings.name else ():
            yield from _signed_days(lake, sha256)
    cited = set(_cited(connection))
    every = select(matchings.scope, matchings.business_date, matchings.record)
    for scope, on, record in _streamed(connection, every):
        versions = _EVERY_VERSION, (json.loads(record)["matching"] or {}).get("version")
        if any((scope, str(on), version) in cited for version in versions):
            yield record


def _signed_days(lake: Lake, sha256: str) -> Iterator[str]:
    if not (path := lake.found_raw(sha256)).exists():
        raise ReconError(f"{path} is missing, and says what a close rests on; restore it from a backup")
    lake.check_raw(sha256)
    with lake.open_raw(sha256) as lines:
        yield from map(bytes.decode, lines)


def _cited(connection: Connection) -> Iterator[tuple[str, str, int | None]]:
    """The days that tickets, decisions and uploads speak of, each with the version if they name one."""
    audit = schema.audit.c
    for table in (schema.tickets, schema.decisions, schema.uploads):
        own = select(audit.changes).where(audit.entity == table.name)
        scope = ""
        for (changes,) in _streamed(connection, own.order_by(audit.subject, audit.seq)):
            fields = json.loads(changes)
            scope = fields.get("scope", scope)  # An entity's first entry has it.
            if evidence := fields.get("evidence"):
                yield scope, evidence["business_date"], evidence["version"]
                on = evidence.get("local_date") or evidence["business_date"]
                if (other := evidence.get("other_scope")) or on != evidence["business_date"]:
                    yield other or scope, on, _EVERY_VERSION
            if table is not schema.tickets:
                dated = (fields, *fields.get("members", ()))
                days = (each.get("business_date") or each.get("first_date") for each in dated)
                yield from ((scope, on, _EVERY_VERSION) for on in days if on)


def _streamed(connection: Connection, query: Select[Any]) -> Iterator[Any]:
    return iter(connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)))
