"""Clients of the channels' APIs. They fetch and verify, and store nothing."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from typing import cast

from recon.channels.contract import BillApi, Caller, PagedApi
from recon.channels.payments import PaymentsApi
from recon.model.api import AlipayApi, Api, StripeApi, WechatApi
from recon.model.errors import UsageError


@contextmanager
def connect(settings: Api, caller: Caller) -> Iterator[BillApi | PagedApi]:
    """Reads the secrets and makes no request. Workspaces without an API never pay for these imports."""
    from recon.channels.http import Http

    module = import_module(f"{__name__}.{'json_api' if settings.api == 'json' else settings.api}")
    with closing(Http(module.NAME, settings.timeout_seconds, settings.requests_per_second)) as http:
        yield module.Client(settings, caller, http)


@contextmanager
def connect_payments(settings: Api, caller: Caller) -> Iterator[PaymentsApi]:
    if not isinstance(settings, WechatApi | AlipayApi | StripeApi):
        raise UsageError(f"api = {settings.api!r} has no query or refund call; wechat, alipay and stripe do")
    with connect(settings, caller) as client:
        yield cast(PaymentsApi, client)
