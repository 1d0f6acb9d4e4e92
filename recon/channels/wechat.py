"""WeChat Pay's API v3: a day's bill, and the query and refund of a payment."""

import re
from codecs import BOM_UTF8
from datetime import date, timedelta
from pathlib import Path
from secrets import token_hex
from time import time
from urllib.parse import quote, urlencode, urlsplit

from requests import Request

from recon.channels import documents
from recon.channels.beijing import BEIJING, check_due
from recon.channels.contract import Caller, NoActivity, Offer
from recon.channels.http import Http, Reply, TryAgainError
from recon.channels.keys import Keys
from recon.channels.payments import Outcome, Payment, Refund
from recon.model.api import WechatApi
from recon.model.errors import NotArrivedError, RefusedError, UnreachableError, UsageError
from recon.model.window import Window

NAME = "WeChat Pay"
MAX_CLOCK_GAP_SECONDS = 300
REACH = timedelta(89)
"""The shortest three months."""
_OWN_HOST = re.compile(r"https://api\w*\.mch\.weixin\.qq\.com/")
_REFUNDS = "/v3/refund/domestic/refunds"
_NOT_FOUND = ("ORDER_NOT_EXIST", "RESOURCE_NOT_EXISTS")
_REFUSALS = (*_NOT_FOUND, "INVALID_REQUEST", "PARAM_ERROR", "NOT_ENOUGH", "USER_ACCOUNT_ABNORMAL", "NO_AUTH")
_UNPAID = ("NOTPAY", "USERPAYING", "PAYERROR", "CLOSED")


