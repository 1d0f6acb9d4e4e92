"""How a source names and writes its values."""

import codecs
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from recon.model.kinds import Kind, Status
from recon.model.money import known_currency
from recon.model.settings import OneOrMore, Settings, Variable

Column = Literal[
    "id",
    "kind",
    "order_id",
    "refund_id",
    "channel_txn_id",
    "alias_id",
    "status",
    "amount",
    "fee",
    "currency",
    "order_amount",
    "occurred_at",
    "sub_account",
    "method",
    "payout_id",
    "memo",
    "ref_id",
    "state",
    "account",
    "subject",
    "sequence",
    "opening",
    "closing",
    "balance_after",
]


def known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding; try gb18030 or utf-16") from None
    return codecs.lookup(name).name


def _in_order(positions: tuple[int, int]) -> tuple[int, int]:
    if not 1 <= positions[0] <= positions[1]:
        raise ValueError("must be the column's first and last position, from 1, as in [1, 20]")
    return positions


class Dialect(Settings):
    columns: dict[Column, str] = {}
    kinds: dict[Kind, OneOrMore] = {}
    statuses: dict[Status, OneOrMore] = {}
    states: dict[str, OneOrMore] = {}
    where: dict[str, OneOrMore] = {}
    amount_unit: Literal["major", "minor"] = "major"
    decimal_mark: Literal[".", ","] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    encoding: Annotated[str, AfterValidator(known_encoding)] | None = None
    sheet: str | None = None
    password_env: Variable | None = None
    fixed_width: dict[str, Annotated[tuple[int, int], AfterValidator(_in_order)]] = {}
    order_key: str = "order_id"
    """Stripe's metadata key for the merchant's order number."""
    refund_key: str = "refund_id"
    exponents: dict[Annotated[str, AfterValidator(known_currency)], Annotated[int, Field(ge=0, le=4)]] = {}
    """The decimals implied in Stripe's integers, where they are not what Recon expects."""

    @field_validator("kinds", "statuses", "states")
    @classmethod
    def _one_meaning_each(cls, words: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        meanings: dict[str, str] = {}
        for meaning, spellings in words.items():
            for spelling in spellings:
                other = meanings.setdefault(spelling.strip().lower(), meaning)
                if other != meaning:
                    raise ValueError(f"{spelling!r} is given for both {other} and {meaning}")
        return words
