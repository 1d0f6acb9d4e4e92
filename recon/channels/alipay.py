"""Alipay's gateway: a day's bill, and the query and refund of a payment."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from hashlib import md5
from pathlib import Path
from urllib.parse import urlsplit
from zipfile import is_zipfile

from cryptography.x509 import Certificate
from cryptography.x509.oid import SignatureAlgorithmOID
from requests import Request

from recon.channels import documents
from recon.channels.beijing import BEIJING, check_due
from recon.channels.contract import Caller, NoActivity, Offer
from recon.channels.http import Http, Reply, TryAgainError
from recon.channels.keys import Keys, certificates
from recon.channels.payments import Outcome, Payment, Refund
from recon.model.api import AlipayApi, is_loopback
from recon.model.errors import RefusedError, UnreachableError, UsageError
from recon.model.money import to_major, to_minor
from recon.model.window import Window

NAME = "Alipay"
_BILL_METHOD = "alipay.data.dataservice.bill.downloadurl.query"
_BILL_TYPES = {"trade": "trade", "account": "signcustomer"}
_RESPONSE = re.compile(r'"(?:alipay_\w+|error)_response"\s*:\s*(?=\{)')
_NO_BILL = ("bill_not_exist", "no_bill_data", "bill_date_before_registration")
_NO_TRADE = ("trade_not_exist",)
_REFUSALS = (
    *_NO_TRADE,
    "reason_trade_been_freezen",
    "reason_trade_refund_fee_err",
    "refund_amt_not_equal_total",
    "refund_fee_error",
    "seller_balance_not_enough",
    "trade_has_close",
    "trade_has_finished",
    "trade_not_allow_refund",
    "trade_status_error",
)
_BUSY = ("unknow_error", "unknown_error", "system_error")
_THROTTLED = ("system_rate_limit", "user_rate_limit", "app_call_limited", "method_call_limited")
_EXPIRED = re.compile("expired|过期|失效|超时", re.IGNORECASE)
_RSA = (SignatureAlgorithmOID.RSA_WITH_SHA1, SignatureAlgorithmOID.RSA_WITH_SHA256)


@dataclass(frozen=True, repr=False)
class _Answer:
    """What Alipay has signed."""

    fields: dict[str, str]
    error: str | None


class Client:
    def __init__(self, settings: AlipayApi, caller: Caller, http: Http) -> None:
        self._settings, self._caller, self._http = settings, caller, http
        self._keys = Keys(caller.root, settings.key_file, settings.public_key_file)
        self._identity = {"app_id": settings.app_id}
        if caller.token_env:
            self._identity["app_auth_token"] = http.credential(caller.token_env)
        elif caller.sub_account:
            cause = f"{NAME} gives the bill of {caller.sub_account} only for its app_auth_token"
            raise UsageError(f"{cause}; name that variable as the merchant's token_env")
        if settings.app_cert_file and settings.root_cert_file:
            own, *_ = certificates(caller.root, settings.app_cert_file)
            roots = certificates(caller.root, settings.root_cert_file)
            self._identity["app_cert_sn"] = _serial(own)
            self._identity["alipay_root_cert_sn"] = "_".join(
                _serial(root) for root in roots if root.signature_algorithm_oid in _RSA
            )

    def apply(self, window: Window) -> Offer | NoActivity:
        day = window.business_date
        check_due(NAME, day, self._caller.clock())
        question = {"bill_type": _BILL_TYPES[self._settings.bill], "bill_date": str(day)}
        return self._offer(self._ask(_BILL_METHOD, question, _NO_BILL), day)

    def download(self, offer: Offer, target: Path) -> None:
        self._http.download(lambda: Request("GET", offer.url), lambda r: _check_download(r, target), target)

    def payment(self, order_id: str | None, channel_txn_id: str | None) -> Payment:
        """A trade that was refunded in part looks like one that was not."""
        if not (number := channel_txn_id or order_id):
            return Payment(None)
        field = "trade_no" if channel_txn_id else "out_trade_no"
        answer = self._ask("alipay.trade.query", {field: number}, _NO_TRADE)
        if answer.error:
            return Payment(False)
        if answer.fields.get(field) != number:
            raise RefusedError(f"{NAME} answered about another payment")
        match answer.fields.get("trade_status"):
            case "TRADE_SUCCESS" | "TRADE_FINISHED":
                return Payment(True, _fen(answer, "total_amount"), "CNY")
            case "WAIT_BUYER_PAY":
                return Payment(False)
        return Payment(None, refunded=None)  # TRADE_CLOSED was never paid, or was refunded in full.

    def refund(self, refund: Refund) -> Outcome:
        if refund.currency != "CNY":
            return Outcome("refused", detail=f"{NAME} refunds only CNY")
        question = _naming(refund) | {"refund_amount": str(to_major(refund.amount, "CNY"))}
        request = self._signed("alipay.trade.refund", question)
        answer = self._http.once(request, lambda reply: self._trusted(reply, _REFUSALS))
        has_moved = answer.fields.get("fund_change") == "Y" and not answer.error
        if has_moved and answer.fields.get("trade_no") == refund.channel_txn_id:
            return Outcome("done", _reference(refund))
        # This request moved no money, but an earlier one with the key may have.
        if found := self.find_refund(refund):
            return found
        if answer.error:
            return Outcome("refused", detail=answer.error)
        raise UnreachableError(f"{NAME} took the refund, and has yet to say that money moved")

    def find_refund(self, refund: Refund) -> Outcome | None:
        answer = self._ask("alipay.trade.fastpay.refund.query", _naming(refund), _NO_TRADE)
        status = answer.fields.get("refund_status")
        if answer.error or not (status or answer.fields.get("refund_amount")):
            return None
        if (
            not _naming(refund).items() <= answer.fields.items()
            or _fen(answer, "refund_amount") != refund.amount
        ):
            raise RefusedError(f"{NAME} has another payment or amount under the refund number {refund.key}")
        return Outcome("done" if status == "REFUND_SUCCESS" else "accepted", _reference(refund))

    def _ask(self, method: str, question: dict[str, str], errors: tuple[str, ...]) -> _Answer:
        return self._http.call(lambda: self._signed(method, question), lambda r: self._trusted(r, errors))

    def _signed(self, method: str, question: dict[str, str]) -> Request:
        form = self._identity | {
            "method": method,
            "sign_type": "RSA2",
            "timestamp": f"{datetime.now(BEIJING):%Y-%m-%d %H:%M:%S}",
            "version": "1.0",
            "biz_content": documents.dump(question),
        }
        # The gateway reads the charset from the address. The rest stays out of it, and so out of logs.
        query = {"charset": "utf-8"}
        message = "&".join(f"{name}={value}" for name, value in sorted((form | query).items()) if value)
        form["sign"] = self._http.hide(self._keys.sign(message))
        return Request("POST", f"{self._settings.base_url}/gateway.do", params=query, data=form)

    def _trusted(self, reply: Reply, errors: tuple[str, ...]) -> _Answer:
        """A signed success, or a signed error that is one of these."""
        if reply.status != 200:
            raise self._http.failure(reply)
        signed_text, signature, answer = _opened(reply)
        code, sub_code = answer.get("code"), answer.get("sub_code", "")
        error = sub_code.rpartition(".")[2].lower().replace("-", "_")
        words = self._http.quote(f"{sub_code or code}: {answer.get('sub_msg') or answer.get('msg')}")
        if code == "20000" or error in _BUSY + _THROTTLED:
            raise TryAgainError(f"it is busy ({words})", is_throttled=error in _THROTTLED)
        if code != "10000" and error not in errors:
            raise RefusedError(f"{NAME} refused the request ({words})")
        if not self._keys.verifies(signed_text, signature):
            cause = "'s signature does not fit public_key_file" if signature else " is not signed"
            raise TryAgainError(f"the reply{cause}", ends_as=RefusedError)
        return _Answer(answer, None if code == "10000" else words)

    def _offer(self, answer: _Answer, day: date) -> Offer | NoActivity:
        if answer.error:
            return NoActivity(doubt=answer.error)
        if url := answer.fields.get("bill_download_url"):
            return Offer(f"{self._settings.format}_{day}.csv.zip", self._secured(url))
        if answer.fields.get("bill_file_code") == "EMPTY_DATA_WITH_BILL_FILE":
            return NoActivity()
        raise RefusedError(f"{NAME}'s reply lacks the bill_download_url")

    def _secured(self, url: str) -> str:
        """Alipay writes http:// and gives no hash, so only TLS can vouch for the file."""
        with suppress(ValueError):
            parts = urlsplit(url)
            if is_loopback(self._settings.base_url) and is_loopback(url):
                return url
            if parts.scheme in ("http", "https") and parts.hostname:
                return parts._replace(scheme="https", netloc=parts.netloc.removesuffix(":80")).geturl()
        raise RefusedError(f"{NAME}'s bill_download_url is not a web address")


