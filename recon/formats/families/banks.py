"""What bank statements share: balances that close, pages that join, and references that may repeat."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from recon.formats.contract import Expected
from recon.formats.readers import proofs
from recon.formats.readers.amounts import MAX_WHOLE_DIGITS
from recon.model.digest import digest
from recon.model.entry import CURRENCY, entries
from recon.model.errors import IncompleteError, writing_to
from recon.model.money import EXPONENTS, to_major
from recon.model.statement import Statement

BATCH_ROWS = 50_000
# Shorter references are mostly counters, which start again in the next statement.
MIN_REFERENCE_CHARS = 8
MAX_MEMO_CHARS = 500

_AMOUNT = re.compile(rf"\+?(?=\.?[0-9])0*([0-9]{{0,{MAX_WHOLE_DIGITS}}})(?:\.([0-9]*))?")
# What banks write for "no reference", and for "the reference is in the text".
_PLACEHOLDER = r"(?i)^(NON?REF.*|NOT ?PROVIDED|NOT ?AVAILABLE|UNKNOWN|NONE|N/?A|[EKMP]REF\+?|MARF|[0\W]*)$"


class Booking(NamedTuple):
    line: int
    kind: str
    is_booked: bool
    currency: str
    amount: int
    epoch_us: int | None
    bank_reference: str | None
    customer_reference: str | None
    memo: str | None


_TYPES = (pl.UInt32, pl.String, pl.Boolean, CURRENCY, pl.Int64, pl.Int64, pl.String, pl.String, pl.String)
_BOOKING = pl.Schema(zip(Booking._fields, _TYPES, strict=True))


class Balance(NamedTuple):
    line: int
    day: date
    currency: str
    amount: int


@dataclass(frozen=True)
class Page:
    """A statement, or one page of it. A parser gives it after its bookings."""

    account: str
    number: int | None
    page: int | None
    opening: Balance
    closing: Balance
    is_first: bool
    is_last: bool


Item = Booking | Page | IncompleteError
"""An error that is given and not raised is a failed proof: the rows after it can still be read."""


def statements(items: Iterable[Item]) -> list[Statement]:
    proof = _Proof()
    for _ in proof.follow(items):
        pass
    proof.conclude()
    return proof.statements


def read(items: Iterable[Item], expected: Expected) -> Iterator[pl.DataFrame]:
    """Rows wait on disk, because a reference is known to be unique only at the end of the file."""
    proof = _Proof()
    rows = proof.follow(items)
    with TemporaryDirectory(dir=expected.scratch) as folder:
        files: list[Path] = []
        while batch := list(islice(rows, BATCH_ROWS)):
            files.append(Path(folder, str(len(files))))
            frame = _frame(batch)
            with writing_to(folder):
                frame.write_parquet(files[-1], compression="lz4")
        accounts = pl.Series([statement.account for statement in proof.statements])
        repeated = _repeated_keys(files) if files else pl.Series()
        for file in files:
            yield _entries(pl.read_parquet(file, glob=False), repeated, accounts, expected)
    proof.conclude()


def minor_units(text: str, currency: str, line: int) -> int:
    """An unsigned amount with a decimal point."""
    exponent = EXPONENTS.get(currency)
    if exponent is None:
        raise IncompleteError(f"the currency is {currency[:80]!r}, where a code such as EUR belongs", line)
    if not (found := _AMOUNT.fullmatch(text)):
        raise IncompleteError(f"the amount is {text[:80]!r}, where one such as 12.50 belongs", line)
    whole, fraction = found.groups("")
    if fraction[exponent:].strip("0"):
        raise IncompleteError(f"the amount is {text[:80]!r}, with more decimals than {currency} has", line)
    return int(whole + fraction[:exponent].ljust(exponent, "0") or "0")


def memo(texts: Iterable[str]) -> str | None:
    """The last texts are the ones that are cut."""
    distinct = dict.fromkeys(" ".join(text.split()) for text in texts)
    kept = (text for text in distinct if text not in ("", "NONREF", "NOTPROVIDED"))
    return " ".join(kept)[:MAX_MEMO_CHARS] or None


def epoch_us(moment: datetime, timezone: str) -> int:
    """A time without an offset, and so a plain date, is in the scope's zone."""
    zoned = moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone))
    return int(zoned.replace(microsecond=0).timestamp()) * 1_000_000 + moment.microsecond


