"""Page checkpoints, the files of sequences, and the sensor's polls."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "pages",
        sa.Column("source", sa.String, primary_key=True),
        sa.Column("business_date", sa.Date, primary_key=True),
        sa.Column("reading", sa.Integer, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("run_id", sa.String, sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("record", sa.Text, nullable=False),
    )
    op.create_table(
        "filings",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("source", sa.String, nullable=False),
        sa.Column("stamp", sa.String, nullable=False),
        sa.Column("record", sa.Text, nullable=False),
    )
    op.create_index("filings_of_source", "filings", ["source", "stamp"], unique=True)
    op.create_table(
        "polls",
        sa.Column("source", sa.String, primary_key=True),
        sa.Column("record", sa.Text, nullable=False),
    )
