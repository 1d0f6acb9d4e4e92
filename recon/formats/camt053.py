"""ISO 20022 bank statements (camt.053), in any version."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from recon.formats.contract import Expected
from recon.formats.families import banks
from recon.formats.families.banks import Balance, Booking, Page
from recon.formats.readers import unpack, xml_records
from recon.formats.readers.xml_records import Record
from recon.model.errors import IncompleteError
from recon.model.statement import Statement

# XML states its own encoding.
reads_bytes = True

MAX_BALANCES = 1000

_SIGNATURE = re.compile(rb"[^<]{0,100}<.*?(?:[<:]BkToCstmrStmt[\s>]|:xsd:camt\.053\.)", re.DOTALL)
_ACCOUNT = ("Acct/Id/IBAN", "Acct/Id/Othr/Id")
_NUMBER = ("ElctrncSeqNb", "LglSeqNb")
_BALANCE_TYPE = "Tp/CdOrPrtry/Cd"
_STATUS = ("Sts", "Sts/Cd", "Sts/Prtry")
_ENTRY_DATE = ("BookgDt/Dt", "BookgDt/DtTm", "ValDt/Dt", "ValDt/DtTm")
_DETAILS = "NtryDtls/TxDtls"
_BATCH_SIZE = "NtryDtls/Btch/NbOfTxs"
_END_TO_END = f"{_DETAILS}/Refs/EndToEndId"
_CREDITOR_REFERENCE = f"{_DETAILS}/RmtInf/Strd/CdtrRefInf/Ref"
_PAYER = (f"{_DETAILS}/RltdPties/Dbtr/Nm", f"{_DETAILS}/RltdPties/Dbtr/Pty/Nm")
_PAYEE = (f"{_DETAILS}/RltdPties/Cdtr/Nm", f"{_DETAILS}/RltdPties/Cdtr/Pty/Nm")
_REMITTANCE = f"{_DETAILS}/RmtInf/Ustrd"
_FULL_REMITTANCE_CHARS = 140
_REMARKS = (f"{_DETAILS}/RmtInf/Strd/AddtlRmtInf", f"{_DETAILS}/AddtlTxInf", "AddtlNtryInf")
# Each figure of a statement's summary, with the tallies that add up to it.
_SUMMARY = {
    "TxsSummry/TtlNtries/NbOfNtries": (("credit", "count"), ("debit", "count")),
    "TxsSummry/TtlCdtNtries/NbOfNtries": (("credit", "count"),),
    "TxsSummry/TtlDbtNtries/NbOfNtries": (("debit", "count"),),
    "TxsSummry/TtlCdtNtries/Sum": (("credit", "sum"),),
    "TxsSummry/TtlDbtNtries/Sum": (("debit", "sum"),),
}
_MESSAGE = "Document/BkToCstmrStmt"
_RECORDS = {
    f"{_MESSAGE}/GrpHdr/MsgPgntn": ("PgNb", "LastPgInd"),
    f"{_MESSAGE}/Stmt": (*_ACCOUNT, *_NUMBER, *_SUMMARY, "StmtPgntn/PgNb", "StmtPgntn/LastPgInd"),
    f"{_MESSAGE}/Stmt/Bal": (_BALANCE_TYPE, "Amt", "CdtDbtInd", "Dt/Dt", "Dt/DtTm"),
    f"{_MESSAGE}/Stmt/Ntry": (
        *("Amt", "CdtDbtInd", "AcctSvcrRef", *_STATUS, *_ENTRY_DATE),
        *(_DETAILS, _BATCH_SIZE, _END_TO_END, _CREDITOR_REFERENCE),
    ),
}
_ENTRY = f"{_MESSAGE}/Stmt/Ntry"
_WITH_MEMOS = _RECORDS | {_ENTRY: (*_RECORDS[_ENTRY], "RvslInd", *_PAYER, *_PAYEE, _REMITTANCE, *_REMARKS)}

Tally = Counter[tuple[str, str, bool]]
"""By kind, "count" or "sum", and whether booked."""


def covers(path: Path, _expected: Expected) -> None:
    head = unpack.head(path).replace(b"\0", b"")  # UTF-16 is ASCII between zeros.
    if not _SIGNATURE.match(head):
        raise IncompleteError("found no element BkToCstmrStmt, as a camt.053 statement has", 1)


def statements(path: Path, expected: Expected) -> list[Statement]:
    return banks.statements(_parse(path, expected))


def read(path: Path, expected: Expected) -> Iterator[pl.DataFrame]:
    return banks.read(_parse(path, expected), expected)


def _parse(path: Path, expected: Expected) -> Iterator[banks.Item]:
    covers(path, expected)
    balances: list[Record] = []
    tally: Tally = Counter()
    for record in xml_records.read(path, _WITH_MEMOS if "memo" in expected.wants else _RECORDS):
        if record.name == "Ntry":
            booking = _booking(record, expected)
            tally[booking.kind, "count", booking.is_booked] += 1
            tally[booking.kind, "sum", booking.is_booked] += abs(booking.amount)
            yield booking
        elif record.name == "Bal":
            balances.append(record)
            if len(balances) > MAX_BALANCES:
                raise IncompleteError(f"a statement may have at most {MAX_BALANCES:,} balances", record.line)
        elif record.name == "Stmt":
            page = _page(record, balances, expected.timezone)
            yield page
            yield from _summary_failures(record, tally, page.opening.currency)
            balances, tally = [], Counter()
        elif (_whole_number(record, "PgNb") or 1) > 1 or not _is_last(record, "LastPgInd"):
            cause = "this file is one page of a longer message; have the bank send whole statements"
            yield IncompleteError(cause, record.line)


def _booking(entry: Record, expected: Expected) -> Booking:
    kind, currency, amount = _money(entry)
    moment = _moment(entry, *_ENTRY_DATE)
    return Booking(
        entry.line,
        kind,
        entry.required(*_STATUS) == "BOOK",
        currency,
        amount,
        banks.epoch_us(moment, expected.timezone) if moment else None,
        entry.only("AcctSvcrRef"),
        _customer_reference(entry),
        _memo(entry, kind) if "memo" in expected.wants else None,
    )


def _memo(entry: Record, kind: str) -> str | None:
    def texts(*paths: str) -> list[str]:
        return [text for path in paths for text in entry.every(path)]

    parties: tuple[str, ...] = _PAYER if kind == "credit" else _PAYEE
    # Banks differ on whether a reversal swaps the parties.
    if entry.values.get("RvslInd") in ("true", "1"):
        parties = _PAYER + _PAYEE
    # A full line may end inside a word.
    remittance = "".join(line + " " * (len(line) != _FULL_REMITTANCE_CHARS) for line in texts(_REMITTANCE))
    return banks.memo([*texts(*parties, _END_TO_END, _CREDITOR_REFERENCE), remittance, *texts(*_REMARKS)])


def _customer_reference(entry: Record) -> str | None:
    """None for a batch, which is one amount for several orders."""
    if _DETAILS in entry.repeated or entry.values.get(_BATCH_SIZE, "1") != "1":
        return None
    end_to_end = entry.only(_END_TO_END)
    return end_to_end if end_to_end and end_to_end != "NOTPROVIDED" else entry.only(_CREDITOR_REFERENCE)


def _page(statement: Record, balances: list[Record], timezone: str) -> Page:
    page = _whole_number(statement, "StmtPgntn/PgNb")
    is_first, is_last = (page or 1) == 1, _is_last(statement, "StmtPgntn/LastPgInd")

    def of_type(*codes: str) -> list[Record]:
        return [balance for code in codes for balance in balances if balance.only(_BALANCE_TYPE) == code]

    # Between pages, a bank may give interim balances, and repeat the whole statement's beside them.
    interim = of_type("ITBD")
    openings = ([] if is_first else interim[:1]) or of_type("OPBD", "PRCD")
    closings = ([] if is_last else interim[-1:]) or of_type("CLBD")
    if not openings or not closings:
        missing = "closing balance (CLBD)" if openings else "opening balance (OPBD or PRCD)"
        raise IncompleteError(f"the statement has no {missing}, so nothing proves it whole", statement.line)
    return Page(
        account=statement.required(*_ACCOUNT),
        number=_whole_number(statement, _NUMBER[0]) or _whole_number(statement, _NUMBER[1]) or None,
        page=page,
        opening=_balance(openings[0], timezone),
        closing=_balance(closings[-1], timezone),
        is_first=is_first,
        is_last=is_last,
    )


def _summary_failures(statement: Record, tally: Tally, currency: str) -> Iterator[IncompleteError]:
    """Balances miss a lost credit and debit that cancel. Banks differ on counting unbooked entries."""
    for path, figures in _SUMMARY.items():
        if text := statement.only(path):
            is_sum = path.endswith("Sum")
            stated = (
                banks.minor_units(text.removeprefix("-"), currency, statement.line)
                if is_sum
                else _whole_number(statement, path)
            )
            booked, unbooked = (sum(tally[*figure, state] for figure in figures) for state in (True, False))
            if stated not in (booked, booked + unbooked):
                cause = f"{path} is {text}, which the entries do not come to; the file is cut or altered"
                yield IncompleteError(cause, statement.line)


def _balance(balance: Record, timezone: str) -> Balance:
    _, currency, amount = _money(balance)
    moment = _moment(balance, "Dt/Dt", "Dt/DtTm")
    if moment is None:
        raise IncompleteError("this Bal must have one Dt", balance.line)
    local = moment.astimezone(ZoneInfo(timezone)) if moment.tzinfo else moment
    return Balance(balance.line, local.date(), currency, amount)


def _money(record: Record) -> tuple[str, str, int]:
    """Kind, currency and signed amount. On a reversal, the mark already gives the real direction."""
    text, currency, mark = record.required("Amt"), record.required("Amt@Ccy"), record.required("CdtDbtInd")
    if mark not in ("CRDT", "DBIT"):
        raise IncompleteError(f"CdtDbtInd is {mark[:80]!r}, where CRDT or DBIT belongs", record.line)
    units = banks.minor_units(text, currency, record.line)
    return ("credit", currency, units) if mark == "CRDT" else ("debit", currency, -units)


def _moment(record: Record, *paths: str) -> datetime | None:
    for path in paths:
        if text := record.only(path):
            try:
                # A date may carry an offset, which does not make it another date.
                return datetime.fromisoformat(text if path.endswith("DtTm") else text[:10])
            except ValueError:
                cause = f"{path} is {text[:80]!r}, where a date such as 2026-12-01 belongs"
                raise IncompleteError(cause, record.line) from None
    return None


def _whole_number(record: Record, path: str) -> int | None:
    text = record.only(path)
    if text and not re.fullmatch("[0-9]{1,18}", text):
        raise IncompleteError(f"{path} is {text[:80]!r}, where a whole number belongs", record.line)
    return int(text) if text else None


def _is_last(record: Record, path: str) -> bool:
    return record.values.get(path, "true").lower() in ("true", "1")
