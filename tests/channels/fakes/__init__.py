"""The channels' APIs on loopback. They share no code with the clients.

Each is a context manager with `source(root)`, the table for `recon.toml`, and `environment`.
"""

from tests.channels.fakes.alipay import FakeAlipay
from tests.channels.fakes.douyin import FakeDouyin
from tests.channels.fakes.paypal import FakePaypal
from tests.channels.fakes.server import Answer, Fake, Scripted
from tests.channels.fakes.stripe import FakeStripe
from tests.channels.fakes.wechat import FakeWechat

__all__ = ["Answer", "Fake", "FakeAlipay", "FakeDouyin", "FakePaypal", "FakeStripe", "FakeWechat", "Scripted"]
