"""Alipay's gateway, and the host that its bills are downloaded from."""

import json
from base64 import b64encode
from datetime import UTC, date, datetime
from secrets import token_hex

from cryptography.hazmat.primitives.serialization import Encoding

from tests.channels.fakes import signing
from tests.channels.fakes.server import Answer, Fake

APP_ID = "2021000000000001"
METHOD = "alipay.data.dataservice.bill.downloadurl.query"


class FakeAlipay(Fake):
    def __init__(self):
        super().__init__()
        self.downloads = {}
        """By token. Clear it to let the addresses expire."""
        self.download_host = None
        self.signer = "channel"
        self._bills, self._grants = {}, {None}

    def publish(self, day, content, bill="trade", token=None):
        """`content` is a zip. `token` is the app_auth_token of the sub-merchant whose bill it is."""
        self._bills[{"trade": "trade", "account": "signcustomer"}[bill], day, token] = content
        self._grants.add(token)

    def source(self, root):
        (root / "alipay_app.txt").write_bytes(b64encode(signing.private_bytes("merchant", Encoding.DER)))
        (root / "alipay_public.txt").write_bytes(b64encode(signing.public_bytes("channel", Encoding.DER)))
        files = {"key_file": "alipay_app.txt", "public_key_file": "alipay_public.txt"}
        return {"api": "alipay", "base_url": self.url, "app_id": APP_ID, **files}

    def is_page(self, seen):
        return seen.path == "/gateway.do"

    def answer(self, seen):
        if not self.is_page(seen):
            content = self.downloads.get(seen.query["token"], Answer(b"<html>Forbidden</html>", 403))
            return content if isinstance(content, Answer) else Answer(content)
        said = seen.query | seen.form
        signature = said.pop("sign")
        message = "&".join(f"{name}={said[name]}" for name in sorted(said) if said[name])
        if not self._is_in_order(said) or not signing.is_signed_by("merchant", message.encode(), signature):
            return self.error(
                "isv.invalid-signature", f"验签出错，网关生成的验签字符串为：{message}", "40002"
            )
        if said.get("app_auth_token") not in self._grants:
            return self.error("aop.invalid-app-auth-token", "无效的应用授权令牌", "20001")
        asked = json.loads(said["biz_content"])
        wanted = (asked["bill_type"], date.fromisoformat(asked["bill_date"]), said.get("app_auth_token"))
        if wanted not in self._bills:
            return self.error("isp.bill_not_exist", "账单不存在")
        self.downloads[token := token_hex(16)] = self._bills[wanted]
        url = f"{self.download_host or self.url}/downloadBillFile.resource?bizType=trade&token={token}"
        return self.signed({"code": "10000", "msg": "Success", "bill_download_url": url})

    def error(self, sub_code, sub_msg, code="40004"):
        return self.signed({"code": code, "msg": "Business Failed", "sub_code": sub_code, "sub_msg": sub_msg})

    def signed(self, document):
        # Alipay escapes slashes, so a client that serialises the object again gets other bytes.
        inner = json.dumps(document, ensure_ascii=False, separators=(",", ":")).replace("/", "\\/")
        signature = f',"sign":"{signing.sign(self.signer, inner.encode())}"' if self.signer else ""
        return Answer(f'{{"{METHOD.replace(".", "_")}_response":{inner}{signature}}}'.encode())

    def _is_in_order(self, said):
        fixed = {
            "app_id": APP_ID,
            "method": METHOD,
            "charset": "utf-8",
            "sign_type": "RSA2",
            "version": "1.0",
        }
        sent = datetime.fromisoformat(f"{said['timestamp']}+08:00")
        return fixed.items() <= said.items() and abs((datetime.now(UTC) - sent).total_seconds()) < 300
