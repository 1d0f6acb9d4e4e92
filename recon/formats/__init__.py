"""One module per bill format. Each turns a file into batches of entries, or refuses it."""

from importlib import import_module
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from recon.formats.contract import Format

# `table` is last because it recognises the most. Modules load on use, which keeps the CLI quick.
NAMES = ("wechat_trade", "table")


def load(name: str) -> "Format":
    return cast("Format", import_module(f"{__name__}.{name}"))
