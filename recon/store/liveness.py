"""Whether a run has been lost, by the same signs that free its leases."""

from datetime import datetime

from sqlalchemy import select

from recon.store.control import Control
from recon.store.run import silent_before
from recon.store.schema import runs


def is_lost(control: Control, started_by: str, now: datetime) -> bool:
    """Whether a run of this origin has died unfinished, or has missed too many heartbeats."""
    query = select(runs.c.id, runs.c.heartbeat_at).filter_by(started_by=started_by, finished_at=None)
    with control.engine.connect() as connection:
        is_gone = any(
            heard_at < silent_before(now)
            or not control.backend.is_alive(connection, control.var / "scratch" / run_id)
            for run_id, heard_at in connection.execute(query).all()
        )
    # Asked again, since a run that has just finished has let go of its lock too.
    with control.engine.connect() as connection:
        return is_gone and bool(connection.scalar(query))
