"""The lines of the archived files that a ticket's evidence names."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import polars as pl

from recon.capture.feed import Feed
from recon.desk.desk import Desk
from recon.formats.readers import parts, text, unpack
from recon.model.day import Day, RawFile
from recon.model.digest import digest
from recon.model.errors import IncompleteError
from recon.model.money import to_major
from recon.model.ticket import Evidence, Ticket
from recon.store import calendar, parquet, versions
from recon.store.lake import write_durably

LONGEST_LINE = 2000
# Counting the lines of a larger file takes too long for a page, so all that tickets name are kept.
SMALL_BYTES = 1 << 21
LARGE_ROWS = 100_000
_MOST_KEPT = 100_000
_TIME = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d"


@dataclass(frozen=True)
class RawLine:
    file: str
    line: int
    sha256: str | None = None
    text: str | None = None
    """None for a file that has no lines, such as a workbook."""


def of(desk: Desk, ticket: Ticket) -> list[RawLine]:
    """Masked, unless the desk's user is at least an operator."""
    if not (evidence := ticket.evidence) or ticket.scope not in desk.scopes:
        return []
    places = [("bill", evidence.business_date, evidence.channel_file, evidence.channel_line)]
    if not evidence.other_scope:  # Its record would be another scope's.
        places.append(
            ("local", evidence.local_date or evidence.business_date, evidence.local_file, evidence.local_line)
        )
    lines = []
    for side, on, name, number in places:
        if name and number:
            lines.append(_line(desk, desk.control.day(ticket.scope, on), side, name, number, evidence))
    return list(dict.fromkeys(lines))


def recorded_at(desk: Desk, ticket: Ticket) -> datetime | None:
    """The time of a pair's record. The evidence has only the bill's."""
    if not (e := ticket.evidence) or not (e.local_date and e.local_rows and e.channel_rows and e.local_line):
        return None
    if not (result := desk.control.day(ticket.scope, e.local_date).result):
        return None
    rows = parquet.scan(desk.run.lake, result.matching.entries["local"].path)
    # Its number first, as the other columns of a large day take far longer to read.
    for number in rows.select(pl.arg_where(pl.col("line") == e.local_line)).collect().to_series():
        [row] = rows.slice(number, 1).select("file", "id", "occurred_at").collect().rows()
        if row[:2] == (e.local_file, e.local_id):
            return cast("datetime | None", row[2])
    return None


def prepare(desk: Desk) -> None:
    """Read the lines of large days before anyone waits for them."""
    for day in calendar.large_open_days(desk.control, LARGE_ROWS):
        for side, snapshot in day.snapshots.items() if day.scope in desk.scopes else ():
            for raw in snapshot.files:
                if raw.size_bytes > SMALL_BYTES and not _cache(desk, day, raw).exists():
                    _kept(desk, day, side, raw, ())


def masked(line: str, evidence: Evidence) -> str:
    """Only what the ticket shows anyway is left. Anything else may be a customer's."""
    ids = evidence.order_id, evidence.refund_id, evidence.channel_txn_id, evidence.alias_id, evidence.local_id
    currency = evidence.channel_currency or evidence.local_currency
    sums = evidence.channel_amount, evidence.local_amount, evidence.channel_fee, evidence.local_fee
    words = {
        *ids,
        evidence.local_order_id,
        evidence.subject_id,
        evidence.local_status,
        evidence.kind,
        currency,
    }
    shown = [re.escape(word) for word in sorted(filter(None, words), key=len, reverse=True)]
    shown += [f"-?{re.escape(str(to_major(abs(s), currency)))}0*" for s in sums if s is not None and currency]
    pieces = re.split(_whole("|".join([*shown, _TIME])), line)
    return "".join(p if n % 2 else re.sub(r"[^,;|\t`\"{}\[\]]+", "•••", p) for n, p in enumerate(pieces))


