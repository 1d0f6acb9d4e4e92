"""A workspace is a folder with `recon.toml`, and Recon's data in `var/` beside it."""

import difflib
import os
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from recon import formats
from recon.model.dialect import Column
from recon.model.errors import UsageError
from recon.model.kinds import SIDES, Side
from recon.model.scope import Group, Scope
from recon.model.source import Source

CONFIG = "recon.toml"
_KEYS = [*Scope.model_fields, *Source.model_fields, *Group.model_fields, *SIDES, *get_args(Column)]


def locate(root: Path | str | None = None) -> Path:
    return Path(root or os.environ.get("RECON_WORKSPACE") or ".").resolve()


@dataclass(frozen=True)
class Workspace:
    root: Path
    scopes: dict[str, Scope]

    @classmethod
    def open(cls, root: Path | str | None = None) -> "Workspace":
        root = locate(root)
        config = root / CONFIG
        try:
            document = tomllib.loads(config.read_text(encoding="utf-8-sig"))
        except (FileNotFoundError, NotADirectoryError):
            advice = "run `recon init`, or name a workspace with --workspace or RECON_WORKSPACE"
            raise UsageError(f"there is no {CONFIG} in {root}; {advice}") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise UsageError(f"{config}: {error}") from None
        scopes = list(_scopes(document, config))
        for key, count in Counter(scope.key for scope in scopes).items():
            if count > 1:
                raise UsageError(f"{config}: the scope {key} is given {count} times")
        return cls(root, {scope.key: scope for scope in scopes})

    @property
    def var(self) -> Path:
        return self.root / "var"

    def select(self, keys: Sequence[str]) -> list[Scope]:
        """The named scopes, or all of them."""
        for key in keys:
            if key not in self.scopes:
                raise UsageError(f"there is no scope {key}; {CONFIG} has {', '.join(self.scopes)}")
        return [self.scopes[key] for key in dict.fromkeys(keys or self.scopes)]

    def sharing(self, scope: Scope, side: Side) -> list[Scope]:
        """The scopes that read the same rows of this source, in the order of recon.toml."""
        return [
            other
            for other in self.scopes.values()
            if (other.merchant, other.channel) == (scope.merchant, scope.channel)
            and other.source(side) == scope.source(side)
        ]


def _scopes(document: dict[str, Any], config: Path) -> Iterator[Scope]:
    blocks = document.pop("scope", None)
    if document:
        raise UsageError(f"{config}: unknown key {next(iter(document))}; settings belong under [[scope]]")
    if not blocks or not isinstance(blocks, list) or not all(isinstance(b, dict) for b in blocks):
        raise UsageError(f"{config}: there is no [[scope]] block")
    for number, block in enumerate(blocks, 1):
        where = f"{config}, scope {number}"
        listed = block.get("currency")
        for own in [{"currency": code} for code in listed] if listed and isinstance(listed, list) else [{}]:
            try:
                scope = Scope.model_validate(block | own)
            except ValidationError as error:
                raise UsageError("\n".join(f"{where}: {_explain(e)}" for e in error.errors())) from None
            for side in SIDES:
                try:
                    formats.check_name(scope.source(side).format)
                except ValueError as error:
                    raise UsageError(f"{where}: sources.{side}.format: {error}") from None
            yield scope


def _explain(error: ErrorDetails) -> str:
    parts = [str(part) for part in error["loc"] if part != "[key]"]
    key = ".".join(parts)
    if error["type"] == "extra_forbidden":
        near = difflib.get_close_matches(parts[-1], _KEYS, n=1)
        return f"unknown key {key}" + (f"; did you mean {near[0]}?" if near and near != parts[-1:] else "")
    if error["type"] == "missing":
        return f"{key} is missing"
    return ": ".join(filter(None, [key, error["msg"].removeprefix("Value error, ")]))
