"""Read the audit log, and prove that nothing in it, or behind it, has been altered."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

from sqlalchemy import Connection, Row, Table, exists, func, select

from recon.model.action import Action
from recon.model.day import Snapshot
from recon.model.decision import Decision
from recon.model.errors import UsageError
from recon.model.ticket import Entity, Ticket
from recon.store import journal, schema
from recon.store.control import Control
from recon.store.journal import GENESIS, TABLES, E, Reader
from recon.store.lake import AlteredError, Lake

MAX_FINDINGS = 100
_audit = schema.audit.c


@dataclass(frozen=True)
class Verification:
    entries: int
    head: str
    raw_files: int
    findings: list[str]


def history(reader: Reader, ticket: Ticket) -> list[dict[str, Any]]:
    """Every entry about the ticket, its actions and its decisions, oldest first."""

    def about(entity: str, subjects: Iterable[str]) -> list[dict[str, Any]]:
        query = select(schema.audit).where(_audit.entity == entity, _audit.subject.in_(list(subjects)))
        return [
            dict(row) | {"changes": json.loads(row.changes)}
            for row in reader.connection.execute(query).mappings()
        ]

    own = about("tickets", [ticket.id])
    acted = about("actions", (action.id for action in reader.find(Action, ticket_id=ticket.id)))
    decided = about("decisions", filter(None, (entry["changes"].get("decision_id") for entry in own)))
    return sorted(own + acted + decided, key=lambda entry: entry["seq"])


def replay(entries: Iterable[dict[str, Any]]) -> Iterator[Ticket]:
    """The ticket as it stood after each of its own entries."""
    fields: dict[str, Any] = {}
    for entry in entries:
        if entry["entity"] == "tickets":
            yield Ticket.model_validate(fields := fields | entry["changes"])


def replayed(sort: type[E], entries: Iterable[Mapping[Any, Any]]) -> E:
    """An entity after all of its own entries, as the log stores them."""
    return sort.model_validate({k: v for entry in entries for k, v in json.loads(entry["changes"]).items()})


def verify(control: Control, known_head: str | None = None) -> Verification:
    """`known_head` is from an earlier report. If the chain lacks it, its tail has been cut or rewritten."""
    start = "" if known_head is None else known_head.strip().lower()
    if known_head is not None and not re.fullmatch("[0-9a-f]{8,64}", start):
        raise UsageError("a head is a hash of 64 hexadecimal digits, or its first 8 or more")
    lake = Lake(control.var)
    with control.engine.connect().execution_options(stream_results=True) as connection:
        findings = list(islice(_broken_links(connection), MAX_FINDINGS))
        for sort, table in TABLES.items():
            findings += islice(_unexplained(connection, sort, table), MAX_FINDINGS)
        if not GENESIS.startswith(start) and not connection.scalar(
            select(_audit.seq).where(_audit.hash.startswith(start))
        ):
            findings.append(
                f"the chain has no entry with the hash {known_head}; its tail was cut or rewritten"
            )
        entries, head = journal.head(connection)
        digests = _raw_digests(Reader(connection), lake)
    findings += islice(_altered_files(lake, digests), MAX_FINDINGS)
    return Verification(entries, head, len(digests), findings)


def _broken_links(connection: Connection) -> Iterator[str]:
    seq, previous_hash = 0, GENESIS
    for entry in connection.execute(select(schema.audit).order_by(_audit.seq)).mappings():
        if entry.seq != seq + 1:
            yield f"entries {seq + 1} to {entry.seq - 1} are missing"
        elif journal.chained(previous_hash, entry) != entry.hash:
            yield f"entry {entry.seq} was edited or moved"
        seq, previous_hash = entry.seq, entry.hash


def _unexplained(connection: Connection, sort: type[Entity], table: Table) -> Iterator[str]:
    """Each stored entity must be what its entries add up to."""
    query = (
        select(_audit.subject, _audit.changes, table)
        .outerjoin_from(schema.audit, table, table.c.id == _audit.subject)
        .where(_audit.entity == table.name)
        .order_by(_audit.subject, _audit.seq)
    )
    for subject, group in groupby(connection.execute(query), key=lambda row: row.subject):
        if not _adds_up(sort, list(group)):
            yield f"{table.name}: {subject} is not what its history makes it"
    logged = exists().where(_audit.entity == table.name, _audit.subject == table.c.id)
    if count := connection.scalar(select(func.count()).select_from(table).where(~logged)):
        yield f"{table.name}: {count} have no history"


def _adds_up(sort: type[Entity], rows: list[Row[Any]]) -> bool:
    stored = rows[0]._asdict()
    try:
        entity = replayed(sort, (row._mapping for row in rows))
        columns = journal.row_of(entity).items()
        return entity == sort.model_validate_json(stored["record"] or "") and all(
            stored[name] == value for name, value in columns if name != "record"
        )
    except (ValueError, AttributeError):
        return False


def _raw_digests(reader: Reader, lake: Lake) -> dict[str, str]:
    """Every archived file, and every file that should be, with a name for it."""
    names = {path.stem: path.stem for path in (lake / "raw").glob("*/*")}
    for record in reader.connection.scalars(select(schema.snapshots.c.record)):
        snapshot = Snapshot.model_validate_json(record)
        names |= {raw.sha256: raw.name for raw in snapshot.files + snapshot.manifests}
    return names | {d.file.sha256: d.file.name for d in reader.find(Decision) if d.file}


def _altered_files(lake: Lake, digests: dict[str, str]) -> Iterator[str]:
    for sha256, name in digests.items():
        try:
            lake.check_raw(sha256)
        except AlteredError:
            yield f"the archived copy of {name} was altered: {lake.found_raw(sha256)}"
        except FileNotFoundError:
            yield f"the archived copy of {name} is missing: {lake.raw(sha256)}"
