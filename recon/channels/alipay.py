"""Alipay's gateway: ask for the address of a day's bill, then download it."""

import json
import re
from contextlib import suppress
from datetime import date, datetime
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
from recon.model.api import AlipayApi, is_loopback
from recon.model.errors import RefusedError, UnreachableError, UsageError
from recon.model.window import Window

NAME = "Alipay"
METHOD = "alipay.data.dataservice.bill.downloadurl.query"
_BILL_TYPES = {"trade": "trade", "account": "signcustomer"}
_RESPONSE = re.compile(rf'"(?:{METHOD.replace(".", "_")}|error)_response"\s*:\s*(?=\{{)')
_NO_BILL = ("bill_not_exist", "no_bill_data", "bill_date_before_registration")
_BUSY = ("unknow_error", "unknown_error", "system_error")
_THROTTLED = ("system_rate_limit", "user_rate_limit", "app_call_limited", "method_call_limited")
_EXPIRED = re.compile("expired|过期|失效|超时", re.IGNORECASE)
_RSA = (SignatureAlgorithmOID.RSA_WITH_SHA1, SignatureAlgorithmOID.RSA_WITH_SHA256)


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
        return self._http.call(lambda: self._signed(day), lambda reply: self._answer(reply, day))

    def download(self, offer: Offer, target: Path) -> None:
        self._http.download(lambda: Request("GET", offer.url), lambda r: _check_download(r, target), target)

    def _signed(self, day: date) -> Request:
        question = {"bill_type": _BILL_TYPES[self._settings.bill], "bill_date": str(day)}
        form = self._identity | {
            "method": METHOD,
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

    def _answer(self, reply: Reply, day: date) -> Offer | NoActivity:
        if reply.status != 200:
            raise self._http.refusal(reply)
        signed_text, signature, answer = _opened(reply)
        code, sub_code = answer.get("code"), answer.get("sub_code", "")
        error = sub_code.rpartition(".")[2].lower().replace("-", "_")
        words = self._http.quote(f"{sub_code or code}: {answer.get('sub_msg') or answer.get('msg')}")
        if code == "20000" or error in _BUSY + _THROTTLED:
            raise TryAgainError(f"it is busy ({words})", is_throttled=error in _THROTTLED)
        if code != "10000" and error not in _NO_BILL:
            raise RefusedError(f"{NAME} refused the request ({words})")
        if not self._keys.verifies(signed_text, signature):
            cause = "'s signature does not fit public_key_file" if signature else " is not signed"
            raise TryAgainError(f"the reply{cause}", ends_as=RefusedError)
        if code != "10000":
            return NoActivity(doubt=words)
        if url := answer.get("bill_download_url"):
            return Offer(f"{self._settings.format}_{day}.csv.zip", self._secured(url))
        if answer.get("bill_file_code") == "EMPTY_DATA_WITH_BILL_FILE":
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
            inner, end = json.JSONDecoder().raw_decode(text, found.end())
            signature = documents.text(documents.find(json.loads(text), "sign")) or ""
            fields = {name: documents.text(value) or "" for name, value in inner.items()}
            return text[found.end() : end].encode(errors="surrogateescape"), signature, fields
    raise TryAgainError("the reply is cut, or is not the gateway's JSON")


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
