"""The channels' APIs and a merchant's endpoint on loopback. They share no code with the clients.

Each is a context manager with `environment`, and `source(root)` or `settings`: its table in `recon.toml`.
"""

from tests.channels.fakes.alipay import FakeAlipay
from tests.channels.fakes.douyin import FakeDouyin
from tests.channels.fakes.paypal import FakePaypal
from tests.channels.fakes.server import Answer, Fake, Scripted
from tests.channels.fakes.shop import FakeShop
from tests.channels.fakes.stripe import FakeStripe
from tests.channels.fakes.wechat import FakeWechat

__all__ = [
    "Answer",
    "Fake",
    "FakeAlipay",
    "FakeDouyin",
    "FakePaypal",
    "FakeShop",
    "FakeStripe",
    "FakeWechat",
    "Scripted",
]
