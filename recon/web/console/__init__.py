"""The console, for the people who work the differences."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from recon.model.errors import ReconError
from recon.web.console import (
    access,
    approvals,
    closing,
    days,
    guards,
    overview,
    reports,
    tickets,
    uploads,
    visit,
)
from recon.web.service import Service

PAGES = [
    page
    for module in (access, overview, days, tickets, approvals, uploads, reports, closing)
    for page in module.pages.listed
]


def build(service: Service, dagster_url: str) -> Starlette:
    workspace = service.workspace
    console = Starlette(
        routes=[
            Mount("/static", StaticFiles(packages=[(__name__, "static")])),
            *(page.route(workspace.console.upload_megabytes << 20) for page in PAGES),
        ],
        middleware=[Middleware(guards.Guarded, key=guards.cookie_key(workspace.var))],
        exception_handlers=dict.fromkeys((ReconError, HTTPException), visit.refuse),
    )
    console.state.service, console.state.dagster_url = service, dagster_url.rstrip("/")
    console.state.attempts, console.state.provider = (
        access.Attempts(),
        access.provider(workspace.console.oidc),
    )
    return console