class Client:
    def __init__(self, settings: WechatApi, caller: Caller, http: Http) -> None:
        self._settings, self._caller, self._http = settings, caller, http
        self._mchid = settings.mchid or caller.account or ""
        if not re.fullmatch(r"[0-9]+", self._mchid):
            raise UsageError(f"{NAME} needs the merchant's number as the scope's account or as mchid")
        if caller.sub_account and settings.bill == "fundflow":
            raise UsageError(f"{NAME}'s fundflow bill is the partner's own, and cannot name a sub-merchant")
        self._sub_merchant = {"sub_mchid": caller.sub_account} if caller.sub_account else {}
        self._keys = Keys(caller.root, settings.key_file, settings.public_key_file)

    def apply(self, window: Window) -> Offer | NoActivity:
        day, settings = window.business_date, self._settings
        check_due(NAME, day, self._caller.clock())
        query = {"bill_date": str(day), "tar_type": "GZIP"}
        query |= {"bill_type": "ALL"} if settings.bill == "trade" else {"account_type": settings.account_type}
        url = f"{settings.base_url}/v3/bill/{settings.bill}bill?{urlencode(query | self._sub_merchant)}"
        return self._http.call(lambda: self._signed(url), lambda reply: self._answer(reply, day))

    def download(self, offer: Offer, target: Path) -> None:
        # The request is signed, so it goes to no one else.
        if not offer.url.startswith(f"{self._settings.base_url}/") and not _OWN_HOST.match(offer.url):
            raise RefusedError(f"{NAME} offered the bill at an address that is neither its own nor base_url")
        for parameter in urlsplit(offer.url).query.split("&"):
            if parameter.startswith("token="):
                self._http.hide(parameter.removeprefix("token="))
        self._http.download(lambda: self._signed(offer.url), self._check_download, target)

    def payment(self, order_id: str | None, channel_txn_id: str | None) -> Payment:
        if not (number := channel_txn_id or order_id):
            return Payment(None)
        route, field = ("id", "transaction_id") if channel_txn_id else ("out-trade-no", "out_trade_no")
        mode, signer = ("pay/partner", "sp_mchid") if self._sub_merchant else ("pay", "mchid")
        reply = self._look_up(
            f"/v3/{mode}/transactions/{route}/{quote(number, safe='')}", {signer: self._mchid}
        )
        if reply is None:
            return Payment(False)
        if reply.text_at(field) != number:
            raise RefusedError(f"{NAME} answered about another payment")
        # REVOKED may have been paid and given back.
        if (state := reply.text_at("trade_state")) not in ("SUCCESS", "REFUND"):
            return Payment(False) if state in _UNPAID else Payment(None, refunded=None)
        if (amount := documents.count(reply.text_at("amount.total"))) is None:
            raise RefusedError(f"{NAME}'s reply lacks the payment's amount")
        return Payment(
            True, amount, reply.text_at("amount.currency") or "CNY", None if state == "REFUND" else 0
        )

    def refund(self, refund: Refund) -> Outcome:
        amount = {"refund": refund.amount, "total": refund.paid, "currency": refund.currency}
        body = {"transaction_id": refund.channel_txn_id, "out_refund_no": refund.key, "amount": amount}
        request = self._signed(self._settings.base_url + _REFUNDS, documents.dump(body | self._sub_merchant))
        reply = self._http.once(request, lambda reply: self._trusted(reply, _REFUSALS))
        if reply.status == 200:
            return self._outcome(reply, refund)
        # The refusal is of this request, and an earlier one may have used the key.
        return self.find_refund(refund) or Outcome(
            "refused", detail=self._http.words(reply, "code", "message")
        )

    def find_refund(self, refund: Refund) -> Outcome | None:
        reply = self._look_up(f"{_REFUNDS}/{refund.key}", {})
        return self._outcome(reply, refund) if reply else None

    def _look_up(self, path: str, query: dict[str, str]) -> Reply | None:
        url = f"{self._settings.base_url}{path}?{urlencode(query | self._sub_merchant)}".removesuffix("?")
        reply = self._http.call(lambda: self._signed(url), lambda reply: self._trusted(reply, _NOT_FOUND))
        return reply if reply.status == 200 else None

    def _trusted(self, reply: Reply, codes: tuple[str, ...]) -> Reply:
        """A signed success, or a signed error with one of these codes."""
        if reply.status != 200 and (
            reply.status not in (400, 403, 404) or reply.text_at("code") not in codes
        ):
            raise self._http.failure(reply, "code", "message")
        self._verify(reply)
        return reply

    def _outcome(self, reply: Reply, refund: Refund) -> Outcome:
        said = tuple(map(reply.text_at, ("out_refund_no", "transaction_id", "amount.refund")))
        if said != (refund.key, refund.channel_txn_id, str(refund.amount)):
            raise RefusedError(f"{NAME} has another payment or amount under the refund number {refund.key}")
        reference = reply.text_at("refund_id") or None
        match status := reply.text_at("status"):
            case "SUCCESS":
                return Outcome("done", reference)
            case "PROCESSING":
                return Outcome("accepted", reference)
            case "CLOSED":
                return Outcome("refused", reference, f"{NAME} closed the refund")
        # With ABNORMAL the money has left and not arrived, so neither waiting nor a new refund is right.
        raise RefusedError(f"{NAME} has the refund as {self._http.quote(status)!r}; settle it in the portal")

    def _signed(self, url: str, body: str = "") -> Request:
        method, timestamp, nonce = "POST" if body else "GET", int(time()), token_hex(16)
        path_as_sent = Request(method, url).prepare().path_url
        signature = self._http.hide(
            self._keys.sign(f"{method}\n{path_as_sent}\n{timestamp}\n{nonce}\n{body}\n")
        )
        authorization = (
            f'WECHATPAY2-SHA256-RSA2048 mchid="{self._mchid}",nonce_str="{nonce}",timestamp="{timestamp}",'
            f'serial_no="{self._settings.serial_no}",signature="{signature}"'
        )
        headers = {"Accept": "application/json", "Authorization": authorization}
        if self._settings.public_key_id:
            headers["Wechatpay-Serial"] = self._settings.public_key_id
        if body:
            headers["Content-Type"] = "application/json"
        return Request(method, url, headers, data=body.encode())

    def _answer(self, reply: Reply, day: date) -> Offer | NoActivity:
        code = reply.text_at("code")
        if code == "STATEMENT_CREATING":
            raise NotArrivedError(f"{NAME} is still making the bill of {day}")
        if reply.status != 200 and (reply.status, code) != (400, "NO_STATEMENT_EXIST"):
            raise self._http.refusal(reply, "code", "message")
        self._verify(reply)
        if reply.status != 200:
            is_in_reach = self._caller.clock().astimezone(BEIJING).date() - day <= REACH
            return NoActivity(None if is_in_reach else f"{code}, but the API reaches back only three months")
        url, digest = reply.text_at("download_url"), reply.text_at("hash_value").lower()
        if not url or reply.text_at("hash_type") != "SHA1" or not re.fullmatch("[0-9a-f]{40}", digest):
            raise RefusedError(f"{NAME}'s reply lacks the bill's download_url or its SHA-1")
        return Offer(f"{self._settings.format}_{day}.csv.gz", url, digest)

    def _verify(self, reply: Reply) -> None:
        """WeChat Pay tests its callers with a wrong signature now and then, so a failure is tried again."""
        timestamp, nonce, signature, serial = (
            reply.headers.get(f"Wechatpay-{name}", "")
            for name in ("Timestamp", "Nonce", "Signature", "Serial")
        )
        if not signature:
            cause = "the reply is not signed"
        elif not self._keys.verifies(f"{timestamp}\n{nonce}\n".encode() + reply.body + b"\n", signature):
            cause = f"the reply's signature, by key {self._http.quote(serial)}, does not fit public_key_file"
        elif abs(time() - (documents.count(timestamp) or 0)) > MAX_CLOCK_GAP_SECONDS:
            cause = "the reply was signed more than 5 minutes from now; check this machine's clock"
        else:
            return
        raise TryAgainError(cause, ends_as=RefusedError)

    def _check_download(self, reply: Reply) -> None:
        """The file is not signed. Its SHA-1 vouches for it."""
        if reply.text_at("code") == "INVALID_REQUEST":
            raise UnreachableError(f"{NAME}'s download address has expired")
        if reply.status != 200:
            raise self._http.refusal(reply, "code", "message")
        if reply.body.removeprefix(BOM_UTF8).lstrip()[:1] in (b"", b"<", b"{", b"["):
            raise RefusedError(f"{NAME} sent an error or nothing in place of the bill")
