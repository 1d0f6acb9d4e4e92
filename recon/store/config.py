"""From `recon.toml` to scopes, or to an error that names the key."""

import csv
import difflib
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from recon import formats
from recon.model.api import APIS
from recon.model.console_settings import Console, Oidc
from recon.model.desk_settings import Actions, Alerts, Realtime
from recon.model.dialect import Column
from recon.model.errors import IncompleteError, UsageError
from recon.model.fees import FeeRule, Tier
from recon.model.kinds import SIDES
from recon.model.lifecycle import Document, Lifecycle
from recon.model.platform import MAX_MERCHANTS, Platform, with_own_paths
from recon.model.scope import UNCLAIMED, Group, Merchant, Payouts, Scope
from recon.model.source import FileSource, SqlSource, is_dated

CONFIG = "recon.toml"


def read(root: Path) -> tuple[Alerts, Console, list[tuple[Scope, Platform | None]]]:
    config = root / CONFIG
    try:
        document = tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        advice = "run `recon init`, or name a workspace with --workspace or RECON_WORKSPACE"
        raise UsageError(f"there is no {CONFIG} in {root}; {advice}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{config}: {error}") from None
    blocks = document.pop("scope", None)
    with _explaining(f"{config}, alerts"):
        alerts = Alerts.model_validate(document.pop("alerts", {}))
    with _explaining(f"{config}, console"):
        console = Console.model_validate(document.pop("console", {}))
    if document:
        raise UsageError(
            f"{config}: unknown key {next(iter(document))}; "
            "settings belong under [[scope]], [alerts] or [console]"
        )
    if isinstance(blocks, dict):
        raise UsageError(f"{config}: begin each scope with [[scope]], in double brackets, and not [scope]")
    if not blocks or not isinstance(blocks, list) or not all(isinstance(b, dict) for b in blocks):
        raise UsageError(f"{config}: there is no [[scope]] block")
    scopes: list[tuple[Scope, Platform | None]] = []
    for number, block in enumerate(blocks, 1):
        with _explaining(f"{config}, scope {number}"):
            scopes += _scopes(block, root)
    return alerts, console, scopes


def _scopes(block: dict[str, Any], root: Path) -> Iterator[tuple[Scope, Platform | None]]:
    merchants = _merchants(block, root) if "merchants" in block else []
    if merchants:
        block = {"start": merchants[0].start} | block | {"merchant": UNCLAIMED}
        del block["merchants"]
    elif block.get("merchant") == UNCLAIMED:
        raise ValueError(f"the name {UNCLAIMED} is kept for a platform's unclaimed rows")
    listed = block.get("currency")
    for own in [{"currency": code} for code in listed] if listed and isinstance(listed, list) else [{}]:
        scope = Scope.model_validate(block | own)
        for side in scope.sides:
            if isinstance(source := scope.source(side), FileSource):
                _check_format(source, f"sources.{scope.name_of(side)}")
        platform = Platform.of(scope, merchants) if merchants else None
        for member in platform.scopes(scope) if platform else [scope]:
            yield with_own_paths(member), platform


def _check_format(source: FileSource, key: str) -> None:
    try:
        formats.check_name(source.format)
    except ValueError as error:
        raise ValueError(f"{key}.format: {error}") from None
    if not formats.is_serial(source.format) and not is_dated(source.path):
        raise ValueError(f"{key}.path: must name the day, with {{date}} or a form such as {{date:%Y%m%d}}")
    if source.manifest and formats.is_serial(source.format):
        raise ValueError(f"{key}.manifest: {source.format} is proved by its own sequence, and takes none")


def _merchants(block: dict[str, Any], root: Path) -> list[Merchant]:
    if own := block.keys() & {"merchant", "sub_account", "token_env"}:
        raise ValueError(f"{', '.join(sorted(own))}: with `merchants`, each merchant has its own")
    listed = block["merchants"]
    if isinstance(listed, str):
        rows = _merchants_file(root / listed, listed)
    else:
        rows = {f"merchants.{n}": row for n, row in enumerate(listed if isinstance(listed, list) else [], 1)}
    if not 0 < len(rows) <= MAX_MERCHANTS or not all(isinstance(row, dict) for row in rows.values()):
        raise ValueError(f"merchants: give 1 to {MAX_MERCHANTS:,} tables, or a CSV file with a row for each")
    defaults = {key: block[key] for key in ("start", "end") if key in block}
    merchants = []
    for place, row in rows.items():
        with _explaining(f"{root / CONFIG}, {place}"):
            merchants.append(Merchant.model_validate(defaults | row))
    return merchants


def _merchants_file(path: Path, name: str) -> dict[str, Any]:
    from recon.formats.readers import merchants  # Loads Polars, which other workspaces can do without.

    try:
        return {f"{name}, line {line}": row for line, row in merchants.read(path)}
    except OSError as error:
        raise ValueError(f"merchants: {name} cannot be read ({error.strerror})") from None
    except (IncompleteError, csv.Error) as error:
        raise ValueError(f"merchants: {name}, {error}") from None


@contextmanager
def _explaining(where: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise UsageError("\n".join(f"{where}: {_explain(e)}" for e in error.errors())) from None
    except ValueError as error:
        raise UsageError(f"{where}: {error}") from None


def _explain(error: ErrorDetails) -> str:
    parts = [str(part) for part in error["loc"] if part != "[key]"]
    key = ".".join(parts)
    if error["type"] == "extra_forbidden":
        tables = (
            Scope,
            Group,
            FeeRule,
            Tier,
            FileSource,
            SqlSource,
            Actions,
            Alerts,
            Console,
            Oidc,
            Realtime,
            Lifecycle,
            Document,
            Payouts,
            *APIS.values(),
        )
        known = {"merchants", *SIDES, *get_args(Column), *(name for t in tables for name in t.model_fields)}
        near = difflib.get_close_matches(parts[-1], sorted(known), n=1)
        return f"unknown key {key}" + (f"; did you mean {near[0]}?" if near and near != parts[-1:] else "")
    if error["type"] == "missing":
        return f"{key} is missing"
    return ": ".join(filter(None, [key, error["msg"].removeprefix("Value error, ")]))
