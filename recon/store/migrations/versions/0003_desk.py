"""The desk: tickets, actions, decisions, users, the audit log and the outbox."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "actions",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("record", sa.Text(), nullable=False),
        sa.Column("ticket_id", sa.String(), nullable=False),
        sa.Column("scope", sa.String(), nullable=False),
        sa.Column("merchant", sa.String(), nullable=False),
        sa.Column("order_id", sa.String()),
        sa.Column("movement", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("may_be_automatic", sa.Boolean(), nullable=False),
        sa.Column("awaits_proof", sa.Boolean(), nullable=False),
        sa.Column("overdue_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("actions_by_state", "actions", ["state", "scope"])
    op.create_index("actions_on_order", "actions", ["order_id", "merchant"])
    op.create_index("ix_actions_awaits_proof", "actions", ["awaits_proof"])
    op.create_index("ix_actions_movement", "actions", ["movement"])
    op.create_index("ix_actions_overdue_at", "actions", ["overdue_at"])
    op.create_index("ix_actions_seq", "actions", ["seq"])
    op.create_index("ix_actions_ticket_id", "actions", ["ticket_id"])
    op.create_table(
        "audit",
        sa.Column("seq", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("at", sa.String(), nullable=False),
        sa.Column("actor", sa.String(), nullable=False),
        sa.Column("event", sa.String(), nullable=False),
        sa.Column("why", sa.Text(), nullable=False),
        sa.Column("entity", sa.String(), nullable=False),
        sa.Column("subject", sa.String(), nullable=False),
        sa.Column("changes", sa.Text(), nullable=False),
        sa.Column("hash", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index("audit_of_subject", "audit", ["entity", "subject"])
    op.create_table(
        "causes",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("is_told", sa.Boolean(), nullable=False),
        sa.Column("record", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("ix_causes_is_told", "causes", ["is_told"])
    op.create_table(
        "cursors",
        sa.Column("scope", sa.String(), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("settings", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("scope"),
    )
    op.create_table(
        "decisions",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("record", sa.Text(), nullable=False),
        sa.Column("scope", sa.String(), nullable=False),
        sa.Column("first_date", sa.Date(), nullable=False),
        sa.Column("last_date", sa.Date(), nullable=False),
        sa.Column("is_active", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("decisions_of_days", "decisions", ["scope", "last_date"])
    op.create_index("ix_decisions_seq", "decisions", ["seq"])
    op.create_table(
        "holds",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("record", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_holds_seq", "holds", ["seq"])
    op.create_table(
        "outbox",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("destination", sa.String(), nullable=False),
        sa.Column("payload", sa.Text(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True)),
        sa.Column("error", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_outbox_due_at", "outbox", ["due_at"])
    op.create_table(
        "releases",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("record", sa.Text(), nullable=False),
        sa.Column("until", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_releases_seq", "releases", ["seq"])
    op.create_index("ix_releases_until", "releases", ["until"])
    op.create_table(
        "switches",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("record", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_switches_seq", "switches", ["seq"])
    op.create_table(
        "tickets",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("record", sa.Text(), nullable=False),
        sa.Column("scope", sa.String(), nullable=False),
        sa.Column("business_date", sa.Date(), nullable=False),
        sa.Column("difference_id", sa.String()),
        sa.Column("category", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("is_open", sa.Boolean(), nullable=False),
        sa.Column("is_shortage", sa.Boolean(), nullable=False),
        sa.Column("owner", sa.String()),
        sa.Column("order_id", sa.String()),
        sa.Column("due_at", sa.DateTime(timezone=True)),
        sa.Column("escalates_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_tickets_difference_id", "tickets", ["difference_id"])
    op.create_index("ix_tickets_escalates_at", "tickets", ["escalates_at"])
    op.create_index("ix_tickets_is_shortage", "tickets", ["is_shortage"])
    op.create_index("ix_tickets_seq", "tickets", ["seq"])
    op.create_index("open_tickets", "tickets", ["is_open", "category"])
    op.create_index("tickets_by_state", "tickets", ["state", "scope"])
    op.create_index("tickets_of_day", "tickets", ["scope", "business_date"])
    op.create_table(
        "users",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("record", sa.Text(), nullable=False),
        sa.Column("token_sha256", sa.String()),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("token_sha256"),
    )
    op.create_index("ix_users_seq", "users", ["seq"])
    op.add_column("days", sa.Column("status", sa.String(), server_default="waiting", nullable=False))
    op.create_index("days_by_status", "days", ["status", "scope", "business_date"])
    _copy_statuses()


def _copy_statuses() -> None:
    days = sa.table("days", *map(sa.column, ("scope", "business_date", "status", "record")))
    for scope, business_date, record in (
        op.get_bind().execute(sa.select(days.c.scope, days.c.business_date, days.c.record)).all()
    ):
        day = sa.update(days).filter_by(scope=scope, business_date=business_date)
        op.execute(day.values(status=json.loads(record)["status"]))
