"""SWIFT MT940 bank statements.

Read here and not by the `mt-940` library, which holds a whole file in memory and knows no lines.
"""

import re
from collections.abc import Iterator
from datetime import date, datetime, time
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path

import polars as pl

from recon.formats.contract import Expected
from recon.formats.families import banks
from recon.formats.families.banks import Balance, Booking, Page
from recon.formats.readers.text import encoding_of
from recon.model.errors import IncompleteError
from recon.model.statement import Statement

# The free text comes in any encoding, even several in one file. Only memos take more than ASCII from it.
reads_bytes = True

MAX_FIELD_CHARS = 64 * 1024
_HEAD_LINES = 100

# A message may start on the line of its SWIFT envelope, or after a control character.
_TAG = re.compile(r"(?:.*\{4:|[\0- \ufeff]*):(20|25|28|6[012]|86)([A-Z]?):")
_BALANCE = re.compile(r"([CD])([0-9]{6})([A-Z]{3})([0-9]+(?:,[0-9]*)?)(?:\s*-\}?)?")
_NUMBER = re.compile(r"([0-9]{1,18})(?:/([0-9]{1,9}))?")
_ENTRY = re.compile(
    r"(?P<value_date>[0-9]{6})(?:(?P<booking_date>[0-9]{4})| {4})?(?P<mark>R?[CD])[A-Z]?"
    r"(?P<amount>[0-9]+(?:,[0-9]*)?)[A-Z][A-Z0-9 ]{0,3}(?P<references>.*)"
)
_END_TO_END = re.compile(
    # German banks fill subfields of 27 characters, and Dutch ones put /CODES/ between values.
    r"\?2[0-9]EREF\+([^?]{22}\?2[0-9](?![A-Z]{4}[+:])[^?]{1,13}(?![^?])|[^?]+)"
    r"|/EREF/([^/].{0,34}?)/{0,2}(?=/[A-Z]{3,4}/|$)"
)
_SUBFIELD = re.compile(r"\?2[0-9]")
_ANY_SUBFIELD = re.compile(r"\?([0-9]{2})")
_STRUCTURED = re.compile(r"\s*[0-9]{0,3}\?[0-9]{2}")
_SEPA_KEYWORD = re.compile(r"(?=(?:[EKM]REF|CRED|DEBT|SVWZ|ABW[AE]|[CO]OAM|OAMT|IBAN|BIC)\+)")

Lines = Iterator[tuple[int, str]]


def covers(path: Path, expected: Expected) -> None:
    tags = (_TAG.match(text) for _, text in islice(_lines(path, expected), _HEAD_LINES))
    if next((tag[1] for tag in tags if tag), None) != "20":
        raise IncompleteError("found no field :20:, with which an MT940 statement begins", 1)


def statements(path: Path, expected: Expected) -> list[Statement]:
    return banks.statements(_parse(path, expected))


def read(path: Path, expected: Expected) -> Iterator[pl.DataFrame]:
    return banks.read(_parse(path, expected), expected)


def _lines(path: Path, expected: Expected) -> Lines:
    with path.open(encoding=expected.dialect.encoding or encoding_of(path), errors="replace") as file:
        for line, text in enumerate(iter(partial(file.readline, MAX_FIELD_CHARS + 1), ""), 1):
            if len(text) > MAX_FIELD_CHARS:
                raise IncompleteError(f"a line may have at most {MAX_FIELD_CHARS:,} characters", line)
            yield line, text.removesuffix("\n")


def _parse(path: Path, expected: Expected) -> Iterator[banks.Item]:
    covers(path, expected)
    lines = _lines(path, expected)
    heading: dict[str, str] = {}
    for line, text in lines:
        if not (tag := _TAG.match(text)) or tag[1] == "86":
            continue
        if tag[1] in ("61", "62") or (tag[1] == "60" and not heading.get("25")):
            missing = "account (:25:)" if tag[1] == "60" else "opening balance (:60F:)"
            raise IncompleteError(f"this statement has no {missing}; the file is cut or altered", line)
        if tag[1] in heading:
            raise IncompleteError("a statement begins before the one above it has a balance", line)
        heading[tag[1]] = text[tag.end() :].strip()
        if tag[1] == "60":
            opening = _balance(line, heading["60"])
            yield from _page(lines, heading, opening, expected, is_first=tag[2] != "M")
            heading = {}
    if heading:
        raise IncompleteError("the file ends in a statement's heading; it is cut, so fetch it again", line)


