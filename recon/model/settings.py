"""What all the tables of `recon.toml` have in common."""

import os
import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from recon.model.errors import UsageError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


def variable(name: str) -> str:
    # The message must not repeat the value, which may be the secret itself.
    if not name.isidentifier() or not name.isupper():
        raise ValueError("must name an environment variable in capitals, and not hold the secret")
    return name


def _duration(value: object) -> object:
    spelt = re.fullmatch(r"(\d+) ?([smhd])", value) if isinstance(value, str) else None
    return int(spelt[1]) * _SECONDS[spelt[2]] if spelt else value


_Listed = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])

Days = Annotated[int, Field(ge=0, le=366)]
Variable = Annotated[str, AfterValidator(variable)]
Variables = Annotated[tuple[Variable, ...], _Listed]
OneOrMore = Annotated[tuple[str, ...], _Listed, Field(min_length=1)]
Duration = Annotated[timedelta, Field(ge=timedelta(0), le=timedelta(3660)), BeforeValidator(_duration)]


def secret(name: str) -> str:
    if value := os.environ.get(name, "").strip():
        return value
    raise UsageError(f"recon.toml names the environment variable {name}, which is not set")
