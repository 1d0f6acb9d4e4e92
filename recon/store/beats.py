"""When each part that should never fall silent was last heard from."""

from datetime import datetime
from typing import Literal

from sqlalchemy import select

from recon.store.control import Control
from recon.store.database import upsert
from recon.store.schema import beats


def beat(control: Control, name: Literal["daemon", "desk"], now: datetime) -> None:
    with control.writer.begin() as connection:
        upsert(connection, beats, {"name": name}, at=now)


def latest(control: Control) -> dict[str, datetime]:
    with control.engine.connect() as connection:
        return dict(connection.execute(select(beats)).tuples().all())
