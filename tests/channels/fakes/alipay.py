"""Alipay's gateway, and the host that its bills are downloaded from."""

import json
from base64 import b64encode
from datetime import UTC, date, datetime
from decimal import Decimal
from secrets import token_hex

from cryptography.hazmat.primitives.serialization import Encoding

from tests.channels.fakes import signing
from tests.channels.fakes.channel import Channel
from tests.channels.fakes.server import Answer

APP_ID = "2021000000000001"
METHOD = "alipay.data.dataservice.bill.downloadurl.query"
REFUND = "alipay.trade.refund"


class FakeAlipay(Channel):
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

    def paid(self, order_id, channel_txn_id, amount, account=None):
        """`account` is the sub-merchant's app_auth_token."""
        self._grants.add(account)
        return super().paid(order_id, channel_txn_id, amount, account)

    def is_bill(self, seen):
        return seen.form.get("method") == METHOD

    def is_refund(self, seen):
        return seen.form.get("method") == REFUND

    def answer(self, seen):
        if seen.path != "/gateway.do":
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
        if said["method"] != METHOD:
            return self.signed(self._trade(said["method"], asked, said.get("app_auth_token")), said["method"])
        wanted = (asked["bill_type"], date.fromisoformat(asked["bill_date"]), said.get("app_auth_token"))
        if wanted not in self._bills:
            return self.error("isp.bill_not_exist", "账单不存在")
        self.downloads[token := token_hex(16)] = self._bills[wanted]
        url = f"{self.download_host or self.url}/downloadBillFile.resource?bizType=trade&token={token}"
        return self.signed({"code": "10000", "msg": "Success", "bill_download_url": url})

    def error(self, sub_code, sub_msg, code="40004"):
        return self.signed(_failure(sub_code, sub_msg, code))

    def signed(self, document, method=METHOD):
        # Alipay escapes slashes, so a client that serialises the object again gets other bytes.
        inner = json.dumps(document, ensure_ascii=False, separators=(",", ":")).replace("/", "\\/")
        signature = f',"sign":"{signing.sign(self.signer, inner.encode())}"' if self.signer else ""
        return Answer(f'{{"{method.replace(".", "_")}_response":{inner}{signature}}}'.encode())

    def _trade(self, method, asked, token):
        field, name = ("id", "trade_no") if "trade_no" in asked else ("order_id", "out_trade_no")
        if not (paid := self._payment(token, field, asked[name])):
            return _failure("ACQ.TRADE_NOT_EXIST", "交易不存在")
        success = {"code": "10000", "msg": "Success"}
        told = success | {
            "trade_no": paid.id,
            "out_trade_no": paid.order_id,
            "total_amount": _yuan(paid.amount),
        }
        if method == "alipay.trade.query":
            state = "TRADE_CLOSED" if paid.refunded == paid.amount else "TRADE_SUCCESS"
            return told | {"trade_status": paid.state or state}
        key = asked["out_request_no"]
        earlier = next((r for r in paid.refunds if r.key == key and r.status != "failed"), None)
        if method == REFUND:
            return self._refund(paid, key, int(Decimal(asked["refund_amount"]) * 100), earlier, told)
        if method != "alipay.trade.fastpay.refund.query":
            return _failure("isv.invalid-method", "不存在的方法名", "40002")
        if not earlier:
            return success
        status = {"refund_status": "REFUND_SUCCESS"} if earlier.status == "succeeded" else {}
        return told | status | {"out_request_no": key, "refund_amount": _yuan(earlier.amount)}

    def _refund(self, paid, key, amount, earlier, told):
        if earlier and earlier.amount != amount:
            return _failure("ACQ.DISCORDANT_REPEAT_REQUEST", "不一致的请求")
        if not earlier and not paid.can_refund(amount):
            return _failure("ACQ.REASON_TRADE_REFUND_FEE_ERR", "退款金额无效")
        if not earlier:
            self._make_refund(paid, key, amount, f"{paid.id}:{key}")
        return told | {
            "fund_change": "N" if earlier or self.is_slow else "Y",
            "refund_fee": _yuan(paid.refunded),
        }

    def _is_in_order(self, said):
        fixed = {
            "app_id": APP_ID,
            "charset": "utf-8",
            "sign_type": "RSA2",
            "version": "1.0",
        }
        sent = datetime.fromisoformat(f"{said['timestamp']}+08:00")
        return fixed.items() <= said.items() and abs((datetime.now(UTC) - sent).total_seconds()) < 300


def _failure(sub_code, sub_msg, code="40004"):
    return {"code": code, "msg": "Business Failed", "sub_code": sub_code, "sub_msg": sub_msg}


def _yuan(fen):
    return f"{fen // 100}.{fen % 100:02}"
