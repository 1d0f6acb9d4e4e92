"""A bank statement or a settlement batch: one of a sequence, and not a calendar day."""

from datetime import date

from recon.model.day import Record


class Statement(Record):
    account: str
    currency: str | None = None
    """With `account`, it names the sequence. None where a batch holds several currencies."""
    closed_on: date
    number: int | None = None
    page: int = 1
    opening: int | None = None
    closing: int | None = None
    """Signed minor units, where the format has balances."""
    fingerprint: str
    """A digest of its entries, equal when the same statement comes in another file."""
