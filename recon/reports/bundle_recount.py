"""Count a scope's result files again, the way clearing did, and compare with the signed figures."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

import polars as pl

from recon.matchers import clearing
from recon.matchers.clearing import findings_round
from recon.matchers.clearing.round import billed_twice, conserved_figures
from recon.matchers.clearing.workbench import cleared_on
from recon.model.closing import SignedDay
from recon.model.day import Figures, Result
from recon.model.flows import BILLED
from recon.store import balances, duck, parquet
from recon.store.entries import Tally
from recon.store.lake import Lake


def recount(lake: Lake, scratch: Path, days: list[SignedDay]) -> Iterator[str]:
    results = {day.business_date: day.closed.result for day in days}
    with duck.borrow(scratch) as db:
        for table in ("cases", "rulings"):
            paths = (lake / path for result in results.values() for path in getattr(result, table))
            db.execute(f"create view written_{table} as from {duck.parquet(table, paths)}")
        figures, explained = _figures(db, days[0].scope, results), cleared_on(db, "written_cases")
    for on, result in results.items():
        is_as_signed = {
            "entries": _has_its_totals(lake, result),
            "differences": (figures[on], explained[on]) == (result.figures, result.cleared_on),
            "statement lines": _has_its_flows(lake, result),
        }
        for what in (what for what, holds in is_as_signed.items() if not holds):
            yield f"{days[0].scope} {on}: its {what} do not add up to the signed figures"


def _figures(db: duck.Connection, scope: str, results: dict[date, Result]) -> dict[date, Figures]:
    is_pairing = any(result.matching.twins for result in results.values())
    duck.bind(db, rewritten=list(results))
    db.execute("create view cases as from written_cases")
    counted = db.execute(duck.script(clearing.__name__, "figures" if is_pairing else "finding_figures"))
    sums = {row["business_date"]: row for row in duck.records(counted)}
    return {
        on: conserved_figures(f"{scope} {on}", result.matching, sums[on])
        if is_pairing
        else findings_round.figures_of(result.matching, sums.get(on, {}))
        for on, result in results.items()
    }


def _has_its_totals(lake: Lake, result: Result) -> bool:
    matching = result.matching
    for entries in {*matching.entries.values(), *matching.captured.values()}:
        tally = Tally()
        for batch in parquet.scan(lake, entries.path).collect_batches():
            tally.add(batch)
        if tally.totals() != entries.totals:
            return False
    twins = parquet.scan(lake, matching.twins).select(pl.len()).collect().item() if matching.twins else 0
    return bool(twins == matching.twin_count)


def _has_its_flows(lake: Lake, result: Result) -> bool:
    matching = result.matching
    if matching.matcher not in BILLED:
        return True
    twice = billed_twice(lake, matching, result.cases) if result.cases else {}
    return (balances.of_bill(lake, matching.own("bill")), twice) == (matching.flows, result.billed_twice)
