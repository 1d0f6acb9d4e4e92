"""A source as `recon.toml` describes it."""

from datetime import date
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from recon.model.dialect import Dialect
from recon.model.settings import Variable


def _dated(pattern: str) -> str:
    try:
        paths = {pattern.format(date=day) for day in (date(2026, 12, 1), date(2026, 12, 2))}
    except (KeyError, IndexError, AttributeError, ValueError) as error:
        raise ValueError("the only placeholder is {date}, as in {date:%Y%m%d}") from error
    if len(paths) == 1:
        raise ValueError("must name the day, with {date} or a form such as {date:%Y%m%d}")
    if "://" in pattern:
        raise ValueError("must be a path in a folder")
    return pattern


DatedPath = Annotated[str, AfterValidator(_dated)]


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


class Source(Login):
    format: str
    path: DatedPath
    manifest: DatedPath | None = None
    quiet_seconds: Annotated[int, Field(ge=0)] = 20

    @model_validator(mode="after")
    def _only_tables_are_mapped(self) -> Self:
        mapped = self.model_fields_set & {"columns", "kinds", "statuses", "where", "amount_unit"}
        if mapped and self.format != "table":
            raise ValueError(f'{", ".join(sorted(mapped))}: only for format = "table"')
        return self
