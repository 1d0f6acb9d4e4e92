"""Everything about an id: its order's rows on every side, what became of each, and its tickets."""

from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import polars as pl

from recon.desk import discretion, queue
from recon.desk.desk import Desk
from recon.model.day import Day
from recon.model.ticket import Ticket
from recon.store import duck, parquet, view_builder
from recon.store.id_index import CASE_IDS, CASES, ENTRY_IDS, Block, IdIndex

Rows = list[dict[str, Any]]
Wanted = Mapping[str, Set[str | None]]

MAX_CHAINED = 100


@dataclass(frozen=True)
class Story:
    rows: Rows = field(default_factory=list)
    differences: Rows = field(default_factory=list)
    tickets: list[Ticket] = field(default_factory=list)
    is_cut: bool = False


def trace(desk: Desk, identifier: str, most_rows: int | None = None) -> Story:
    """As far as the index of ids has got, and within the desk's scopes."""
    search = _Search(desk, most_rows)
    with desk.reading() as reader:
        tickets = queue.page(reader, queue.Filter(states=(), text=identifier), MAX_CHAINED).items
    cases = search.cases(
        {"difference_id": {identifier, *(t.difference_id for t in tickets if t.id == identifier)}}
    )
    asked = {
        identifier,
        *(c[key] for c in cases for key in ("channel_txn_id", "local_id", "order_id", "subject_id")),
    }
    named = search.entries(dict.fromkeys(ENTRY_IDS, asked))
    orders = {row["order_id"] for row in named} - asked
    ids = {row[key] for row in named for key in ("channel_txn_id", "alias_id")} - asked
    found = search.chained(
        named + search.entries({"order_id": orders, "channel_txn_id": ids, "alias_id": ids})
    )
    cases += search.cases(
        dict.fromkeys(CASE_IDS, frozenset([identifier]))
        | {"order_id": {identifier, *(r["order_id"] for r in found)}}
    )
    rows, differences = search.outcomes(found, cases)
    with desk.reading() as reader:
        tickets += reader.among(Ticket, "difference_id", {d["difference_id"] for d in differences})
    differences = [discretion.difference(desk, each) for each in differences]
    return Story(rows, differences, list({ticket.id: ticket for ticket in tickets}.values()), search.is_cut)


class _Search:
    def __init__(self, desk: Desk, most_rows: int | None) -> None:
        self._desk, self._index, self._most_rows = desk, IdIndex(desk.control), most_rows
        self._days: dict[tuple[str, date], Day] = {}
        self.is_cut = False

    def entries(self, wanted: Wanted, kind: str | None = None) -> Rows:
        is_of_kind = pl.col("kind").cast(pl.String) == kind if kind else pl.lit(value=True)
        return self._having(wanted, is_of_kind, (*ENTRY_IDS, "kind", "ref_id"), in_cases=False)

    def cases(self, wanted: Wanted) -> Rows:
        return self._having(wanted, pl.col("state").is_not_null(), CASE_IDS, in_cases=True)

    def chained(self, rows: Rows) -> Rows:
        """With the payouts that paid these rows out, and the documents before and after them."""
        documents = [row for row in rows if row["kind"] == "document"]
        rows = rows + self.entries({"ref_id": {row["ref_id"] for row in rows}}, "payout")
        # Each direction by itself, or one settlement would bring all its payments.
        for theirs, ours in (("id", "ref_id"), ("ref_id", "id")):
            found, seen = documents, set[str]()
            while wanted := {row[ours] for row in found[:MAX_CHAINED]} - seen:
                seen |= wanted
                rows += (found := self.entries({theirs: wanted}, "document")[:MAX_CHAINED])
        return rows

    def outcomes(self, found: Rows, cases: Rows) -> tuple[Rows, Rows]:
        """These rows and differences as the views have them."""
        places = {(row["scope"], row["day"], row["side"], row["row_no"]) for row in found}
        places |= self._deposits(places)
        days = [
            self._day(*key)
            for key in {place[:2] for place in places} | {(c["scope"], c["day"]) for c in cases}
        ]
        if not days:
            return [], []
        run = self._desk.run
        with view_builder.over(run.lake, run.scratch, days) as db:
            numbers = ", ".join(str(place[-1]) for place in places) or "-1"
            rows = [
                row
                for row in duck.records(db.execute(duck.script(__package__, "trace").format(numbers=numbers)))
                if (row.pop("scope"), row["business_date"], row["side"], row.pop("row_no")) in places
            ]
            query = """
                from differences where list_contains(?::text[], difference_id)
                order by business_date, difference_id
            """
            return rows, duck.records(db.execute(query, [[each["difference_id"] for each in rows + cases]]))

    def _deposits(self, places: Set[tuple[Any, ...]]) -> set[tuple[Any, ...]]:
        found = set()
        for scope, on in {place[:2] for place in places if self._desk.scope(place[0]).matcher == "payout"}:
            if (result := self._day(scope, on).result) and result.cases:
                cases = parquet.scan(self._desk.run.lake, *result.cases).filter(
                    pl.col("state").ne_missing("cleared")
                )
                paid = cases.select("side", "row_no", "local_date", "local_row").drop_nulls().collect()
                found |= {
                    (scope, row[2], "local", row[3]) for row in paid.rows() if (scope, on, *row[:2]) in places
                }
        return found

    def _having(
        self, wanted: Wanted, condition: pl.Expr, columns: Collection[str], *, in_cases: bool
    ) -> Rows:
        texts = {column: list(filter(None, values)) for column, values in wanted.items() if any(values)}
        rows: Rows = []
        for block in self._index.find({text for some in texts.values() for text in some}) if texts else ():
            if (block.side == CASES) == in_cases and self._is_current(block):
                is_named = pl.any_horizontal(pl.col(column).is_in(some) for column, some in texts.items())
                hits = (
                    block.scan(self._desk.run.lake)
                    .filter(is_named, condition)
                    .select(*columns, row_no="number")
                )
                place = {"scope": block.scope, "day": block.day, "side": block.side}
                rows += (row | place for row in hits.collect().to_dicts())
                if self._most_rows and len(rows) > self._most_rows:
                    self.is_cut = True
                    return rows[: self._most_rows]
        return rows

    def _is_current(self, block: Block) -> bool:
        if block.scope not in self._desk.scopes or not (result := self._day(block.scope, block.day).result):
            return False
        entries = result.matching.entries.get(block.side)
        return block.path == entries.path if entries else block.path in result.cases

    def _day(self, scope: str, on: date) -> Day:
        if (scope, on) not in self._days:
            self._days[scope, on] = self._desk.control.day(scope, on)
        return self._days[scope, on]
