"""A database URL, taken apart so that its password reaches the driver and no message."""

import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import parse_qsl, unquote

from recon.model.errors import ReconError, RefusedError, UnreachableError, UsageError
from recon.model.settings import secret

# The usual parsers quote the part that they cannot read, and take the end of a password for the host.
_URL = re.compile(
    r"(?P<scheme>postgres(?:ql)?|mysql|mariadb)(?:\+\w+)?://"
    r"(?:(?P<user>[^:/?]*)(?::(?P<password>[^/?]*))?@)?"
    r"(?P<server>(?:(?:[\w.%-]*|\[[\w:.%]+\])(?::\d{1,5})?)(?:,[\w.:\[\]-]+)*)"
    r"(?:/(?P<database>[^?@]*))?(?:\?(?P<options>[^@]*))?"
)


@dataclass(frozen=True)
class Address:
    variable: str
    is_postgres: bool
    user: str
    password: str = field(repr=False)
    server: str
    """The host and port, as the URL has them."""
    database: str
    options: dict[str, str] = field(repr=False)

    @classmethod
    def from_variable(cls, variable: str) -> Self:
        if not (url := _URL.fullmatch(secret(variable))):
            raise UsageError(
                f"{variable} must hold a URL such as postgresql://user:password@host:5432/database or"
                " mysql://…, with %2F for / and %3F for ? in the password"
            )
        options = dict(parse_qsl(url["options"] or ""))
        user, password, database = (unquote(url[part] or "") for part in ("user", "password", "database"))
        password = options.pop("password", password)
        is_postgres = url["scheme"].startswith("postgres")
        return cls(variable, is_postgres, user, password, url["server"], database, options)

    def failure(self, cause: str, *, may_pass: bool) -> ReconError:
        if self.password:
            cause = cause.replace(self.password, "…")
        cause = " ".join(cause.split())
        if may_pass:
            return UnreachableError(f"the database in {self.variable} did not answer: {cause}")
        return RefusedError(f"the database in {self.variable} refused: {cause}")
