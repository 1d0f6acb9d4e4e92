"""The server's routes, put together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import cast

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from recon.store.workspace import Workspace
from recon.web.events import Receiver


def build(workspace: Workspace) -> Starlette:
    receiver = Receiver(workspace)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with closing(receiver):
            yield

    routes = [
        Route("/healthz", _health),
        Route("/events/{merchant}/{channel}", receiver.post, methods=["POST"]),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refusal}, lifespan=lifespan)


async def _health(_: Request) -> JSONResponse:
    return JSONResponse({"status": "ok"})


async def _refusal(_: Request, error: Exception) -> JSONResponse:
    refusal = cast("HTTPException", error)
    return JSONResponse({"error": refusal.detail}, refusal.status_code, refusal.headers)