def _page(
    lines: Lines, heading: dict[str, str], opening: Balance, expected: Expected, *, is_first: bool
) -> Iterator[banks.Item]:
    """The lines from the opening balance to the closing one."""
    line, entry_line, entry, details = opening.line, 0, "", ""
    for line, text in lines:
        tag = _TAG.match(text)
        # Wrapped text can begin like a heading's tag, as the end of 09:20:15 does.
        if not tag or tag[1] not in ("60", "61", "62"):
            details += text
            if len(details) > MAX_FIELD_CHARS:
                raise IncompleteError(
                    f"an entry's text may have at most {MAX_FIELD_CHARS:,} characters", line
                )
            continue
        if entry_line:
            yield _booking(entry_line, entry, details, opening.currency, expected)
        if tag[1] == "60":
            break
        entry_line, entry, details = line, text[tag.end() :].strip(), ""
        if tag[1] == "62":
            closing = _balance(line, entry)
            yield Page(heading["25"], *_numbers(heading), opening, closing, is_first, is_last=tag[2] != "M")
            return
    cause = f"the statement that opens on line {opening.line} has no closing balance (:62F:)"
    raise IncompleteError(f"{cause}; the file is cut, so fetch it again", line)


def _numbers(heading: dict[str, str]) -> tuple[int | None, int | None]:
    """The statement's and the page's. Banks that do not count write zeros."""
    found = _NUMBER.fullmatch(heading.get("28", ""))
    number, page = map(int, found.groups("0")) if found else (0, 0)
    return number or None, page or None


def _balance(line: int, text: str) -> Balance:
    if not (found := _BALANCE.fullmatch(text.rstrip("\x03\x1a"))):
        raise IncompleteError(
            f"the balance is {text[:80]!r}, where the like of C261201EUR12,50 belongs", line
        )
    mark, day, currency, amount = found.groups()
    units = banks.minor_units(amount.replace(",", "."), currency, line)
    try:
        return Balance(line, _date(day), currency, units if mark == "C" else -units)
    except ValueError:
        raise IncompleteError(f"the balance is dated {day}, which is no date as YYMMDD", line) from None


def _booking(line: int, text: str, details: str, currency: str, expected: Expected) -> Booking:
    if not (found := _ENTRY.fullmatch(text)):
        cause = f"the entry is {text[:80]!r}, where the like of 2612011201C12,50NTRFNONREF belongs"
        raise IncompleteError(cause, line)
    value_date, booking_date, mark, amount, references = found.groups()
    try:
        booked_at = _booked_at(value_date, booking_date, expected.timezone)
    except ValueError:
        raise IncompleteError(f"the entry is dated {text[:10]}, which is no date as YYMMDD", line) from None
    units = banks.minor_units(amount.replace(",", "."), currency, line)
    # RC takes back a credit, and RD a debit.
    kind, units = ("credit", units) if mark in ("C", "RD") else ("debit", -units)
    customers, _, banks_own = references.partition("//")
    memo = _memo(customers, details) if "memo" in expected.wants else None
    if end_to_end := _end_to_end_ids(details):
        customers = end_to_end[0] if len(end_to_end) == 1 else ""
    else:
        customers = customers.partition("  ")[0]  # Some banks put a name after the padding.
    return Booking(line, kind, True, currency, units, booked_at, _ascii(banks_own), _ascii(customers), memo)


def _memo(reference: str, details: str) -> str | None:
    """Lines and subfields are filled to a fixed width, so they are joined without a space."""
    supplement, *fields = details.split(":86:")
    text = "".join(fields)
    if not _STRUCTURED.match(text):
        return banks.memo([reference, supplement, text])
    _, *pieces = _ANY_SUBFIELD.split(text)
    name, purpose, others = "", "", []
    for code, value in zip(pieces[::2], pieces[1::2], strict=True):
        if code in ("32", "33"):
            name += value
        elif code[0] in "26":
            purpose += value
        else:
            others.append(value)
    return banks.memo([name, reference, _SEPA_KEYWORD.sub(" ", purpose), supplement, *others])


def _end_to_end_ids(details: str) -> list[str]:
    if "EREF" not in details:
        return []
    ids = (_SUBFIELD.sub("", german) or dutch for german, dutch in _END_TO_END.findall(details))
    return [found for found in ids if found != "NOTPROVIDED"]


def _ascii(reference: str) -> str | None:
    """Any other reference would depend on the encoding."""
    return reference if reference.isascii() else None


@lru_cache(maxsize=1024)
def _booked_at(value_date: str, booking_date: str | None, timezone: str) -> int:
    day = _date(value_date)
    if booking_date not in (None, "0000"):
        # It has no year, and may lie across New Year from the value date.
        years_apart = round((day.month - int(booking_date[:2])) / 12)
        day = _date(f"{(day.year + years_apart) % 100:02}{booking_date}")
    return banks.epoch_us(datetime.combine(day, time()), timezone)


def _date(yymmdd: str) -> date:
    year, month, day = int(yymmdd[:2]), int(yymmdd[2:4]), int(yymmdd[4:])
    year += 1900 if year >= 80 else 2000
    # Banks that count 30 days to every month date the end of February so.
    if month == 2 and day in (29, 30):
        return date.fromordinal(date(year, 3, 1).toordinal() - 1)
    return date(year, month, day)
