"""Take signed events, and acknowledge them once they are on disk."""

import logging
from collections import defaultdict

from standardwebhooks import Webhook, WebhookVerificationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse

from recon.channels import events
from recon.channels.webhooks import signing_key
from recon.model.scope import Scope
from recon.model.settings import secret
from recon.store.events import Events, EventStoreError
from recon.store.run import utc_now
from recon.store.workspace import Workspace

MAX_BODY_BYTES = 4 << 20

# By signing key, the scopes that it opens, by currency.
Keys = dict[bytes, dict[str, Scope]]


class Receiver:
    def __init__(self, workspace: Workspace) -> None:
        self._accounts: defaultdict[tuple[str, str], Keys] = defaultdict(dict)
        for scope in workspace.scopes.values():
            if scope.realtime and scope.takes_events:
                key = signing_key(secret(scope.realtime.secret_env))
                self._accounts[scope.merchant, scope.channel].setdefault(key, {})[scope.currency] = scope
        self._events = Events(workspace.var)

    def close(self) -> None:
        self._events.close()

    async def post(self, request: Request) -> JSONResponse:
        if not (
            keys := self._accounts.get((request.path_params["merchant"], request.path_params["channel"]))
        ):
            raise HTTPException(404, "no scope of this merchant and channel has [scope.realtime]")
        body = await _body(request)
        return JSONResponse(await run_in_threadpool(self._take, keys, dict(request.headers), body))

    def _take(self, keys: Keys, headers: dict[str, str], body: bytes) -> dict[str, int]:
        scopes, now = _signed_for(keys, headers, body), utc_now()
        try:
            batch = events.read(body, scopes, now)
        except ValueError as error:
            raise HTTPException(422, str(error)) from None
        try:
            return {"events": len(batch), "new": self._events.add(batch, now)}
        except EventStoreError as error:
            logging.getLogger(__name__).error("events were not stored: %s", error)
            raise HTTPException(503, "nothing was stored; send it again", {"Retry-After": "5"}) from None


async def _body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, f"a body has at most {MAX_BODY_BYTES >> 20} MiB")
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut") from None
    return bytes(body)


def _signed_for(keys: Keys, headers: dict[str, str], body: bytes) -> dict[str, Scope]:
    """The library also refuses a signed time that is over five minutes from now."""
    for key, scopes in keys.items():
        try:
            Webhook(key).verify(body, headers, json_parse=False)
        except WebhookVerificationError as error:
            cause = str(error)
        else:
            return scopes
    raise HTTPException(401, cause)
