"""What the UI shows of a day, whether Dagster or the CLI ran it."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date
from typing import Any

import dagster as dg

from recon.model.day import Day
from recon.model.kinds import SIDES
from recon.model.money import to_major
from recon.pipeline.lookups import top_differences
from recon.store import views
from recon.store.control import Control
from resources.partitions import key_of

RAW_CAPTURE, COMPLETENESS, MATCHING, SUMMARIES = "raw_capture", "completeness", "matching", "summaries"
CHECK = "is_complete"
ASSETS = RAW_CAPTURE, COMPLETENESS, MATCHING, SUMMARIES
TOP_DIFFERENCES = 10
_LISTED_REASONS = 20

Metadata = dict[str, Any]
Event = dg.AssetMaterialization | dg.AssetCheckEvaluation


def of_days(
    control: Control, days: Sequence[Day], selected: Collection[str], neighbours: Sequence[Day] = ()
) -> Iterator[Event]:
    """Only a matched day gets past the check. Of `neighbours`, just the summaries have changed."""
    for day in days:
        if RAW_CAPTURE in selected:
            yield _materialization(RAW_CAPTURE, day, _of_capture(day))
        if COMPLETENESS in selected:
            yield _materialization(COMPLETENESS, day, _of_completeness(day))
        if CHECK in selected:
            yield _check(day.scope, day.business_date, day.is_complete or day.is_partial, day.reason)
        if MATCHING in selected and day.status == "matched":
            yield _materialization(MATCHING, day, _of_matching(day))
    if SUMMARIES in selected:
        changed = {(day.scope, day.business_date): day for day in (*neighbours, *days)}
        yield from _summaries(control, list(changed.values()))


def of_no_days(scope: str, dates: Sequence[date], selected: Collection[str]) -> Iterator[Event]:
    """Partitions are a rectangle. Its dates outside a scope's own would otherwise fail a backfill."""
    note = "outside the scope's start and end, so there is nothing to reconcile"
    for on in dates:
        for asset in filter(selected.__contains__, ASSETS):
            yield dg.AssetMaterialization(asset, note, partition=key_of(scope, on))
        if CHECK in selected:
            yield _check(scope, on, True, note)


def reasons(days: Sequence[Day]) -> str:
    lines = [
        f"{day.scope} {day.business_date} is {day.status}: {day.reason or 'it has not been matched'}"
        for day in days
    ]
    if len(lines) > _LISTED_REASONS:
        lines[_LISTED_REASONS:] = [f"and {len(lines) - _LISTED_REASONS} more"]
    return "\n".join(lines)


def _check(scope: str, on: date, has_passed: bool, reason: str | None) -> dg.AssetCheckEvaluation:
    return dg.AssetCheckEvaluation(
        dg.AssetKey(COMPLETENESS),
        CHECK,
        passed=has_passed,
        description=reason,
        blocking=True,
        partition=key_of(scope, on),
    )


def _of_capture(day: Day) -> Metadata:
    files = [
        {"side": side, "file": raw.name, "bytes": raw.size_bytes, "sha256": raw.sha256}
        for side, snapshot in day.snapshots.items()
        for raw in snapshot.files + snapshot.manifests
    ]
    return {"version": day.version, "files": _table(files)}


def _of_completeness(day: Day) -> Metadata:
    metadata: Metadata = {"verdict": "complete" if day.is_complete else day.status}
    if day.reason:
        metadata["reason"] = dg.MetadataValue.text(day.reason)
    for side, snapshot in day.snapshots.items():
        if snapshot.entries:
            metadata[f"{side}_rows"] = snapshot.entries.rows
            metadata[f"{side}_amount"] = _money(snapshot.entries.moved(day.currency), day)
    return metadata


def _of_matching(day: Day) -> Metadata:
    if not day.result:
        return {}
    bill, local = (day.result.matching.own(side) for side in SIDES)
    figures = day.result.figures
    outcomes = figures.matched + figures.pending + figures.confirmed
    return {
        "version": day.result.matching.version,
        "channel_rows": bill.rows,
        "local_rows": local.rows,
        "channel_amount": _money(bill.moved(day.currency), day),
        "local_amount": _money(local.moved(day.currency), day),
        "matched": figures.matched,
        "match_rate": figures.matched / outcomes if outcomes else 1.0,
    } | {f"{change.side}_changes": change.describe(day.currency) for change in day.latest_changes}


def _summaries(control: Control, days: Sequence[Day]) -> list[dg.AssetMaterialization]:
    matched = [day for day in days if day.status == "matched"]
    if not matched:
        return []
    dates = [day.business_date for day in matched]
    top: dict[tuple[str, object], list[Metadata]] = {}
    with views.connect(control) as db:
        for row in top_differences(
            db, {day.scope for day in matched}, min(dates), max(dates), TOP_DIFFERENCES
        ):
            top.setdefault((row.pop("scope"), row.pop("business_date")), []).append(row)
    return [
        _materialization(
            SUMMARIES,
            day,
            day.result.figures.model_dump()
            | {
                "open_amount": _money(day.result.figures.open_amount, day),
                "top_differences": _table(
                    [
                        row | {"amount": _money(row["amount"], day)}
                        for row in top.get((day.scope, day.business_date), [])
                    ]
                ),
            },
        )
        for day in matched
        if day.result
    ]


def _materialization(asset: str, day: Day, metadata: Metadata) -> dg.AssetMaterialization:
    return dg.AssetMaterialization(asset, partition=key_of(day.scope, day.business_date), metadata=metadata)


def _money(amount_minor: int, day: Day) -> str:
    return f"{to_major(amount_minor, day.currency):,} {day.currency}"


def _table(rows: list[Metadata]) -> dg.MetadataValue[Any]:
    """A table rather than Markdown, in which users' text could be markup."""
    if not rows:
        return dg.MetadataValue.text("none")
    schema = dg.TableSchema([dg.TableColumn(name) for name in rows[0]])
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows], schema=schema)
