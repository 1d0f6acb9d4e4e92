"""WeChat Pay's bills, queries and refunds."""

import gzip
import json
import re
from datetime import date
from hashlib import sha1
from secrets import token_hex
from time import time
from urllib.parse import unquote

from tests.channels.fakes import signing
from tests.channels.fakes.channel import Channel
from tests.channels.fakes.server import Answer

SERIAL_NO = "5157F09EFDC096DE15EBE81A47057A72"
KEY_ID = "PUB_KEY_ID_0119000001092026"
REFUNDS = "/v3/refund/domestic/refunds"
STATUSES = {"succeeded": "SUCCESS", "pending": "PROCESSING", "failed": "CLOSED"}


class FakeWechat(Channel):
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

    def is_bill(self, seen):
        return seen.path.startswith("/v3/bill/")

    def is_refund(self, seen):
        return (seen.method, seen.path) == ("POST", REFUNDS)

    def error(self, code, message, status=400):
        return self._signed({"code": code, "message": message}, status)

    def answer(self, seen):
        if not self._is_authentic(seen):
            return Answer({"code": "SIGN_ERROR", "message": f"签名错误 {seen.headers['Authorization']}"}, 401)
        if self.is_refund(seen) and seen.headers["Content-Type"] == "application/json":
            return self._refund(json.loads(seen.body))
        if seen.path.startswith(f"{REFUNDS}/"):
            refund = self._refund_under(seen.path.rpartition("/")[2], seen.query.get("sub_mchid"))
            return self._told(refund) if refund else self.error("RESOURCE_NOT_EXISTS", "退款单不存在", 404)
        if seen.path.startswith("/v3/pay/"):
            return self._query(seen)
        if seen.path == "/v3/billdownload/file":
            if (content := self.downloads.get(seen.query["token"])) is None:
                return Answer({"code": "INVALID_REQUEST", "message": "下载地址已失效"}, 400)
            return content if isinstance(content, Answer) else Answer(content)
        day = date.fromisoformat(seen.query["bill_date"])
        if day in self.creating:
            return self.error("STATEMENT_CREATING", "账单生成中")
        if (content := self._bills.get((seen.path, day, seen.query.get("sub_mchid")))) is None:
            return self.error("NO_STATEMENT_EXIST", "账单文件不存在")
        token = token_hex(16)
        self.downloads[token] = gzip.compress(content) if seen.query.get("tar_type") == "GZIP" else content
        url = f"{self.download_host or self.url}/v3/billdownload/file?token={token}"
        return self._signed(
            {"hash_type": "SHA1", "hash_value": sha1(content).hexdigest(), "download_url": url}
        )

    def _query(self, seen):
        start, route, number = seen.path.rsplit("/", 2)
        account = seen.query.get("sub_mchid")
        if (start, seen.query) not in (
            ("/v3/pay/transactions", {"mchid": self.mchid}),
            ("/v3/pay/partner/transactions", {"sp_mchid": self.mchid, "sub_mchid": account}),
        ):
            return self.error("PARAM_ERROR", "参数错误")
        field = {"id": "id", "out-trade-no": "order_id"}[route]
        if not (paid := self._payment(account, field, unquote(number))):
            return self.error("ORDER_NOT_EXIST", "订单不存在", 404)
        state = paid.state or ("REFUND" if paid.refunded else "SUCCESS")
        amount = {"total": paid.amount, "payer_total": paid.amount - 1, "currency": "CNY"}
        ids = {"transaction_id": paid.id, "out_trade_no": paid.order_id}
        return self._signed(ids | {"trade_state": state, "amount": amount})

    def _refund(self, asked):
        key, amount, account = asked["out_refund_no"], asked["amount"], asked.get("sub_mchid")
        if not (paid := self._payment(account, "id", asked["transaction_id"])):
            return self.error("RESOURCE_NOT_EXISTS", "订单不存在", 404)
        if (amount["total"], amount["currency"]) != (paid.amount, "CNY"):
            return self.error("INVALID_REQUEST", "订单金额与之前请求不一致")
        if earlier := self._refund_under(key, account):
            is_same = earlier.payment is paid and earlier.amount == amount["refund"]
            return (
                self._told(earlier) if is_same else self.error("INVALID_REQUEST", "退款金额与之前请求不一致")
            )
        if not paid.can_refund(amount["refund"]):
            return self.error("INVALID_REQUEST", "申请退款金额超过订单可退金额")
        return self._told(self._make_refund(paid, key, amount["refund"], f"503{len(self.refunds) + 1:026}"))

    def _refund_under(self, key, account):
        made = (r for paid in self.payments.values() if paid.account == account for r in paid.refunds)
        return next((refund for refund in made if refund.key == key), None)

    def _told(self, refund):
        ids = {"refund_id": refund.id, "out_refund_no": refund.key, "transaction_id": refund.payment.id}
        amount = {"refund": refund.amount, "total": refund.payment.amount, "currency": "CNY"}
        return self._signed(ids | {"status": STATUSES.get(refund.status, refund.status), "amount": amount})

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
