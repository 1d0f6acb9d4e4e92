"""What goes wrong in a run of many days, be it of the assets or a batch."""

from collections.abc import Mapping, Sequence

import dagster as dg

from recon.model.day import Day


def refused(days: Sequence[Day]) -> list[Day]:
    return [day for day in days if day.status != "matched" and not day.is_partial]


def raise_first(log: dg.DagsterLogManager, failures: Mapping[str, Exception]) -> None:
    """A run fails with one error, so each scope's is logged first."""
    for key, failure in failures.items():
        log.error(f"{key}: {failure}")
    if failures:
        raise next(iter(failures.values()))
