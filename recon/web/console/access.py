"""Signing in and out, and a user's own settings."""

from typing import Any

import httpx2
from anyio.from_thread import run as run_on_loop
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from joserfc.errors import JoseError
from limits import parse
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from pydantic import BaseModel
from starlette.responses import Response

from recon.desk import logins
from recon.model.console_settings import Oidc
from recon.model.errors import NotAllowedError, NotFoundError, ReconError, UsageError
from recon.model.oversight import User
from recon.model.settings import secret
from recon.web.console import guards
from recon.web.console.visit import Pages, Visit
from recon.web.queries import Text
from recon.web.service import BusyError
from recon.words import Language

pages = Pages()

_YEAR_SECONDS = 365 * 86_400
_PROVIDER_ERRORS = AuthlibBaseError, JoseError, httpx2.HTTPError, ValueError


class Attempts:
    """A stranger at one address runs out of tries long before a name is locked for its owner."""

    _LIMITS = (parse("5 per 15 minutes"), parse("30 per 15 minutes"), parse("100 per 15 minutes"))

    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def check(self, visit: Visit, name: str, password: str) -> User | None:
        address, name = (
            visit.request.client.host if visit.request.client else "",
            name.strip().casefold()[:64],
        )
        own, of_name, of_address = self._LIMITS
        tries = (of_address, address), (own, f"{address} {name}"), (of_name, name)
        if not all(self._limiter.hit(limit, key) for limit, key in tries):
            raise BusyError("there have been too many attempts; try again in 15 minutes")
        if user := logins.check_password(visit.service.desk(), name, password):
            for limit, key in tries[1:]:
                self._limiter.clear(limit, key)
        return user


def provider(oidc: Oidc | None) -> Any:
    return oidc and OAuth().register(
        "provider",
        client_id=oidc.client_id,
        client_secret=secret(oidc.secret_env),
        server_metadata_url=f"{oidc.issuer}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email profile", "code_challenge_method": "S256"},
    )


class _Onward(BaseModel):
    next: Text = "/"


class _Credentials(_Onward):
    name: Text = ""
    password: Text = ""


class _NewPassword(BaseModel):
    password: Text = ""
    new: Text = ""
    again: Text = ""


class _Choice(_Onward):
    to: Language


@pages.get("/sign-in", None)
def sign_in_page(visit: Visit) -> Response:
    asked = visit.asked(_Onward)
    return visit.go(asked.next) if visit.signed_in else _sign_in_form(visit, asked.next)


@pages.post("/sign-in", None)
def sign_in(visit: Visit) -> Response:
    given = visit.asked(_Credentials)
    try:
        if user := visit.request.app.state.attempts.check(visit, given.name, given.password):
            return _admit(visit, user, given.next)
    except BusyError as error:
        return _sign_in_form(visit, given.next, 429, str(error), given.name)
    return _sign_in_form(visit, given.next, 401, "the name or the password is wrong", given.name)


@pages.get("/sign-in/sso", None)
def go_to_provider(visit: Visit) -> Response:
    visit.session["next"] = visit.asked(_Onward).next[:500]
    scheme = "http" if guards.is_plain(visit.request) else "https"
    callback = str(visit.request.url.replace(scheme=scheme, path="/sign-in/sso/back", query=""))
    try:
        return run_on_loop(_provider(visit).authorize_redirect, visit.request, callback)  # type: ignore[no-any-return]
    except _PROVIDER_ERRORS:
        raise ReconError("the identity provider cannot be reached") from None


@pages.get("/sign-in/sso/back", None)
def return_from_provider(visit: Visit) -> Response:
    try:
        claims = run_on_loop(_provider(visit).authorize_access_token, visit.request).get("userinfo", {})
    except _PROVIDER_ERRORS:
        return _sign_in_form(visit, "/", 401, "the identity provider did not confirm who you are")
    claim = (oidc := visit.service.workspace.console.oidc) and oidc.claim
    # Some providers let anyone type any address.
    name = claims.get(claim) if claim != "email" or claims.get("email_verified") is True else None
    with visit.service.desk().reading() as reader:
        user = reader.get(User, name.lower()) if isinstance(name, str) and name.isascii() else None
    if not user or not user.token_sha256:
        return _sign_in_form(visit, "/", 403, "no user of Recon has that verified name")
    return _admit(visit, user, visit.session.get("next", "/"))


@pages.post("/sign-out", "viewer")
def sign_out(visit: Visit) -> Response:
    logins.end_session(visit.desk, visit.session["key"])
    visit.session.clear()
    return visit.go("/sign-in")


@pages.get("/language", None)
def choose_language(visit: Visit) -> Response:
    choice = visit.asked(_Choice)
    response = visit.go(choice.next)
    response.set_cookie(
        "language", choice.to, _YEAR_SECONDS, secure=not guards.is_plain(visit.request), httponly=True
    )
    return response


@pages.get("/account")
def account(visit: Visit) -> Response:
    return visit.render("account", shortest=logins.SHORTEST)


@pages.post("/account", "viewer")
def change_password(visit: Visit) -> Response:
    given = visit.asked(_NewPassword)
    if given.new != given.again:
        raise UsageError("the two new passwords differ")
    if not visit.request.app.state.attempts.check(visit, visit.user.id, given.password):
        raise NotAllowedError("the current password is wrong")
    logins.set_password(visit.desk, visit.user.id, visit.user.id, given.new)
    response = _admit(visit, visit.user, "/account")
    visit.say("Your password is changed, and your other sessions have ended.")
    return response


def _admit(visit: Visit, user: User, onward: str) -> Response:
    visit.session.clear()
    visit.session.update(key=logins.begin_session(visit.service.desk(), user))
    return visit.go(onward)


def _provider(visit: Visit) -> Any:
    if not visit.request.app.state.provider:
        raise NotFoundError("recon.toml has no [console.oidc]")
    return visit.request.app.state.provider


def _sign_in_form(visit: Visit, onward: str, status: int = 200, cause: str = "", name: str = "") -> Response:
    has_sso = bool(visit.request.app.state.provider)
    return visit.render("sign_in", status, onward=onward, cause=cause, typed=name, has_sso=has_sso, user=None)