@dataclass
class _Proof:
    statements: list[Statement] = field(default_factory=list)
    failure: IncompleteError | None = None
    unfinished: dict[tuple[str, str], list[int]] = field(default_factory=dict)
    """By account and currency: where in `statements` the pages are that wait for their last."""
    last_line: int | None = None

    def follow(self, items: Iterable[Item]) -> Iterator[tuple[object, ...]]:
        """Each booking, with its statement's place in the file."""
        booked: Counter[str] = Counter()
        content = hashlib.sha256()
        for item in items:
            if isinstance(item, Booking):
                booked[item.currency] += item.amount if item.is_booked else 0
                content.update(ascii(item[1:-1]).encode())  # Neither its line nor its memo.
                yield (*item, len(self.statements))
            elif isinstance(item, Page):
                self._check_balances(item, booked)
                self._add(item, content.hexdigest())
                booked, content = Counter(), hashlib.sha256()
            else:
                self.failure = self.failure or item

    def conclude(self) -> None:
        for (account, _), places in self.unfinished.items():
            page = self.statements[places[-1]].page
            cause = f"more pages follow page {page} of the statement of {account}, but not in this file"
            self._fail(cause, self.last_line)
        if not self.statements:
            self._fail("the file holds no statement", None)
        if self.failure:
            raise self.failure

    def _fail(self, cause: str, line: int | None) -> None:
        self.failure = self.failure or IncompleteError(cause, line)

    def _check_balances(self, page: Page, booked: Counter[str]) -> None:
        currency, closing = page.opening.currency, page.closing
        if others := {closing.currency, *(code for code in booked if booked[code])} - {currency}:
            self._fail(f"the statement opens in {currency}, but has amounts in {min(others)}", closing.line)
        elif (reached := page.opening.amount + booked[currency]) != closing.amount:
            self._fail(
                f"the closing balance is {to_major(closing.amount, currency)} {currency}, but the opening "
                f"balance and the entries come to {to_major(reached, currency)}; the file is cut or altered",
                closing.line,
            )

    def _add(self, page: Page, content: str) -> None:
        opening, closing = page.opening, page.closing
        sequence = page.account, opening.currency
        earlier = self.unfinished.pop(sequence, [])
        previous = self.statements[earlier[-1]] if earlier else None
        page_number = page.page or (previous.page + 1 if previous else 1)
        follows = page.number, page_number - 1, opening.amount
        if previous and (page.is_first or follows != (previous.number, previous.page, previous.closing)):
            cause = f"this page does not follow page {previous.page} of {page.account} in number and balance"
            self._fail(f"{cause}; a page is missing", opening.line)
        elif not previous and not page.is_first:
            self._fail("this page continues a statement whose first page is not in the file", opening.line)
        # Alike entries on another day, or under another balance, are other money.
        fingerprint = digest(page.account, page.number, page_number, opening[2:], closing[1:], content)
        self.statements.append(
            Statement(
                account=page.account,
                currency=opening.currency,
                closed_on=closing.day,
                number=page.number,
                page=page_number,
                opening=opening.amount,
                closing=closing.amount,
                fingerprint=fingerprint,
            )
        )
        if page.is_last:
            for place in earlier:
                self.statements[place] = self.statements[place].but(closed_on=closing.day)
        else:
            earlier.append(len(self.statements) - 1)
            self.unfinished[sequence], self.last_line = earlier, closing.line


def _frame(rows: list[tuple[object, ...]]) -> pl.DataFrame:
    references = pl.col("bank_reference", "customer_reference").str.strip_chars()
    return (
        pl.DataFrame(list(zip(*rows, strict=True)), {**_BOOKING, "statement": pl.UInt32}, orient="col")
        .with_columns(pl.when(~references.str.contains(_PLACEHOLDER)).then(references))
        .with_columns(
            key=pl.when("is_booked").then(pl.concat_str("kind", "bank_reference")).hash(),
        )
    )


def _repeated_keys(files: list[Path]) -> pl.Series:
    """Hashes keep this small. Two that collide only make their references aliases."""
    return proofs.repeated(pl.read_parquet(files, columns=["key"], glob=False).to_series())


def _entries(
    rows: pl.DataFrame, repeated: pl.Series, accounts: pl.Series, expected: Expected
) -> pl.DataFrame:
    reference = rows["bank_reference"]
    # An entry that is not booked yet comes again, under the same reference, once it is.
    is_dependable = (
        rows["is_booked"]
        & ~rows["key"].is_in(repeated.implode())
        & (reference.str.strip_chars_start("0").str.len_chars() >= MIN_REFERENCE_CHARS)
    )
    return entries(
        line=rows["line"],
        kind=rows["kind"],
        status=pl.when(rows["is_booked"]).then(pl.lit("succeeded")).otherwise(pl.lit("pending")),
        order_id=rows["customer_reference"],
        channel_txn_id=pl.when(is_dependable).then(reference),
        alias_id=pl.when(~is_dependable).then(reference),
        sub_account=accounts.gather(rows["statement"]) if expected.is_shared else pl.lit(None),
        currency=rows["currency"],
        amount=rows["amount"],
        settled_amount=rows["amount"],
        occurred_at=rows["epoch_us"],
        memo=rows["memo"],
    ).with_columns(rows["statement"])
