"""A source as `recon.toml` describes it."""

import re
from datetime import date
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from recon.model.dialect import Dialect
from recon.model.settings import Variable

_A_DAY, _ANOTHER = date(2026, 12, 1), date(2026, 12, 2)


def _pattern(pattern: str) -> str:
    try:
        pattern.format(date=_A_DAY, merchant="", sub_account="")
    except (KeyError, IndexError, AttributeError, ValueError) as error:
        raise ValueError(
            "the placeholders are {date}, as in {date:%Y%m%d}, {merchant} and {sub_account}"
        ) from error
    origin, _ = split_origin(pattern)
    if origin and not origin.startswith(("sftp://", "s3://")):
        raise ValueError("must be a path in a folder, or begin with sftp:// or s3://")
    if ":" in origin.partition("://")[2].rpartition("@")[0]:
        raise ValueError("must not hold a password; name its variable in login_password_env")
    if "{" in origin:
        raise ValueError("the host or bucket cannot have a placeholder")
    return pattern


def split_origin(pattern: str) -> tuple[str, str]:
    """A remote path as its host or bucket, and the rest. A folder's path has no origin."""
    remote = re.fullmatch(r"(\w+://[^/]*)/?(.*)", pattern)
    return (remote[1], remote[2]) if remote else ("", pattern)


def is_dated(pattern: str) -> bool:
    return len({pattern.format(date=day, merchant="", sub_account="") for day in (_A_DAY, _ANOTHER)}) > 1


Pattern = Annotated[str, AfterValidator(_pattern)]


class Login(Dialect):
    """How to reach an sftp:// or s3:// path. Files are relative to the workspace."""

    known_hosts: str | None = None
    key_file: str | None = None
    login_password_env: Variable | None = None
    """The account's password or, with `key_file`, the key's passphrase."""
    endpoint_url: str | None = None
    profile: str | None = None


class LiveSource(Dialect):
    """A source that is asked, rather than one that delivers files."""

    reread_days: Annotated[int, Field(ge=0, le=366)] = 3
    timeout_seconds: Annotated[float, Field(gt=0, le=86_400)] = 30


class SqlSource(LiveSource):
    url_env: Variable
    query: str
    watermark: str
    timeout_seconds: Annotated[float, Field(gt=0, le=86_400)] = 1800

    @property
    def format(self) -> str:
        return "table"


class FileSource(Login):
    format: str
    path: Pattern
    manifest: Pattern | None = None
    quiet_seconds: Annotated[int, Field(ge=0)] = 20

    @model_validator(mode="after")
    def _manifest_lies_beside_the_files(self) -> Self:
        if self.manifest and (split_origin(self.manifest)[0] != self.origin or not is_dated(self.manifest)):
            raise ValueError("manifest: must name the day, and be in the same folder, host or bucket as path")
        return self

    @property
    def origin(self) -> str:
        return split_origin(self.path)[0]
