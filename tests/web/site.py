"""An office with its server, and people's browsers."""

import html
import re
from urllib.parse import urlsplit

from starlette.testclient import TestClient

from recon.desk import logins, users
from recon.store.journal import head
from recon.web import app

PASSWORD = "a long enough password"
DAY = "/days/acme/wechat/CNY/2026-12-01"
RIVAL = """
[[scope]]
merchant = "rival"
channel = "wechat"
currency = "CNY"
timezone = "Asia/Shanghai"
start = 2026-12-01
sources.bill = { format = "table", path = "inbox/rival-bill/{date}*" }
sources.local = { format = "table", path = "inbox/rival-local/{date}*" }
"""


class Site:
    def __init__(self, office, stack):
        self.office, self._stack, self._app = office, stack, None

    def configure(self, text):
        with (self.office.shop.root / "recon.toml").open("a") as config:
            config.write(text)

    @property
    def app(self):
        if not self._app:
            self._app = app.build(self.office.shop.workspace, "http://127.0.0.1:3000", self.office.clock)
            self._stack.enter_context(TestClient(self._app))
        return self._app

    @property
    def desk(self):
        return self.app.routes[-1].app.app.state.service.desk()

    def add(self, name, role, merchants=()):
        self.office.tokens[name] = users.add(self.desk, "test", name, role, merchants)

    def browser(self, name=None, address="127.0.0.1", url="http://127.0.0.1"):
        browser = Browser(self.app, url, client=(address, 1))
        if name:
            logins.set_password(self.desk, "test", name, PASSWORD)
            assert browser.sign_in(name).url.path == "/"
        return browser

    def api(self, name):
        return TestClient(
            self.app,
            "http://127.0.0.1/api/v1",
            headers={"Authorization": f"Bearer {self.office.tokens[name]}"},
        )

    @property
    def audit_head(self):
        with self.desk.reading() as reader:
            return head(reader.connection)


class Browser(TestClient):
    @property
    def csrf(self):
        return re.search(r'name="csrf" value="([^"]+)"', self.get("/account").text)[1]

    def sign_in(self, name, password=PASSWORD, **fields):
        return self.submit("/sign-in", name=name, password=password, **fields)

    def submit(self, path, files=None, on="/account", **fields):
        return self.post(path, data={"csrf": self.csrf} | fields, files=files, headers={"Referer": on})

    def read(self, path):
        reply = self.get(path)
        assert (reply.status_code, reply.url.path) == (200, urlsplit(path).path), text_of(reply)
        return text_of(reply)


def text_of(reply):
    """What a person would read."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", reply.text)).split())


def hidden_fields(reply):
    return {
        n: html.unescape(v) for n, v in re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', reply.text)
    }