def _opened(reply: Reply) -> tuple[bytes, str, dict[str, str]]:
    """The inner object as it was signed, the signature, and the fields of that very object."""
    # Some errors come in GBK, whatever was asked for.
    text = reply.body.decode(errors="surrogateescape")
    with suppress(ValueError, RecursionError):
        if found := _RESPONSE.search(text):
            inner, end = json.JSONDecoder(parse_float=str).raw_decode(text, found.end())
            signature = documents.text(documents.find(json.loads(text), "sign")) or ""
            fields = {name: documents.text(value) or "" for name, value in inner.items()}
            return text[found.end() : end].encode(errors="surrogateescape"), signature, fields
    raise TryAgainError("the reply is cut, or is not the gateway's JSON")


def _naming(refund: Refund) -> dict[str, str]:
    return {"trade_no": refund.channel_txn_id, "out_request_no": refund.key}


def _reference(refund: Refund) -> str:
    """Alipay gives a refund no id, so its bill is read with this one."""
    return f"{refund.channel_txn_id}:{refund.key}"


def _fen(answer: _Answer, field: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}(\.[0-9]{1,2})?", yuan := answer.fields.get(field, "")):
        raise RefusedError(f"{NAME}'s reply lacks a {field} in yuan")
    return to_minor(Decimal(yuan), "CNY")


def _check_download(reply: Reply, target: Path) -> None:
    if reply.status == 200 and reply.body.startswith(b"PK"):
        if not is_zipfile(target):
            raise TryAgainError("the bill's zip is cut")
    elif reply.status != 200 or any(
        _EXPIRED.search(reply.body.decode(e, "replace")) for e in ("utf-8", "gbk")
    ):
        raise UnreachableError(f"{NAME}'s download address has expired (HTTP {reply.status})")
    else:
        raise RefusedError(f"{NAME} sent an error or nothing in place of the bill")


def _serial(certificate: Certificate) -> str:
    name = f"{certificate.issuer.rfc4514_string()}{certificate.serial_number}"
    return md5(name.encode(), usedforsecurity=False).hexdigest()
