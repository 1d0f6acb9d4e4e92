"""A close's evidence as one zip. It is made from what was signed, so it is the same whenever it is made."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from recon.desk.closing import named
from recon.desk.desk import Desk
from recon.model.closing import Closing, SignedDay
from recon.model.day import RawFile
from recon.model.decision import Decision, Upload
from recon.model.errors import NotAllowedError
from recon.model.oversight import RECON
from recon.model.ticket import Entity, Ticket
from recon.reports import bundle_layout as layout
from recon.reports import html_file, statement
from recon.reports.bundle_desk import Entries, Past
from recon.reports.bundle_sharing import Sharing
from recon.reports.drafts import draft_of
from recon.reports.statement_document import document
from recon.store.lake import AlteredError, Lake

_BLOCK_BYTES = 1 << 20


def write(desk: Desk, closing_id: str, target: Path) -> str:
    """Returns the bundle's digest, which goes into the audit log."""
    if desk.user:
        desk.user.must_be("operator")  # Raw files have customers' data, which viewers do not see.
    with desk.reading() as reader:
        closing = named(reader, closing_id)
    if closing.state != "approved" or not closing.file:
        raise NotAllowedError(f"only an approved close has a bundle, and {closing.id} is not one")
    sharing = Sharing(desk, closing)
    with draft_of(target) as draft:
        with ZipFile(draft, "w") as archive:
            members = _Members(archive, desk.run.lake)
            _add_days(members, desk, closing, closing.file, sharing)
            _add_desk(members, desk, closing, draft.parent, sharing)
            digest = members.seal(closing)
        with desk.change(desk.user.id if desk.user else RECON) as journal:
            if digest not in (now := journal.again(closing)).bundles:
                journal.save(now.but(bundles=(*now.bundles, digest)), "exported", f"the bundle {digest}")
    return digest


class _Members:
    def __init__(self, archive: ZipFile, lake: Lake) -> None:
        self._archive, self._lake = archive, lake
        self._written: dict[str, RawFile] = {}

    def add(self, name: str, blocks: Iterable[bytes]) -> RawFile:
        if name not in self._written:
            info, sha256 = ZipInfo(name), hashlib.sha256()
            info.compress_type = ZIP_STORED if name.endswith(".parquet") else ZIP_DEFLATED
            info.external_attr = 0o644 << 16
            with self._archive.open(info, "w", force_zip64=True) as member:
                for block in blocks:
                    member.write(block)
                    sha256.update(block)
            self._written[name] = RawFile(name=name, size_bytes=info.file_size, sha256=sha256.hexdigest())
        return self._written[name]

    def add_raw(self, file: RawFile, name: str | None = None) -> None:
        with self._lake.open_raw(file.sha256) as archived:
            added = self.add(name or layout.raw_name(file), iter(lambda: archived.read(_BLOCK_BYTES), b""))
        if added.sha256 != file.sha256:
            raise AlteredError(self._lake.found_raw(file.sha256))

    def add_result(self, path: str) -> None:
        self.add(layout.result_name(path), _blocks(self._lake / path))

    def seal(self, closing: Closing) -> str:
        manifest = layout.Manifest(closing_id=closing.id, members=tuple(self._written.values()))
        return self.add(layout.MANIFEST, [layout.as_json(manifest)]).sha256


def _add_days(members: _Members, desk: Desk, closing: Closing, signed: RawFile, sharing: Sharing) -> None:
    members.add_raw(signed, layout.SIGNED)
    with desk.run.lake.open_raw(signed.sha256) as lines:
        for merchant, days in layout.by_merchant(lines):
            sharing.must_be_own(days)
            for day in days:
                for file in layout.raw_files(day.closed):
                    members.add_raw(file)
                for path in layout.result_files(day.closed):
                    members.add_result(path)
            _add_statement(members, closing, merchant, days)


def _add_statement(members: _Members, closing: Closing, merchant: str, days: list[SignedDay]) -> None:
    stated = statement.of_signed(merchant, closing.first_date, closing.last_date, days)
    if stated.accounts:
        members.add(layout.statement_name(merchant, "json"), [layout.as_json(stated)])
        members.add(layout.statement_name(merchant, "html"), html_file.chunks(document(stated)))


def _add_desk(members: _Members, desk: Desk, closing: Closing, scratch: Path, sharing: Sharing) -> None:
    """A zip takes one member at a time, so the audit entries wait in a file."""
    files: list[RawFile] = []
    signed: list[bytes] = []

    def lines(found: Iterable[tuple[Entity, Entries]], log: IO[bytes]) -> Iterator[bytes]:
        for entity, entries in found:
            if isinstance(entity, Ticket):
                sharing.must_see_evidence(entity, entries)
            log.writelines(json.dumps(entry).encode() + b"\n" for entry in entries)
            if isinstance(entity, Decision | Upload) and entity.file:
                files.append(entity.file)
            if entity.id == closing.id:
                signed.append(layout.as_json(entity))
            yield entity.model_dump_json().encode() + b"\n"

    with desk.reading() as reader, (scratch / layout.AUDIT).open("wb") as log:
        for sort, found in Past(reader.connection, closing).sorts():
            members.add(layout.records_name(sort), lines(found, log))
    members.add(layout.AUDIT, _blocks(scratch / layout.AUDIT))
    members.add(layout.CLOSING, signed)
    for file in files:
        members.add_raw(file)


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(_BLOCK_BYTES), b"")
