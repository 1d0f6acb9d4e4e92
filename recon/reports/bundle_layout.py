"""What an evidence bundle holds, and under which names."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from recon.model.action import Action
from recon.model.closing import Closing, SignedDay
from recon.model.day import Closed, RawFile, Record
from recon.model.decision import Decision, Upload
from recon.model.ticket import Entity, Ticket
from recon.store.journal import TABLES

MANIFEST = "manifest.json"
CLOSING = "closing.json"
SIGNED = "signed.jsonl"
AUDIT = "audit.jsonl"
RECORDS: tuple[type[Entity], ...] = (Closing, Ticket, Action, Decision, Upload)


class Manifest(Record):
    """The SHA-256 of this member is the bundle's digest."""

    closing_id: str
    members: tuple[RawFile, ...]


def raw_name(file: RawFile) -> str:
    """A file's own name is its sender's text, and no path to unpack it to."""
    return f"raw/{file.sha256}"


def result_name(path: str) -> str:
    return f"lake/{path}"


def records_name(sort: type[Entity]) -> str:
    return f"{TABLES[sort].name}.jsonl"


def statement_name(merchant: str, suffix: str) -> str:
    return f"statements/{merchant}.{suffix}"


def by_merchant(lines: Iterable[bytes]) -> Iterator[tuple[str, list[SignedDay]]]:
    days = map(SignedDay.model_validate_json, lines)
    return ((merchant, list(own)) for merchant, own in groupby(days, lambda day: day.scope.partition("/")[0]))


def raw_files(closed: Closed) -> list[RawFile]:
    snapshots = filter(None, (*closed.snapshots.values(), closed.lookup))
    return [file for snapshot in snapshots for file in snapshot.files + snapshot.manifests]


def result_files(closed: Closed) -> list[str]:
    result, matching = closed.result, closed.result.matching
    entries = [side.path for side in (*matching.entries.values(), *matching.captured.values())]
    changes = [change.path for change in matching.changes]
    return [*entries, *filter(None, [matching.twins]), *result.cases, *result.rulings, *changes]


def as_json(record: Record) -> bytes:
    return record.model_dump_json(indent=2).encode() + b"\n"
