"""Requests that are signed the Standard Webhooks way."""

from base64 import b64decode
from contextlib import suppress
from datetime import datetime
from typing import Any

from requests import Request
from standardwebhooks import Webhook

from recon.channels import documents
from recon.channels.http import Http
from recon.model.settings import secret


def signing_key(text: str) -> bytes:
    """Base64, with or without `whsec_` before it, is decoded. Any other text is the key itself."""
    encoded = text.removeprefix("whsec_")
    if encoded != text:
        encoded += "=" * (-len(encoded) % 4)
    with suppress(ValueError):
        if key := b64decode(encoded, validate=True):
            return key
    return text.encode()


class Signer:
    def __init__(self, http: Http, secret_env: str) -> None:
        self._http = http
        text = secret(secret_env)
        http.hide(text.removeprefix("whsec_") or text)
        self._webhook = Webhook(signing_key(text))

    def get(self, url: str, message_id: str, at: datetime) -> Request:
        return Request("GET", url, self._headers(message_id, at, b""))

    def post(self, url: str, key: str, at: datetime, document: dict[str, Any]) -> Request:
        body = documents.dump(document).encode()
        headers = self._headers(key, at, body) | {"Idempotency-Key": key, "Content-Type": "application/json"}
        return Request("POST", url, headers, data=body)

    def _headers(self, message_id: str, at: datetime, body: bytes) -> dict[str, str]:
        return {
            "Accept": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(at.timestamp())),
            "webhook-signature": self._http.hide(self._webhook.sign(message_id, at, body)),
        }
