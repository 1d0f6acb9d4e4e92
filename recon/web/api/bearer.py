"""Whose token a request bears."""

from starlette.exceptions import HTTPException
from starlette.requests import Request

from recon.desk import users
from recon.model.errors import NotAllowedError
from recon.model.oversight import User
from recon.web.service import Service


def user_of(service: Service, request: Request) -> User:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    try:
        return users.authenticate(service.desk(), token if scheme.lower() == "bearer" else "")
    except NotAllowedError:
        advice = "send `Authorization: Bearer TOKEN`; `recon users add NAME --role R` makes a token"
        raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"}) from None
