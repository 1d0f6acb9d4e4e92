"""An API source as `recon.toml` describes it."""

import re
from collections.abc import Iterator
from ipaddress import ip_address
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, JsonValue, model_validator

from recon.model.settings import OneOrMore, Variable
from recon.model.source import LiveSource

PLACEHOLDER = re.compile(r"\{(\w+)(?::([^{}]+))?\}")
_TIMES = ("date", "start", "end", "last")
_PLACEHOLDERS = (*_TIMES, "account", "sub_account", "cursor", "page")
_CREDENTIAL = re.compile(r"(proxy-)?authorization|cookie|.*(api|access|auth)[-_]?(key|token)|.*secret", re.I)


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def secure_url(url: str) -> str:
    parts = urlsplit(url)
    if not parts.hostname or parts.port == 0 or re.search(r"[@\\{\s]", parts.netloc):
        raise ValueError("must be an address such as https://api.example.com, with no password in it")
    if parts.scheme != "https" and not (parts.scheme == "http" and is_loopback(url)):
        raise ValueError("must start with https://")
    if parts.query or parts.fragment:
        raise ValueError("must have no ? or # part")
    return url


BaseUrl = Annotated[str, AfterValidator(secure_url), AfterValidator(lambda url: url.rstrip("/"))]
Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class HttpSource(LiveSource):
    requests_per_second: Annotated[float, Field(ge=0.01)] = 10


class WechatApi(HttpSource):
    api: Literal["wechat"]
    base_url: BaseUrl = "https://api.mch.weixin.qq.com"
    bill: Literal["trade", "fundflow"] = "trade"
    account_type: Literal["BASIC", "OPERATION", "FEES"] = "BASIC"
    mchid: Word | None = None
    serial_no: Word
    key_file: str
    public_key_file: OneOrMore
    """WeChat Pay's public key or platform certificate; several while one replaces another."""
    public_key_id: Word | None = None

    @property
    def format(self) -> str:
        return f"wechat_{self.bill}"


class AlipayApi(HttpSource):
    api: Literal["alipay"]
    base_url: BaseUrl = "https://openapi.alipay.com"
    bill: Literal["trade", "account"] = "trade"
    app_id: Word
    key_file: str
    public_key_file: OneOrMore
    app_cert_file: str | None = None
    root_cert_file: str | None = None

    @property
    def format(self) -> str:
        return f"alipay_{self.bill}"

    @model_validator(mode="after")
    def _certificates_come_together(self) -> Self:
        if (self.app_cert_file is None) != (self.root_cert_file is None):
            raise ValueError("certificate mode needs both app_cert_file and root_cert_file")
        return self


class StripeApi(HttpSource):
    api: Literal["stripe"]
    base_url: BaseUrl = "https://api.stripe.com"
    key_env: Variable
    requests_per_second: Annotated[float, Field(ge=0.01)] = 20

    @property
    def format(self) -> str:
        return "stripe_balance"


class PaypalApi(HttpSource):
    api: Literal["paypal"]
    base_url: BaseUrl = "https://api-m.paypal.com"
    client_id: Word
    secret_env: Variable

    @property
    def format(self) -> str:
        return "paypal_search"


class JsonApi(HttpSource):
    """`records`, `key`, `time`, `cursor`, `record_cursor`, `has_more` and `total` are dotted paths."""

    api: Literal["json"]
    base_url: BaseUrl | None = None
    url: str
    params: dict[str, str] = {}
    body: dict[str, JsonValue] | None = None
    headers: dict[Word, Annotated[str, Field(pattern=r"^[!-~][ -~]*$")]] = {}
    key_env: Variable | None = None
    auth_header: Word = "Authorization"
    auth_scheme: Annotated[str, Field(pattern=r"^\w*$")] | None = None
    records: str
    key: OneOrMore
    time: str | Literal[False] | None = None
    cursor: str | None = None
    record_cursor: str | None = None
    first_cursor: str | None = None
    last_page_omits_cursor: bool = False
    first_page: Annotated[int, Field(ge=0)] | None = None
    has_more: str | None = None
    total: str | None = None
    success: dict[str, str | int | bool] = {}
    delay_seconds: Annotated[int, Field(ge=0, le=30 * 86_400)] = 0
    decimal_mark: Literal[".", ","] | None = "."

    @property
    def format(self) -> str:
        return "table"

    @property
    def address(self) -> str:
        return f"{self.base_url}/{self.url.lstrip('/')}" if self.base_url else self.url

    @property
    def placeholders(self) -> set[str]:
        return {name for name, _ in self._placeholders()}

    def _placeholders(self) -> Iterator[tuple[str, str]]:
        for text in _texts([self.url, self.params, self.body, self.headers]):
            yield from PLACEHOLDER.findall(text)

    @model_validator(mode="after")
    def _is_safe_to_call(self) -> Self:
        if self.base_url and "://" in self.url:
            raise ValueError("url: must be a path, as base_url is set")
        try:
            secure_url(self.address)
        except ValueError as error:
            raise ValueError(f"url: {error}") from None
        for name in (*self.headers, *self.params, *(self.body or {})):
            if _CREDENTIAL.fullmatch(name):
                raise ValueError(f"{name} would be a secret in this file; use key_env and auth_header")
        return self

    @model_validator(mode="after")
    def _asks_for_one_day_and_all_its_pages(self) -> Self:
        for name, form in self._placeholders():
            if name not in _PLACEHOLDERS:
                raise ValueError(f"{{{name}}} is not a placeholder; there are {', '.join(_PLACEHOLDERS)}")
            if form and not (name in _TIMES and (form in ("unix", "unix_ms") or "%" in form)):
                raise ValueError(
                    f"{{{name}:{form}}}: only times have forms: unix, unix_ms or one like %Y%m%d"
                )
        used = self.placeholders
        if "date" not in used and not ("start" in used and used & {"end", "last"}):
            raise ValueError("the request must name the day, with {date}, or with {start} and {end}")
        if self.time is None:
            raise ValueError(
                "time is missing: give the path of a record's time, which shows that the API sent the day"
                " that was asked for, or write time = false to take its word"
            )
        if "page" in used and self.first_page is None:
            raise ValueError("{page} needs first_page, as APIs count from 0 or from 1")
        if {"cursor", "page"} <= used:
            raise ValueError("pages go by {cursor} or by {page}, not both")
        if bool(self.cursor) + bool(self.record_cursor) != ("cursor" in used):
            raise ValueError("{cursor} in the request goes with one of the keys cursor and record_cursor")
        return self


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


Api = WechatApi | AlipayApi | StripeApi | PaypalApi | JsonApi
APIS: dict[str, type[Api]] = {
    "wechat": WechatApi,
    "alipay": AlipayApi,
    "stripe": StripeApi,
    "paypal": PaypalApi,
    "json": JsonApi,
}
