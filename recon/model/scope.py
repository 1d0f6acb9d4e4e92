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
from recon.model.digest import digest
from recon.model.kinds import KINDS, Kind, Side
from recon.model.money import known_currency, to_minor
from recon.model.settings import Duration, Settings, Variable
from recon.model.source import FileSource, SqlSource

DEFAULT_GRACE_DAYS = 1
SETTLEMENT_GRACE_DAYS = 7
# The merchant whose scopes hold a platform's rows that no sub-merchant claims.
UNCLAIMED = "_unclaimed"
_FOR_TABLES = {"columns", "kinds", "statuses", "where", "amount_unit", "fixed_width", "sheet"}


def _name(text: str) -> str:
    # Names become Dagster partition keys, in which "|" and "," mean something.
    if not re.fullmatch(r"\w[\w.-]{0,63}", text):
        raise ValueError("use up to 64 letters, digits, '_', '.' and '-'")
    return text


Name = Annotated[str, AfterValidator(_name)]
Days = Annotated[int, Field(ge=0, le=366)]


class Group(Settings):
    """Rows that share `key` match when their sums agree. The shape reads bill:local."""

    key: Literal["order_id", "channel_txn_id"]
    shape: Literal["1:N", "N:1", "N:M"] = "N:M"

    @model_validator(mode="after")
    def _a_channel_id_is_billed_once(self) -> Self:
        if (self.key, self.shape) == ("channel_txn_id", "N:1"):
            raise ValueError("a channel id that is billed twice is a duplicate, never a group")
        return self


class Rules(Settings):
    matcher: Literal["channel"] = "channel"
    start: date
    grace_days: dict[Kind | Literal["default"], Days] = Field(default_factory=dict)
    lookback_days: Annotated[Days, Field(ge=1)] = 35
    amount_tolerance: Annotated[Decimal, Field(ge=0, lt=10**12)] = Decimal(0)
    time_tolerance: Duration | None = None
    groups: tuple[Group, ...] = ()

    @field_validator("grace_days", mode="before")
    @classmethod
    def _one_number_is_the_default(cls, value: object) -> object:
        return value if isinstance(value, dict) else {"default": value}

    @model_validator(mode="after")
    def _lookback_covers_grace(self) -> Self:
        if self.lookback_days < self.longest_grace_days:
            raise ValueError("lookback_days must be at least grace_days")
        return self

    def grace_days_of(self, kind: Kind) -> int:
        return self.grace_days.get(kind, self.grace_days.get("default", DEFAULT_GRACE_DAYS))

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


class Sources(Settings):
    bill: Annotated[Source, PlainValidator(_source)]
    local: Annotated[Source, PlainValidator(_source)]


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
    sources: Sources

    @model_validator(mode="before")
    @classmethod
    def _batches_come_days_after_their_payments(cls, block: Any) -> Any:
        match block:
            case {"sources": {"bill": {"format": "adyen_settlement"}}}:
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

    @property
    def key(self) -> str:
        return f"{self.merchant}/{self.channel}/{self.currency}"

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
        return (
            self.sources.bill if isinstance(self.sources.bill, RefundApi) and not self.is_unclaimed else None
        )

    def is_live(self, day: date) -> bool:
        return day >= (self.live_from or self.start)

    def source(self, side: Side) -> Source:
        return self.sources.bill if side == "bill" else self.sources.local

    def date_at(self, instant: datetime) -> date:
        return instant.astimezone(ZoneInfo(self.timezone)).date()
