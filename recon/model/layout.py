"""What each matcher's sources are called, and what their rows are."""

from dataclasses import dataclass
from typing import Literal

from recon.model.dialect import Column

Matcher = Literal["channel", "internal", "lifecycle", "general_ledger", "continuity", "payout"]
Shape = Literal[
    "movements", "events", "vouchers", "deposits", "documents", "subjects", "balances", "postings"
]

# These pair rows. The others make findings about subjects: chains, accounts, payouts.
PAIRING: tuple[Matcher, ...] = ("channel", "internal")

# A matcher's first source stands on the side `bill`, and its second on the side `local`.
SOURCES: dict[Matcher, dict[str, Shape]] = {
    "channel": {"bill": "movements", "local": "movements"},
    "internal": {"events": "events", "vouchers": "vouchers"},
    "general_ledger": {"general": "subjects", "balances": "balances"},
    "continuity": {"postings": "postings", "balances": "balances"},
    "payout": {"bill": "movements", "bank": "deposits"},
}


@dataclass(frozen=True)
class Layout:
    """Of a table's rows."""

    shape: Shape = "movements"
    needs: tuple[Column, ...] = ()
    """Columns that this matcher needs beyond those of the shape."""
    states: tuple[str, ...] = ()
    default_state: str | None = None
    currencies: tuple[str, ...] = ()
    """The only ones that a row may have, where another would be added to them."""
