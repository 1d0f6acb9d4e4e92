"""Questions about results that the CLI and Dagster both ask."""

from collections.abc import Collection
from datetime import date
from typing import Any

from recon.store import duck

Rows = list[dict[str, Any]]


def top_differences(
    db: duck.Connection, scopes: Collection[str], first: date, last: date, per_day: int
) -> Rows:
    """The open differences of each day with the most money in question, confirmed ones first."""
    asked = {"scopes": list(scopes), "first": first, "last": last, "per_day": per_day}
    return duck.records(db.execute(duck.script(__package__, "top_differences"), asked))
