"""A scope is merchant/channel/currency, with its sources and its matching rules."""

import re
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, PlainValidator, field_validator, model_validator

from recon.model.api import APIS, Api
from recon.model.day import dates
from recon.model.desk_settings import DeskRules, RefundApi
from recon.model.dialect import Column
from recon.model.digest import digest
from recon.model.fees import FeeRule, check_schedule
from recon.model.kinds import KINDS, SIDES, TOTALLED, Kind, Side
from recon.model.layout import PAIRING, SOURCES, Layout, Matcher
from recon.model.lifecycle import Lifecycle
from recon.model.money import known_currency, to_minor
from recon.model.settings import Days, Duration, OneOrMore, Settings, Variable
from recon.model.source import FileSource, SqlSource

DEFAULT_GRACE_DAYS = 1
SETTLEMENT_GRACE_DAYS = 7
# The merchant whose scopes hold a platform's rows that no sub-merchant claims.
UNCLAIMED = "_unclaimed"
_FOR_TABLES = {"columns", "kinds", "statuses", "states", "where", "amount_unit", "fixed_width", "sheet"}
# A voucher may be refunded months after its sale.
_FOR_DOCUMENTS = {"lifecycle": {}, "lookback_days": 366}
_FOR_MATCHERS: dict[str, tuple[Matcher, ...]] = {
    "lifecycle": ("lifecycle",),
    "payout": ("payout",),
    "sparse_balances": ("continuity",),
    "fees": ("channel",),
    "realtime": ("channel",),
    "groups": PAIRING,
    "time_tolerance": PAIRING,
}


def _name(text: str) -> str:
    # Names become Dagster partition keys, in which "|" and "," mean something.
    if not re.fullmatch(r"\w[\w.-]{0,63}", text):
        raise ValueError("use up to 64 letters, digits, '_', '.' and '-'")
    return text


Name = Annotated[str, AfterValidator(_name)]


class Group(Settings):
    """Rows that share `key` match when their sums agree. The shape reads bill:local."""

    key: Literal["order_id", "channel_txn_id"]
    shape: Literal["1:N", "N:1", "N:M"] = "N:M"

    @model_validator(mode="after")
    def _a_channel_id_is_billed_once(self) -> Self:
        if (self.key, self.shape) == ("channel_txn_id", "N:1"):
            raise ValueError("a channel id that is billed twice is a duplicate, never a group")
        return self


class Payouts(Settings):
    window_days: Days = 5
    payers: Annotated[OneOrMore, Field(min_length=0)] = ()
    """Words by which the bank names the channel. Without them, every credit should be a payout."""


class Rules(Settings):
    matcher: Matcher = "channel"
    start: date
    grace_days: dict[Kind | Literal["default"], Days] = Field(default_factory=dict)
    lookback_days: Annotated[Days, Field(ge=1)] = 35
    amount_tolerance: Annotated[Decimal, Field(ge=0, lt=10**12)] = Decimal(0)
    time_tolerance: Duration | None = None
    groups: tuple[Group, ...] = ()
    lifecycle: Lifecycle | None = None
    payout: Payouts = Payouts()
    sparse_balances: bool = False
    fees: tuple[FeeRule, ...] = ()

    @field_validator("grace_days", mode="before")
    @classmethod
    def _one_number_is_the_default(cls, value: object) -> object:
        return value if isinstance(value, dict) else {"default": value}

    @model_validator(mode="after")
    def _lookback_covers_grace(self) -> Self:
        if self.lookback_days < self.longest_grace_days:
            raise ValueError("lookback_days must be at least grace_days")
        lags = self.lifecycle.lag_days.values() if self.lifecycle else ()
        if self.lookback_days < max([0, *lags, self.payout.window_days * (self.matcher == "payout")]):
            raise ValueError("lookback_days must be at least each of lag_days and window_days")
        for key, matchers in _FOR_MATCHERS.items():
            if key in self.model_fields_set and self.matcher not in matchers:
                raise ValueError(
                    f"{key}: only for the {' and '.join(matchers)} matcher{'s' * (len(matchers) > 1)}"
                )
        return self

    def grace_days_of(self, kind: Kind) -> int:
        return self.grace_days.get(kind, self.grace_days.get("default", DEFAULT_GRACE_DAYS))

    def lag_days_of(self, document: str) -> int:
        return self.documents.lag_days.get(document, self.grace_days_of("document"))

    @property
    def documents(self) -> Lifecycle:
        if not self.lifecycle:
            raise ValueError(f"the {self.matcher} matcher has no documents")
        return self.lifecycle

    @property
    def is_pairing(self) -> bool:
        return self.matcher in PAIRING

    @property
    def totalled(self) -> tuple[Kind, ...]:
        """A channel's own bookings have no record, but every business event has a voucher."""
        return () if self.matcher == "internal" else TOTALLED

    @property
    def names(self) -> tuple[str, ...]:
        """Of its sources, in the order of their sides."""
        return self.lifecycle.names if self.lifecycle else tuple(SOURCES[self.matcher])

    @property
    def sides(self) -> tuple[Side, ...]:
        return SIDES + self.names[2:]

    def name_of(self, side: Side) -> str:
        return self.names[SIDES.index(side)] if side in SIDES else side

    @property
    def time_tolerance_us(self) -> int | None:
        return None if self.time_tolerance is None else self.time_tolerance // timedelta(microseconds=1)

    @property
    def longest_grace_days(self) -> int:
        """At least a day, because neighbours are always compared."""
        return max(1, *map(self.grace_days_of, KINDS))


Source = FileSource | SqlSource | Api


