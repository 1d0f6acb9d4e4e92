"""The `[console]` table of `recon.toml`."""

from typing import Annotated

from pydantic import Field

from recon.model.api import BaseUrl
from recon.model.settings import Settings, Variable


class Oidc(Settings):
    issuer: BaseUrl
    client_id: str
    secret_env: Variable
    claim: str = "email"
    """The claim of the ID token that holds a user's name."""


class Console(Settings):
    upload_megabytes: Annotated[int, Field(ge=1, le=1 << 16)] = 512
    oidc: Oidc | None = None
