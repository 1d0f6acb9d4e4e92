"""One module per bill format. Each turns a file into batches of entries, or refuses it.

`contract` says what a format provides. They share the code in `readers` and `families`.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from recon.model.errors import UsageError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

    from recon.formats.contract import Format

# `table` is last because it recognises the most. Modules load on use, which keeps the CLI quick.
BUILT_IN = (
    "wechat_trade",
    "wechat_fundflow",
    "alipay_trade",
    "alipay_account",
    "unionpay",
    "adyen_settlement",
    "camt053",
    "mt940",
    "stripe_report",
    "stripe_balance",
    "paypal_settlement",
    "paypal_search",
    "table",
)
_SERIAL = ("adyen_settlement", "camt053", "mt940")


def names() -> tuple[str, ...]:
    """In the order in which they are tried on an unknown file."""
    return (*BUILT_IN[:-1], *sorted(_plugins().names - set(BUILT_IN)), BUILT_IN[-1])


def check_name(name: str) -> str:
    if name not in BUILT_IN and name not in names():
        raise ValueError(f"{name!r} is not one of {', '.join(names())}")
    return name


def is_serial(name: str) -> bool:
    """Whether it has a sequence rather than days. Reading recon.toml asks, and must stay quick."""
    return name in _SERIAL if name in BUILT_IN else load(name).statements is not None


def load(name: str) -> "Format":
    from recon.formats.contract import Format

    if name in BUILT_IN:
        return Format.of(import_module(f"{__name__}.{name}"))
    try:
        return Format.of(_plugins()[name].load())
    except Exception as error:
        raise UsageError(f"the format {name} cannot be loaded from its package: {error!r}") from error


@cache
def _plugins() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group="recon.formats")
