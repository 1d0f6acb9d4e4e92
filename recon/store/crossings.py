"""How far each scope's results have been compared with the other scopes'."""

from sqlalchemy import Connection, select

from recon.model.day import Record
from recon.store.control import Control
from recon.store.database import upsert_all
from recon.store.schema import cursors

# The desk's cursors are named for their scopes alone, and no scope has a space in its name.
_PREFIX = "across "


class Crossing(Record):
    generation: int = 0
    settings: str = ""
    has_order_amounts: bool = False
    """Whether any of its days so far has."""


def read(control: Control) -> dict[str, Crossing]:
    query = select(cursors).where(cursors.c.scope.startswith(_PREFIX))
    with control.engine.connect() as connection:
        return {
            row.scope.removeprefix(_PREFIX): Crossing.model_validate_json(row.settings)
            for row in connection.execute(query)
        }


def save(connection: Connection, reached: dict[str, Crossing]) -> None:
    rows = [
        {"scope": _PREFIX + scope, "generation": crossing.generation, "settings": crossing.model_dump_json()}
        for scope, crossing in reached.items()
    ]
    upsert_all(connection, cursors, rows)
