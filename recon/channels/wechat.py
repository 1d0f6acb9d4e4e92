"""WeChat Pay's API v3: apply for a day's bill, then download it."""

import re
from codecs import BOM_UTF8
from datetime import date, timedelta
from pathlib import Path
from secrets import token_hex
from time import time
from urllib.parse import urlencode, urlsplit

from requests import Request

from recon.channels import documents
from recon.channels.beijing import BEIJING, check_due
from recon.channels.contract import Caller, NoActivity, Offer
from recon.channels.http import Http, Reply, TryAgainError
from recon.channels.keys import Keys
from recon.model.api import WechatApi
from recon.model.errors import NotArrivedError, RefusedError, UnreachableError, UsageError
from recon.model.window import Window

NAME = "WeChat Pay"
MAX_CLOCK_GAP_SECONDS = 300
REACH = timedelta(89)
"""The shortest three months."""
_OWN_HOST = re.compile(r"https://api\w*\.mch\.weixin\.qq\.com/")


class Client:
    def __init__(self, settings: WechatApi, caller: Caller, http: Http) -> None:
        self._settings, self._caller, self._http = settings, caller, http
        self._mchid = settings.mchid or caller.account or ""
        if not re.fullmatch(r"[0-9]+", self._mchid):
            raise UsageError(f"{NAME} needs the merchant's number as the scope's account or as mchid")
        if caller.sub_account and settings.bill == "fundflow":
            raise UsageError(f"{NAME}'s fundflow bill is the partner's own, and cannot name a sub-merchant")
        self._keys = Keys(caller.root, settings.key_file, settings.public_key_file)

    def apply(self, window: Window) -> Offer | NoActivity:
        day, settings = window.business_date, self._settings
        check_due(NAME, day, self._caller.clock())
        query = {"bill_date": str(day), "tar_type": "GZIP"}
        query |= {"bill_type": "ALL"} if settings.bill == "trade" else {"account_type": settings.account_type}
        if self._caller.sub_account:
            query["sub_mchid"] = self._caller.sub_account
        url = f"{settings.base_url}/v3/bill/{settings.bill}bill?{urlencode(query)}"
        return self._http.call(lambda: self._signed(url), lambda reply: self._answer(reply, day))

    def download(self, offer: Offer, target: Path) -> None:
        # The request is signed, so it goes to no one else.
        if not offer.url.startswith(f"{self._settings.base_url}/") and not _OWN_HOST.match(offer.url):
            raise RefusedError(f"{NAME} offered the bill at an address that is neither its own nor base_url")
        for parameter in urlsplit(offer.url).query.split("&"):
            if parameter.startswith("token="):
                self._http.hide(parameter.removeprefix("token="))
        self._http.download(lambda: self._signed(offer.url), self._check_download, target)

    def _signed(self, url: str) -> Request:
        timestamp, nonce = int(time()), token_hex(16)
        path_as_sent = Request("GET", url).prepare().path_url
        signature = self._http.hide(self._keys.sign(f"GET\n{path_as_sent}\n{timestamp}\n{nonce}\n\n"))
        authorization = (
            f'WECHATPAY2-SHA256-RSA2048 mchid="{self._mchid}",nonce_str="{nonce}",timestamp="{timestamp}",'
            f'serial_no="{self._settings.serial_no}",signature="{signature}"'
        )
        headers = {"Accept": "application/json", "Authorization": authorization}
        if self._settings.public_key_id:
            headers["Wechatpay-Serial"] = self._settings.public_key_id
        return Request("GET", url, headers)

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
