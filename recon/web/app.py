"""The server's routes, put together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route

from recon.store.run import Clock, utc_now
from recon.store.workspace import Workspace
from recon.web import api, console, metrics
from recon.web.api import bearer
from recon.web.events import Receiver
from recon.web.service import Service

MAX_BODY_BYTES = 1 << 20


def build(workspace: Workspace, dagster_url: str, clock: Clock = utc_now) -> Starlette:
    service, receiver = Service(workspace, clock), Receiver(workspace)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with closing(receiver), service.keeping_up():
            yield

    def figures(request: Request) -> Response:
        desk = service.desk(bearer.user_of(service, request))
        return Response(metrics.render(desk), media_type=metrics.CONTENT_TYPE)

    limit = [Middleware(RequestBodyLimitMiddleware, MAX_BODY_BYTES)]
    routes = [
        Route("/healthz", _health),
        Route("/metrics", figures),
        Route("/events/{merchant}/{channel}", receiver.post, methods=["POST"]),
        Mount(api.PREFIX, api.build(service), middleware=limit),
        Mount("", console.build(service, dagster_url), middleware=limit),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: api.refuse}, lifespan=lifespan)


async def _health(_: Request) -> JSONResponse:
    return JSONResponse({"status": "ok"})
