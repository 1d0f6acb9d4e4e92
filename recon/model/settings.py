"""What all the tables of `recon.toml` have in common."""

import os
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from recon.model.errors import UsageError


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


def _variable(name: str) -> str:
    # The message must not repeat the value, which may be the secret itself.
    if not name.isidentifier() or not name.isupper():
        raise ValueError("must name an environment variable in capitals, and not hold the secret")
    return name


Variable = Annotated[str, AfterValidator(_variable)]
OneOrMore = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1),
]


def secret(variable: str) -> str:
    if value := os.environ.get(variable, "").strip():
        return value
    raise UsageError(f"recon.toml names the environment variable {variable}, which is not set")
