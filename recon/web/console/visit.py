"""One request for a page: who asks, in which language, and how they are answered."""

import re
import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from typing import Any, Literal, TypeVar, get_origin
from urllib.parse import quote, urlencode, urlsplit
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from recon import words
from recon.desk import inbox, logins
from recon.desk.desk import Desk
from recon.model.errors import NotFoundError, ReconError, RoleError, UsageError
from recon.model.kinds import Role
from recon.model.oversight import User
from recon.web.queries import MOST_ITEMS
from recon.web.refusals import status_of
from recon.web.service import BusyError, Service

M = TypeVar("M", bound=BaseModel)
Handler = Callable[["Visit"], Response]

# A cookie holds 4 KB, and a Chinese character takes eight bytes of it.
_LONGEST_MESSAGE = 300


class Visit:
    def __init__(self, request: Request, *, can_ask_store: bool = True) -> None:
        self.request, self.session, self.form = request, request.session, FormData()
        self.service: Service = request.app.state.service
        key = can_ask_store and self.session.get("key")
        self.signed_in = logins.user_of_session(self.service.desk(), key) if key else None
        preferred = request.cookies.get("language") or request.headers.get("accept-language", "")
        self.words = words.of("zh" if preferred.startswith("zh") else "en")

    @property
    def user(self) -> User:
        if not self.signed_in:
            raise HTTPException(401)
        return self.signed_in

    @cached_property
    def desk(self) -> Desk:
        """For reading what this user sees."""
        return self.service.desk(self.user)

    @property
    def csrf(self) -> str:
        if "csrf" not in self.session:
            self.session["csrf"] = secrets.token_urlsafe(24)
        return str(self.session["csrf"])

    def path(self, name: str) -> str:
        return str(self.request.path_params[name])

    def asked(self, model: type[M], given: ImmutableMultiDict[str, Any] | None = None) -> M:
        """The query, or the form of a POST. A field that is left empty is not given."""
        if given is None:
            given = self.form if self.request.method == "POST" else self.request.query_params
        values: dict[str, object] = {}
        for name, spec in model.model_fields.items():
            if found := [value for value in given.getlist(spec.alias or name) if value != ""]:
                values[spec.alias or name] = found if get_origin(spec.annotation) is list else found[-1]
        try:
            return model.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            if first["type"] == "value_error":
                raise UsageError(first["msg"].removeprefix("Value error, ")) from None
            raise UsageError(f"{first['loc'][0]} is missing, or cannot be used") from None

    def link(self, **changes: object) -> str:
        """This page with other parameters, from its start unless a cursor is among them."""
        kept = [
            p for p in self.request.query_params.multi_items() if p[0] not in (*changes, "cursor") and p[1]
        ]
        given = [(name, str(value)) for name, value in changes.items() if value is not None]
        return f"{quote(self.request.url.path)}?{urlencode(kept + given)}".rstrip("?")

    def time(self, instant: datetime | str | None, scope: str | None = None) -> str:
        """In the scope's zone, or in that of the user's first."""
        if not instant:
            return ""
        known = self.desk.scopes.get(scope or "") or next(iter(self.desk.scopes.values()), None)
        at = datetime.fromisoformat(instant) if isinstance(instant, str) else instant
        return f"{at.astimezone(ZoneInfo(known.timezone if known else 'UTC')):%Y-%m-%d %H:%M:%S}"

    def say(self, text: str, tone: Literal["good", "bad"] = "good", **values: object) -> None:
        """On the next page. `text` is translated."""
        self.session["said"] = [tone, (self.words.gettext(text) % values)[:_LONGEST_MESSAGE]]

    def render(self, template: str, status: int = 200, **context: object) -> Response:
        page = words.environment(__package__, self.words.language).get_template(f"{template}.html")
        waiting = inbox.count(self.desk, self.user) if self.signed_in else 0
        shared = {"visit": self, "user": self.signed_in, "waiting": waiting, "day_url": day_url}
        said = self.session.pop("said") if "said" in self.session else None
        return HTMLResponse(
            page.render(shared | {"said": said, "now": self.service.desk().now} | context), status
        )

    def go(self, url: str) -> Response:
        """Only ever to a page of the console."""
        return RedirectResponse(url if re.fullmatch(r"/(?![/\\])[!-~]*", url) else "/", 303)

    def back(self) -> Response:
        before = urlsplit(self.request.headers.get("referer", "/"))
        # A redirect keeps its referrer, so a page that fails itself must not be gone back to.
        is_itself = self.request.method == "GET" and before[2:4] == self.request.url.components[2:4]
        return self.go(f"{before.path}?{'' if is_itself else before.query}".rstrip("?"))

    def turn_back(self, error: ReconError) -> Response:
        self.session["said"] = ["bad", self.words.sentence(str(error))[:_LONGEST_MESSAGE]]
        return self.back()

    def deciding(self) -> AbstractContextManager[Desk]:
        return self.service.deciding(self.user)


@dataclass(frozen=True)
class Page:
    method: Literal["GET", "POST"]
    path: str
    role: Role | None
    """None for what needs no sign-in."""
    handler: Handler
    takes_file: bool

    def route(self, upload_bytes: int) -> Route:
        limit = upload_bytes if self.takes_file else None
        return Route(self.path, self._answer, methods=[self.method], max_body_size=limit)

    async def _answer(self, request: Request) -> Response:
        visit = await run_in_threadpool(Visit, request)
        if self.role:
            if not visit.signed_in:
                return visit.go(
                    "/sign-in?" + urlencode({"next": visit.link() if self.method == "GET" else "/"})
                )
            visit.user.must_be(self.role)
        if any("\0" in str(value) for value in request.path_params.values()):
            raise HTTPException(404)
        if self.method == "GET":
            try:
                return await run_in_threadpool(self.handler, visit)
            except UsageError as error:
                # A mistyped filter leads back to its form.
                if request.path_params or "referer" not in request.headers or not request.query_params:
                    raise
                return visit.turn_back(error)
        # Only now is the body read, so that a stranger's upload costs nothing.
        async with request.form(max_files=int(self.takes_file), max_fields=2 * MOST_ITEMS) as visit.form:
            if not secrets.compare_digest(
                str(visit.form.get("csrf")).encode(errors="replace"), visit.csrf.encode()
            ):
                raise HTTPException(
                    403, "the form has expired, or came from another site; load the page again"
                )
            try:
                return await run_in_threadpool(self.handler, visit)
            except (NotFoundError, RoleError):
                raise
            except (UsageError, BusyError) as error:
                return visit.turn_back(error)


@dataclass
class Pages:
    listed: list[Page] = field(default_factory=list)

    def get(self, path: str, role: Role | None = "viewer") -> Callable[[Handler], Handler]:
        return self._adding("GET", path, role, takes_file=False)

    def post(self, path: str, role: Role | None, *, takes_file: bool = False) -> Callable[[Handler], Handler]:
        return self._adding("POST", path, role, takes_file=takes_file)

    def _adding(
        self, method: Literal["GET", "POST"], path: str, role: Role | None, *, takes_file: bool
    ) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.listed.append(Page(method, path, role, handler, takes_file))
            return handler

        return add


def refuse(request: Request, error: Any) -> Response:
    is_ours = isinstance(error, ReconError)
    status = status_of(error) if is_ours else error.status_code
    return Visit(request, can_ask_store=status < 500).render(
        "refusal", status, code=status, cause=str(error) if is_ours else error.detail
    )


def day_url(scope: str, business_date: date) -> str:
    return f"/days/{quote(scope)}/{business_date}"
