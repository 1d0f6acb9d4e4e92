"""Verify an evidence bundle from nothing but its own bytes."""

import hashlib
import json
import re
import shutil
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedIOBase
from itertools import groupby, islice, zip_longest
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast
from zipfile import BadZipFile, ZipFile

import duckdb
import polars as pl

from recon.desk.audit import replayed
from recon.model.closing import Closing, SignedDay
from recon.model.decision import Decision, Upload
from recon.model.errors import ConservationError, IncompleteError, UsageError
from recon.model.ticket import Entity
from recon.reports import bundle_layout as layout
from recon.reports import html_file, statement
from recon.reports.bundle_recount import recount
from recon.reports.statement_document import document
from recon.store.journal import TABLES, chained
from recon.store.lake import Lake

MAX_FINDINGS = 100
ROWS_AT_ONCE = 1_000_000
_CELL = re.compile(rb"<td[^<>]*>([^<]*)")
_DAMAGED = (BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)
_MALFORMED = (ValueError, KeyError, TypeError, IncompleteError, duckdb.Error, pl.exceptions.PolarsError)


@dataclass
class Verification:
    findings: list[str]
    digest: str | None = None
    members: int = 0
    closing: Closing | None = None


def verify(path: Path, known_digest: str | None = None) -> Verification:
    """`known_digest` is from the audit log. Without it, a bundle that was forged whole would pass."""
    known = (known_digest or "").strip().lower()
    if known_digest is not None and not re.fullmatch("[0-9a-f]{64}", known):
        raise UsageError("a bundle's digest has 64 hexadecimal digits; `recon close show` gives it")
    verification = Verification([])
    try:
        with ZipFile(path) as archive:
            for finding in islice(_findings(archive, verification, known), MAX_FINDINGS):
                verification.findings.append(finding)
    except _DAMAGED as error:
        verification.findings.append(f"it is not a whole zip file: {error}")
    except _MALFORMED as error:
        verification.findings.append(f"a member is missing, or not what it should be: {error}")
    return verification


def _findings(archive: ZipFile, verification: Verification, known_digest: str) -> Iterator[str]:
    text = archive.read(layout.MANIFEST)
    verification.digest = hashlib.sha256(text).hexdigest()
    if known_digest not in ("", verification.digest):
        yield f"its digest is {verification.digest}, and not the one that was given"
    manifest = layout.Manifest.model_validate_json(text)
    verification.members = len(manifest.members)
    if broken := list(islice(_members(archive, manifest), MAX_FINDINGS)):
        yield from broken
        return
    verification.closing = closing = Closing.model_validate_json(archive.read(layout.CLOSING))
    digests = {member.name: member.sha256 for member in manifest.members}
    if text != layout.as_json(manifest.but(closing_id=closing.id)):
        yield f"{layout.MANIFEST} was altered"
    yield from _signatures(archive, closing)
    if digests[layout.SIGNED] != closing.digest:
        yield f"{layout.SIGNED} is not what {closing.id} signed"
    for name, sha256 in digests.items():
        if name.startswith("raw/") and name != f"raw/{sha256}":
            yield f"{name} is not the file that its name stands for"
    wanted = {layout.CLOSING, layout.SIGNED, layout.AUDIT}
    for sort in layout.RECORDS:
        yield from _records(archive, sort, wanted)
    with archive.open(layout.SIGNED) as lines:
        for merchant, days in layout.by_merchant(lines):
            yield from _statements(archive, closing, merchant, days, wanted)
            yield from _results(archive, days, wanted)
    yield from (f"{name} is missing" for name in sorted(wanted - digests.keys()))
    yield from (f"{name} was added" for name in sorted(digests.keys() - wanted))


def _members(archive: ZipFile, manifest: layout.Manifest) -> Iterator[str]:
    listed = {member.name: member for member in manifest.members}
    present = Counter(archive.namelist())
    for name, count in present.items():
        if count > 1 or (name not in listed and name != layout.MANIFEST):
            yield f"{name} was added"
    for name, member in listed.items():
        if name not in present:
            yield f"{name} is missing"
        elif archive.getinfo(name).file_size != member.size_bytes or _sha256(archive, name) != member.sha256:
            yield f"{name} was altered"