def _line(desk: Desk, day: Day, own_side: str, name: str, number: int, evidence: Evidence) -> RawLine:
    """Another version may have another row on that line, perhaps another merchant's."""
    matched = versions.of(desk.control, day)
    if is_its_day := day.business_date == evidence.business_date:
        matched = [each for each in matched if each.matching.version == evidence.version][:1]
    own_id = evidence.local_id or evidence.channel_txn_id or evidence.subject_id or evidence.order_id
    files = ((side, raw) for each in matched for side, s in each.snapshots.items() for raw in s.files)
    # Two uploads may have one name. The matchers that pair nothing name files of any side.
    for side, raw in sorted(files, key=lambda file: file[0] != own_side):
        if side in desk.scope(day.scope).sides and f"{name}/".startswith(f"{raw.name}/"):
            found = _kept(desk, day, side, raw, [number]).get(name, {}).get(str(number))
            if is_its_day or (own_id and found and re.search(_whole(re.escape(own_id)), found)):
                if found and desk.user and not desk.user.has("operator"):
                    found = masked(found, evidence)
                return RawLine(name, number, raw.sha256, found)
    return RawLine(name, number)


def _whole(pattern: str) -> str:
    return rf"(?<![\w.@])({pattern})(?![\w.@])"


def _kept(
    desk: Desk, day: Day, side: str, raw: RawFile, numbers: Collection[int]
) -> dict[str, dict[str, str | None]]:
    """By part and line."""
    if raw.size_bytes <= SMALL_BYTES:
        return _read(desk, day, side, raw, set(numbers))
    cache = _cache(desk, day, raw)
    kept: dict[str, dict[str, str | None]] = json.loads(cache.read_bytes()) if cache.exists() else {}
    known = {int(number) for lines in kept.values() for number in lines}
    if not kept or not known.issuperset(numbers):
        kept = _read(desk, day, side, raw, {*numbers, *known, *_named_lines(desk, day)})
        cache.parent.mkdir(parents=True, exist_ok=True)
        write_durably(cache, json.dumps(kept))
    return kept


def _cache(desk: Desk, day: Day, raw: RawFile) -> Path:
    return desk.control.var / "cache" / "lines" / digest(day.scope, raw)


def _named_lines(desk: Desk, day: Day) -> set[int]:
    if not day.result or not day.result.cases:
        return set()
    cases = parquet.scan(desk.run.lake, *day.result.cases).drop_nulls("state").head(_MOST_KEPT)
    return {n for row in cases.select("channel_line", "local_line").collect().rows() for n in row if n}


def _read(
    desk: Desk, day: Day, side: str, raw: RawFile, numbers: set[int]
) -> dict[str, dict[str, str | None]]:
    with TemporaryDirectory(dir=desk.control.var / "scratch") as scratch:
        expected = Feed(desk.run.workspace, desk.scope(day.scope), side).expected(day.business_date)
        expected = replace(expected, scratch=Path(scratch))
        try:
            plain = unpack.gunzipped(desk.run.lake.lend_raw(raw.sha256, expected.scratch), expected.scratch)
            opened = [parts.decoded(part, expected) for part in parts.as_sent(raw.name, plain, expected)]
            return {p.name: dict.fromkeys(map(str, numbers)) | dict(_lines(p.path, numbers)) for p in opened}
        except IncompleteError:
            return {raw.name: dict.fromkeys(map(str, numbers))}


def _lines(path: Path, numbers: set[int]) -> Iterator[tuple[str, str]]:
    if not numbers or unpack.begins(path, unpack.PARQUET, *unpack.WORKBOOKS):
        return
    for first, block in text.whole_lines(path):
        if first > max(numbers):
            return
        ends = text.line_ends(block)
        for number in numbers:
            if 0 <= (place := number - first) < len(ends):
                line = block[ends[place - 1] + 1 if place else 0 : ends[place]]
                yield str(number), line.decode(errors="replace")[:LONGEST_LINE]
