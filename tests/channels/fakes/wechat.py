"""WeChat Pay's bill API."""

import gzip
import re
from datetime import date
from hashlib import sha1
from secrets import token_hex
from time import time

from tests.channels.fakes import signing
from tests.channels.fakes.server import Answer, Fake

SERIAL_NO = "5157F09EFDC096DE15EBE81A47057A72"
KEY_ID = "PUB_KEY_ID_0119000001092026"


class FakeWechat(Fake):
    def __init__(self, mchid="1900000109"):
        super().__init__()
        self.mchid = mchid
        self.creating = set()
        """The days whose bills are still being made."""
        self.downloads = {}
        """By token. Clear it to let the addresses expire."""
        self.download_host = None
        self.signer, self.clock_gap_seconds, self.signature_tests = "channel", 0, 0
        self._bills, self._nonces = {}, set()

    def publish(self, day, content, bill="trade", sub_mchid=None):
        self._bills[f"/v3/bill/{bill}bill", day, sub_mchid] = content

    def source(self, root):
        (root / "wechat_merchant.pem").write_bytes(signing.private_bytes("merchant"))
        (root / "wechat_public.pem").write_bytes(signing.public_bytes("channel"))
        files = {"key_file": "wechat_merchant.pem", "public_key_file": "wechat_public.pem"}
        return {"api": "wechat", "base_url": self.url, "serial_no": SERIAL_NO, **files}

    def is_page(self, seen):
        return seen.path.startswith("/v3/bill/")

    def answer(self, seen):
        if not self._is_authentic(seen):
            return Answer({"code": "SIGN_ERROR", "message": f"签名错误 {seen.headers['Authorization']}"}, 401)
        if seen.path == "/v3/billdownload/file":
            if (content := self.downloads.get(seen.query["token"])) is None:
                return Answer({"code": "INVALID_REQUEST", "message": "下载地址已失效"}, 400)
            return content if isinstance(content, Answer) else Answer(content)
        day = date.fromisoformat(seen.query["bill_date"])
        if day in self.creating:
            return self._signed({"code": "STATEMENT_CREATING", "message": "账单生成中"}, 400)
        if (content := self._bills.get((seen.path, day, seen.query.get("sub_mchid")))) is None:
            return self._signed({"code": "NO_STATEMENT_EXIST", "message": "账单文件不存在"}, 400)
        token = token_hex(16)
        self.downloads[token] = gzip.compress(content) if seen.query.get("tar_type") == "GZIP" else content
        url = f"{self.download_host or self.url}/v3/billdownload/file?token={token}"
        return self._signed(
            {"hash_type": "SHA1", "hash_value": sha1(content).hexdigest(), "download_url": url}
        )

    def _is_authentic(self, seen):
        scheme, _, rest = seen.headers.get("Authorization", "").partition(" ")
        said = dict(re.findall(r'(\w+)="([^"]*)"', rest))
        if scheme != "WECHATPAY2-SHA256-RSA2048" or said["nonce_str"] in self._nonces:
            return False
        self._nonces.add(said["nonce_str"])
        lines = [seen.method, seen.target, said["timestamp"], said["nonce_str"], seen.body.decode()]
        return (
            (said["mchid"], said["serial_no"]) == (self.mchid, SERIAL_NO)
            and abs(int(said["timestamp"]) - time()) < 300
            and signing.is_signed_by("merchant", "".join(f"{x}\n" for x in lines).encode(), said["signature"])
        )

    def _signed(self, document, status=200):
        answer = Answer(document, status)
        if self.signer:
            timestamp, nonce = str(int(time()) + self.clock_gap_seconds), token_hex(16)
            signature = signing.sign(
                self.signer, b"\n".join([timestamp.encode(), nonce.encode(), answer.body, b""])
            )
            if self.signature_tests:
                self.signature_tests -= 1
                signature = f"WECHATPAY/SIGNTEST/{signature[19:]}"
            parts = {"Timestamp": timestamp, "Nonce": nonce, "Signature": signature, "Serial": KEY_ID}
            answer.headers = {f"Wechatpay-{name}": value for name, value in parts.items()}
        return answer