def _sha256(archive: ZipFile, name: str) -> str | None:
    try:
        with archive.open(name) as member:
            return hashlib.file_digest(cast("BufferedIOBase", member), "sha256").hexdigest()
    except _DAMAGED:
        return None


def _signatures(archive: ZipFile, closing: Closing) -> Iterator[str]:
    own = []
    with archive.open(layout.AUDIT) as lines:
        for entry in map(json.loads, lines):
            if chained(entry["previous_hash"], entry) != entry["hash"]:
                yield f"audit entry {entry['seq']} was edited"
            if (entry["entity"], entry["subject"]) == ("closings", closing.id):
                own.append(entry)
    signatures = [(entry["event"], entry["actor"]) for entry in own]
    if len(set(closing.signers)) != 2 or signatures != list(
        zip(("requested", "approved"), closing.signers, strict=True)
    ):
        yield f"the audit entries do not show two people signing {closing.id}"
    elif replayed(Closing, own) != closing:
        yield f"{layout.CLOSING} is not what its audit entries make it"


def _records(archive: ZipFile, sort: type[Entity], wanted: set[str]) -> Iterator[str]:
    """Like the two below, it adds the members that it accounts for to `wanted`."""
    wanted.add(name := layout.records_name(sort))
    with archive.open(name) as lines, archive.open(layout.AUDIT) as log:
        entries = (entry for entry in map(json.loads, log) if entry["entity"] == TABLES[sort].name)
        made = (replayed(sort, own) for _, own in groupby(entries, itemgetter("subject")))
        for given, entity in zip_longest(map(sort.model_validate_json, lines), made):
            if given != entity:
                yield f"{name} is not what its audit entries make it"
                return
            if isinstance(entity, Decision | Upload) and entity.file:
                wanted.add(layout.raw_name(entity.file))


def _statements(
    archive: ZipFile, closing: Closing, merchant: str, days: list[SignedDay], wanted: set[str]
) -> Iterator[str]:
    stated = statement.of_signed(merchant, closing.first_date, closing.last_date, days)
    if not stated.accounts:
        return
    data, page = (layout.statement_name(merchant, suffix) for suffix in ("json", "html"))
    wanted |= {data, page}
    if statement.Statement.model_validate_json(archive.read(data)) != stated:
        yield f"{data} is not what the signed days add up to"
    # A later Recon may lay the page out otherwise.
    if _CELL.findall(archive.read(page)) != _CELL.findall(b"".join(html_file.chunks(document(stated)))):
        yield f"{page} is not what the signed days add up to"


def _results(archive: ZipFile, days: list[SignedDay], wanted: set[str]) -> Iterator[str]:
    for day in days:
        wanted.update(map(layout.raw_name, layout.raw_files(day.closed)))
        wanted.update(map(layout.result_name, layout.result_files(day.closed)))
    for _, own in groupby(days, lambda day: day.scope):
        for some in _in_batches(list(own)):
            with TemporaryDirectory() as scratch:
                try:
                    yield from recount(_unpacked(archive, some, Path(scratch)), Path(scratch), some)
                except ConservationError as error:
                    yield str(error)


def _in_batches(days: list[SignedDay]) -> Iterator[list[SignedDay]]:
    """Small days are counted together, and a large one is unpacked alone."""
    batch, rows = [], 0
    for day in days:
        batch.append(day)
        if (rows := rows + day.day.rows) >= ROWS_AT_ONCE or day is days[-1]:
            yield batch
            batch, rows = [], 0


def _unpacked(archive: ZipFile, days: list[SignedDay], scratch: Path) -> Lake:
    lake = Lake(scratch)
    for path in {path for day in days for path in layout.result_files(day.closed)}:
        if not (lake / path).resolve().is_relative_to(lake.root.resolve()):
            raise ValueError(f"{path} lies outside the bundle")
        (lake / path).parent.mkdir(parents=True, exist_ok=True)
        with archive.open(layout.result_name(path)) as member, (lake / path).open("wb") as file:
            shutil.copyfileobj(member, file)
    return lake
