"""How a scope's differences are worked, and who hears of them."""

import difflib
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field, PlainValidator

from recon.model.api import APIS, AlipayApi, BaseUrl, StripeApi, WechatApi, secure_url
from recon.model.kinds import Category
from recon.model.money import known_currency, to_minor
from recon.model.settings import Duration, Settings, Variable, Variables

MONEY_SENSITIVE: tuple[Category, ...] = (
    "missing_channel",
    "amount_mismatch",
    "currency_mismatch",
    "duplicate_channel",
    "duplicate_local",
    "duplicate_payment",
    "local_closed",
    "payout_mismatch",
    "missing_deposit",
    "balance_break",
    "opening_mismatch",
    "overpaid_order",
    "flood",
)

RefundApi = WechatApi | AlipayApi | StripeApi


def _refund_api(settings: object) -> object:
    name = settings.get("api") if isinstance(settings, dict) else None
    if name not in ("wechat", "alipay", "stripe"):
        raise ValueError("api: must be wechat, alipay or stripe")
    return APIS[name].model_validate(settings)


def _sla_key(key: str) -> str:
    known = ("money", "default", *get_args(Category))
    if key not in known:
        near = difflib.get_close_matches(key, known, n=1)
        raise ValueError(
            "must be money, default or a category" + (f"; did you mean {near[0]}?" if near else "")
        )
    return key


def _balances(amounts: dict[str, Decimal]) -> dict[str, Decimal]:
    balances = {known_currency(currency): amount for currency, amount in amounts.items()}
    for currency, amount in balances.items():
        to_minor(amount, currency)
    return balances


_Balances = Annotated[
    dict[str, Annotated[Decimal, Field(gt=-(10**15), lt=10**15)]], AfterValidator(_balances)
]


class Hook(Settings):
    """An address that takes requests signed the Standard Webhooks way."""

    url: Annotated[str, AfterValidator(secure_url)]
    secret_env: Variable
    timeout_seconds: Annotated[float, Field(gt=0, le=600)] = 10


class Actions(Hook):
    url: BaseUrl
    automatic: tuple[Literal["book_payment", "create_record"], ...] = ()
    settle_seconds: Annotated[float, Field(gt=0, le=86_400)] = 300
    channel: Annotated[RefundApi, PlainValidator(_refund_api)] | None = None
    """For queries and refunds, where the bill does not come through that API."""


class Realtime(Settings):
    secret_env: Variable
    wait: Duration = timedelta(minutes=15)


class DeskRules(Settings):
    live_from: date | None = None
    deadline: Duration = timedelta(hours=14)
    sla: dict[Annotated[str, AfterValidator(_sla_key)], Duration] = {}
    flood_rows: Annotated[int, Field(ge=0)] = 200
    flood_percent: Annotated[Decimal, Field(ge=0, le=100)] = Decimal(5)
    write_off_limit: Annotated[Decimal, Field(ge=0, lt=10**12)] = Decimal(1)
    opening_balance: dict[str, _Balances] = {}
    """By merchant and currency, what the channel account held when its `start` began."""
    actions: Actions | None = None
    late_bill: Hook | None = None
    realtime: Realtime | None = None

    def sla_of(self, category: str) -> timedelta:
        times: dict[str, timedelta] = {"money": timedelta(minutes=30), "default": timedelta(hours=24)}
        times.update(self.sla.items())
        return times.get(category, times["money" if category in MONEY_SENSITIVE else "default"])


class Health(Settings):
    daemon: bool = True
    """Whether Dagster's daemon is meant to run. One that never started is no better than one that died."""
    silent_after: Duration = timedelta(minutes=10)
    stuck_after: Duration = timedelta(minutes=30)
    longest_run: Duration = timedelta(hours=6)
    ping_env: Variable | None = None


class Alerts(Settings):
    webhook: Hook | None = None
    apprise_env: Variables = ()
    escalate_env: Variables = ()
    backlog: Annotated[int, Field(ge=1)] = 500
    health: Health = Field(default_factory=Health)
