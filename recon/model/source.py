"""A source as `recon.toml` describes it."""

import codecs
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from recon.model.kinds import Kind, Status

Column = Literal[
    "id",
    "kind",
    "order_id",
    "refund_id",
    "channel_txn_id",
    "status",
    "amount",
    "fee",
    "currency",
    "order_amount",
    "occurred_at",
]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


def _dated(pattern: str) -> str:
    try:
        paths = {pattern.format(date=day) for day in (date(2026, 12, 1), date(2026, 12, 2))}
    except (KeyError, IndexError, AttributeError, ValueError) as error:
        raise ValueError("the only placeholder is {date}, as in {date:%Y%m%d}") from error
    if len(paths) == 1:
        raise ValueError("must name the day, with {date} or a form such as {date:%Y%m%d}")
    if "://" in pattern:
        raise ValueError("must be a path in a folder")
    return pattern


def known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding; try gb18030 or utf-16") from None
    return codecs.lookup(name).name


DatedPath = Annotated[str, AfterValidator(_dated)]
OneOrMore = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1),
]


class Dialect(Settings):
    """How a table names and writes its values."""

    columns: dict[Column, str] = {}
    kinds: dict[Kind, OneOrMore] = {}
    statuses: dict[Status, OneOrMore] = {}
    where: dict[str, OneOrMore] = {}
    amount_unit: Literal["major", "minor"] = "major"
    decimal_mark: Literal[".", ","] | None = None
    date_order: Literal["day-first", "month-first"] | None = None

    @field_validator("kinds", "statuses")
    @classmethod
    def _one_meaning_each(cls, words: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        meanings: dict[str, str] = {}
        for meaning, spellings in words.items():
            for spelling in spellings:
                other = meanings.setdefault(spelling.strip().lower(), meaning)
                if other != meaning:
                    raise ValueError(f"{spelling!r} is given for both {other} and {meaning}")
        return words


class Source(Dialect):
    format: str
    path: DatedPath
    manifest: DatedPath | None = None
    quiet_seconds: Annotated[int, Field(ge=0)] = 20
    encoding: Annotated[str, AfterValidator(known_encoding)] = "utf-8"

    @model_validator(mode="after")
    def _only_tables_are_mapped(self) -> Self:
        mapped = self.model_fields_set & {"columns", "kinds", "statuses", "where", "amount_unit"}
        if mapped and self.format != "table":
            raise ValueError(f'{", ".join(sorted(mapped))}: only for format = "table"')
        return self
