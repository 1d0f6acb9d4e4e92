"""Tell a dead man's switch that all is well."""

from contextlib import closing
from math import inf

from requests import Request

from recon.channels.http import Http, Reply
from recon.model.api import secure_url
from recon.model.errors import UsageError

TIMEOUT_SECONDS = 10


def send(variable: str) -> None:
    """The URL is the secret, so neither it nor the reply is ever quoted."""
    with closing(Http(f"The address in {variable}", TIMEOUT_SECONDS, inf)) as http:
        url = http.credential(variable)
        try:
            secure_url(url.partition("?")[0])
        except ValueError:
            raise UsageError(f"{variable} must hold an https:// address with no password in it") from None
        status = http.once(Request("GET", url), lambda reply: reply.status)
        if not 200 <= status < 300:
            raise http.failure(Reply(status, {}, b""))
