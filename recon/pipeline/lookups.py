"""Questions about results that the CLI and Dagster both ask."""

from collections.abc import Collection, Mapping, Set
from datetime import date
from typing import Any

from recon.store import duck

Rows = list[dict[str, Any]]

MAX_CHAINED = 100


def trace(db: duck.Connection, identifier: str) -> dict[str, Rows]:
    """Every row and difference of the order that an id belongs to."""
    query = """
        select unnest([channel_txn_id, local_id, order_id, subject_id]) from differences
        where difference_id = ?
    """
    asked = {identifier, *(value for (value,) in db.execute(query, [identifier]).fetchall())}
    named = _having(db, dict.fromkeys(("id", "order_id", "refund_id", "channel_txn_id", "alias_id"), asked))
    orders = {row["order_id"] for row in named} - asked
    ids = {row[key] for row in named for key in ("channel_txn_id", "alias_id")} - asked
    related = _having(db, {"order_id": orders, "channel_txn_id": ids, "alias_id": ids})
    places = {(row["scope"], row["day"], row["side"], row["row_no"]) for row in _chained(db, named + related)}
    places |= _deposits(db, places)
    rows = []
    if places:
        numbers = ", ".join(str(place[-1]) for place in places)
        found = duck.records(db.execute(duck.script(__package__, "trace").format(numbers=numbers)))
        rows = [
            row
            for row in found
            if (row.pop("scope"), row["business_date"], row["side"], row.pop("row_no")) in places
        ]
    differences = db.execute(
        """
        from differences
        where $id in (difference_id, order_id, refund_id, channel_txn_id, local_id, subject_id)
            or list_contains($orders::text[], order_id) or list_contains($open::text[], difference_id)
        order by business_date, difference_id
        """,
        {
            "id": identifier,
            "orders": [row["order_id"] for row in rows],
            "open": [row["difference_id"] for row in rows],
        },
    )
    return {"rows": rows, "differences": duck.records(differences)}


def _chained(db: duck.Connection, rows: Rows) -> Rows:
    """With the payouts that paid these rows out, and the documents before and after them."""
    documents = [row for row in rows if row["kind"] == "document"]
    rows = rows + _having(db, {"ref_id": {row["ref_id"] for row in rows}}, "kind = 'payout'")
    # Each direction by itself, or one settlement would bring all its payments.
    for theirs, ours in (("id", "ref_id"), ("ref_id", "id")):
        found, seen = documents, set[str]()
        while wanted := {row[ours] for row in found[:MAX_CHAINED]} - seen:
            seen |= wanted
            rows += (found := _having(db, {theirs: wanted}, "kind = 'document'")[:MAX_CHAINED])
    return rows


def _deposits(db: duck.Connection, places: Set[tuple[Any, ...]]) -> set[tuple[Any, ...]]:
    query = """
        select scope, day, side, row_no, local_date, local_row from store.current_cases
        where anchor is not null and local_row is not null
    """
    return {(row[0], row[4], "local", row[5]) for row in db.execute(query).fetchall() if row[:4] in places}


def _having(db: duck.Connection, wanted: Mapping[str, Set[str | None]], condition: str = "true") -> Rows:
    """A scan for each column, because DuckDB then reads the other columns only where it finds something."""
    rows: Rows = []
    for column, values in wanted.items():
        if texts := [value for value in values if value]:
            query = f"""
                select scope, business_date as day, side, row_no,
                    kind, id, order_id, channel_txn_id, alias_id, ref_id
                from store.numbered_entries where {condition} and {column} in ({", ".join("?" * len(texts))})
            """
            rows += duck.records(db.execute(query, texts))
    return rows


def top_differences(
    db: duck.Connection, scopes: Collection[str], first: date, last: date, per_day: int
) -> Rows:
    """The open differences of each day with the most money in question, confirmed ones first."""
    asked = {"scopes": list(scopes), "first": first, "last": last, "per_day": per_day}
    return duck.records(db.execute(duck.script(__package__, "top_differences"), asked))