def _source(settings: object) -> Source:
    """Told apart by their keys, so that an error speaks only of the sort that was meant."""
    keys = settings if isinstance(settings, dict) else {}
    sort: type[Source] = SqlSource if keys.keys() & {"query", "url_env"} else FileSource
    if "api" in keys:
        if not isinstance(keys["api"], str) or keys["api"] not in APIS:
            raise ValueError(f"api: {keys['api']!r} is not one of {', '.join(APIS)}")
        sort = APIS[keys["api"]]
    source = sort.model_validate(settings)
    if source.format != "table" and (mapped := source.model_fields_set & _FOR_TABLES):
        raise ValueError(f'{", ".join(sorted(mapped))}: only for format = "table"')
    return source


class Merchant(Settings):
    """Whose money a scope is about, and for how long."""

    merchant: Name
    sub_account: Annotated[str, Field(pattern=r"^[^{}\s]+$")] | None = None
    token_env: Variable | None = None
    start: date
    end: date | None = None

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        if self.end and self.end < self.start:
            raise ValueError("end is before start")
        return self

    def has(self, day: date) -> bool:
        return self.start <= day <= (self.end or date.max)

    def dates(self, first: date, last: date) -> list[date]:
        return dates(max(first, self.start), min(last, self.end or date.max))


class Scope(Rules, Merchant, DeskRules):
    channel: Name
    currency: Annotated[str, AfterValidator(known_currency)]
    account: str | None = None
    timezone: str
    sources: dict[str, Annotated[Source, PlainValidator(_source)]]

    @model_validator(mode="before")
    @classmethod
    def _other_matchers_read_tables(cls, block: Any) -> Any:
        match block:
            case {"matcher": matcher, "sources": dict(sources)} if matcher != "channel":
                tables = {
                    n: {"format": "table"} | s
                    for n, s in sources.items()
                    if isinstance(s, dict) and "path" in s
                }
                return (
                    (_FOR_DOCUMENTS if matcher == "lifecycle" else {}) | block | {"sources": sources | tables}
                )
        return block

    @model_validator(mode="after")
    def _has_its_matchers_sources(self) -> Self:
        for name in self.sources.keys() - set(self.names):
            raise ValueError(
                f"unknown key sources.{name}; the {self.matcher} matcher reads {', '.join(self.names)}"
            )
        for side, name in zip(self.sides, self.names, strict=True):
            if name not in self.sources:
                raise ValueError(f"sources.{name} is missing")
            layout, source = self.layout(side), self.sources[name]
            if source.format != "table" and layout.shape in ("documents", "subjects", "balances", "postings"):
                raise ValueError(f"sources.{name}: {layout.shape} are read only from a table")
            for state in source.states.keys() - set(layout.states):
                raise ValueError(f"sources.{name}.states: {state} is not one of its states")
        return self

    @model_validator(mode="before")
    @classmethod
    def _batches_come_days_after_their_payments(cls, block: Any) -> Any:
        match block:
            case {"sources": {"bill": {"format": "adyen_settlement"}, "local": _}}:
                grace = block.get("grace_days", {})
                if isinstance(grace, dict):
                    return block | {"grace_days": {"default": SETTLEMENT_GRACE_DAYS} | grace}
        return block

    @field_validator("timezone")
    @classmethod
    def _known_timezone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone such as Asia/Shanghai") from None
        return name

    @model_validator(mode="after")
    def _tolerance_is_money(self) -> Self:
        try:
            to_minor(self.amount_tolerance, self.currency)
        except ValueError as error:
            raise ValueError(f"amount_tolerance: {error}") from None
        return self

    @model_validator(mode="after")
    def _fees_are_a_schedule(self) -> Self:
        check_schedule(self.fees, self.currency)
        return self

    @property
    def key(self) -> str:
        return f"{self.merchant}/{self.channel}/{self.currency}"

    @property
    def tolerance_minor(self) -> int:
        return to_minor(self.amount_tolerance, self.currency)

    @property
    def rules_digest(self) -> str:
        return digest(self.model_dump(include={*Rules.model_fields, "end"}))

    @property
    def is_unclaimed(self) -> bool:
        return self.merchant == UNCLAIMED

    @property
    def payments_api(self) -> RefundApi | None:
        """Where payments can be queried and refunded."""
        if self.actions and self.actions.channel:
            return self.actions.channel
        bill = self.source("bill")
        return (
            bill
            if isinstance(bill, RefundApi) and self.matcher == "channel" and not self.is_unclaimed
            else None
        )

    @property
    def takes_events(self) -> bool:
        return self.realtime is not None and self.matcher == "channel" and not self.is_unclaimed

    @property
    def first_live(self) -> date:
        return max(self.start, self.live_from or self.start)

    def is_live(self, day: date) -> bool:
        return day >= (self.live_from or self.start)

    def source(self, side: Side) -> Source:
        return self.sources[self.name_of(side)]

    def layout(self, side: Side) -> Layout:
        if self.lifecycle:
            level = self.sides.index(side)
            document = self.lifecycle.documents[level]
            return Layout(
                "documents",
                () if side == self.sides[-1] else ("ref_id",),
                document.states,
                document.default_state,
            )
        needs: dict[tuple[str, Side], tuple[Column, ...]] = {
            ("general_ledger", "local"): ("subject",),
            ("continuity", "local"): ("opening",),
        }
        return Layout(SOURCES[self.matcher][self.name_of(side)], needs.get((self.matcher, side), ()))

    @property
    def is_incremental(self) -> bool:
        """Whether a day is matched, provisionally, while it is still going on."""
        return self.matcher == "internal"

    def date_at(self, instant: datetime) -> date:
        return instant.astimezone(ZoneInfo(self.timezone)).date()
