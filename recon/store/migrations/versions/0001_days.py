"""Runs, leases, snapshots and days."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("started_by", sa.String, nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("heartbeat_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True)),
        sa.Column("error", sa.Text),
    )
    op.create_table(
        "leases",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("fence", sa.Integer, nullable=False),
        sa.Column("run_id", sa.String, sa.ForeignKey("runs.id")),
    )
    op.create_table(
        "scopes",
        sa.Column("scope", sa.String, primary_key=True),
        sa.Column("generation", sa.Integer, nullable=False),
    )
    for table, owner, index in (
        ("snapshots", "source", "snapshots_of_source"),
        ("matchings", "scope", "matchings_of_day"),
    ):
        op.create_table(
            table,
            sa.Column("id", sa.Integer, primary_key=True),
            sa.Column(owner, sa.String, nullable=False),
            sa.Column("business_date", sa.Date, nullable=False),
            sa.Column("run_id", sa.String, sa.ForeignKey("runs.id"), nullable=False),
            sa.Column("record", sa.Text, nullable=False),
        )
        op.create_index(index, table, [owner, "business_date"])
    op.create_table(
        "days",
        sa.Column("scope", sa.String, primary_key=True),
        sa.Column("business_date", sa.Date, primary_key=True),
        sa.Column("dirty", sa.Boolean, nullable=False),
        sa.Column("generation", sa.Integer, nullable=False),
        sa.Column("run_id", sa.String, sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("record", sa.Text, nullable=False),
    )
    op.create_index("dirty_days", "days", ["dirty", "scope"])
    op.create_index("changed_days", "days", ["scope", "generation"])
