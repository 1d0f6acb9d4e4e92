"""What the console, the close and the monitor need."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_FIGURES = ("rows", "pending", "confirmed", "cleared", "open_amount")


def upgrade() -> None:
    op.add_column("days", sa.Column("is_closed", sa.Boolean, nullable=False, server_default=sa.false()))
    for name in _FIGURES:
        op.add_column("days", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.create_index("calendar", "days", ["business_date", "scope", "status", "is_closed", *_FIGURES])
    op.create_index("runs_by_start", "runs", ["started_at", "id"])
    op.create_index("matchings_of_run", "matchings", ["run_id"])
    for name, type_ in (
        ("whose", sa.String),
        ("amount", sa.BigInteger),
        ("closed_at", sa.DateTime(timezone=True)),
        ("resolution", sa.String),
    ):
        op.add_column("tickets", sa.Column(name, type_))
    _entities(
        "closings",
        sa.Column("state", sa.String, nullable=False, index=True),
        sa.Column("first_date", sa.Date, nullable=False),
        sa.Column("last_date", sa.Date, nullable=False, index=True),
    )
    _entities("uploads")
    op.create_table(
        "passwords",
        sa.Column("user_id", sa.String, primary_key=True),
        sa.Column("hash", sa.String, nullable=False),
    )
    op.create_table(
        "sessions",
        sa.Column("key_sha256", sa.String, primary_key=True),
        sa.Column("user_id", sa.String, nullable=False, index=True),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "beats",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
    )


def _entities(name: str, *columns: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("seq", sa.Integer, nullable=False, index=True),
        sa.Column("record", sa.Text, nullable=False),
        *columns,
    )
