import re
import tomllib

import pytest
from pydantic import ValidationError

from recon.model.api import APIS
from recon.model.dialect import Dialect
from tests.test_docs import blocks, page

STRIPE = {"api": "stripe", "key_env": "KEY"}
JSON = {"api": "json", "url": "https://api.example/{date}", "records": "rows", "key": "id", "time": "at"}
ALIPAY = {"api": "alipay", "app_id": "1", "key_file": "a", "public_key_file": "b"}


def test_the_manual_has_a_valid_example_of_each_api_and_describes_every_key():
    tables = [tomllib.loads(block)["scope"]["sources"]["bill"] for block in blocks("apis", "toml")]
    formats = [APIS[table["api"]](**table).format for table in tables]
    assert formats == ["wechat_trade", "alipay_trade", "stripe_balance", "paypal_search", "table", "table"]
    cells = [line.split("|")[1] for line in page("apis").splitlines() if line.startswith("| `")]
    keys = {key for settings in APIS.values() for key in settings.model_fields}
    assert keys - set(re.findall(r"`(\w+)`", "".join(cells))) <= set(Dialect.model_fields)


@pytest.mark.parametrize("url", ["https://relay.example/stripe", "http://localhost:81", "http://[::1]:81"])
def test_an_address_is_https_or_on_loopback(url):
    assert APIS["stripe"](**STRIPE, base_url=f"{url}/").base_url == url


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (STRIPE | {"base_url": "http://api.example"}, "https://"),
        (STRIPE | {"base_url": "http://127.0.0.1.api.example"}, "https://"),
        (STRIPE | {"base_url": "https://user:word@api.example"}, "no password"),
        (STRIPE | {"key_env": "sk_live_1"}, "environment variable"),
        (ALIPAY | {"app_cert_file": "c"}, "both"),
        (JSON | {"url": "http://api.example/{date}"}, "https://"),
        (JSON | {"url": "https://{cursor}.example/{date}"}, "an address such as"),
        (JSON | {"url": "https://api.example/?day={date}"}, r"no \?"),
        (JSON | {"base_url": "https://api.example"}, "must be a path"),
        (JSON | {"url": "https://api.example/{start}"}, "must name the day"),
        (JSON | {"params": {"a": "{day}"}}, "not a placeholder"),
        (JSON | {"params": {"a": "{start:seconds}"}}, "unix, unix_ms"),
        (JSON | {"params": {"a": "{cursor}"}}, "goes with one of"),
        (JSON | {"time": None}, "time is missing"),
        (JSON | {"params": {"a": "{page}"}}, "needs first_page"),
        (JSON | {"cursor": "next"}, "goes with one of"),
        (JSON | {"params": {"a": "{cursor}", "b": "{page}"}, "cursor": "next", "first_page": 1}, "not both"),
        (JSON | {"headers": {"X-Api-Key": "k"}}, "use key_env"),
    ],
)
def test_a_source_that_is_unsafe_or_could_fetch_the_wrong_rows_is_refused(table, cause):
    with pytest.raises(ValidationError, match=cause):
        APIS[table["api"]](**table)
