"""The API, for other systems."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from recon.model.errors import ReconError
from recon.web.api import routes, shapes
from recon.web.refusals import status_of
from recon.web.service import Service

PREFIX = "/api/v1"
_REFUSALS = {
    401: "There is no valid token.",
    403: "The user's role does not allow it.",
    404: "There is no such thing, or it is another merchant's.",
    409: "The desk's rules do not allow it now.",
    413: "The body is too large.",
    422: "The request is wrong.",
    429: "Too many runs are waiting.",
    503: "The store cannot be used just now.",
}


def build(service: Service) -> FastAPI:
    api = FastAPI(
        title="Recon",
        version="1",
        description="Days, differences and the desk. Amounts are integer minor units.",
        # Those pages load their scripts from another host.
        docs_url=None,
        redoc_url=None,
        openapi_url=None,
        servers=[{"url": PREFIX}],
        generate_unique_id_function=lambda route: route.name,
        responses={s: {"model": shapes.Refusal, "description": text} for s, text in _REFUSALS.items()},
        exception_handlers=dict.fromkeys((ReconError, RequestValidationError, HTTPException), refuse),
    )
    api.state.service = service
    api.include_router(routes.router)
    return api


async def refuse(_request: Request, error: Any) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        causes = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:10])
        return JSONResponse({"error": ascii("; ".join(causes))[1:-1]}, 422)
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    return JSONResponse({"error": str(error)}, status_of(error))
