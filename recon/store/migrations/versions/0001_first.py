"""The first tables."""

import sqlalchemy as sa
from alembic import op

from recon.store.columns import Instant, Number, String

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_days()
    _create_sources()
    _create_entities()
    _create_desk()


def _create_days() -> None:
    op.create_table("store", sa.Column("id", String, primary_key=True))
    op.create_table(
        "runs",
        sa.Column("id", String, primary_key=True),
        sa.Column("started_by", String, nullable=False),
        sa.Column("started_at", Instant, nullable=False),
        sa.Column("heartbeat_at", Instant, nullable=False),
        sa.Column("finished_at", Instant),
        sa.Column("error", String),
        sa.Index("runs_by_start", "started_at", "id"),
    )
    op.create_table(
        "leases",
        sa.Column("name", String, primary_key=True),
        sa.Column("fence", Number, nullable=False),
        sa.Column("run_id", String, sa.ForeignKey("runs.id")),
        sa.Index("leases_of_run", "run_id"),
    )
    op.create_table(
        "scopes",
        sa.Column("scope", String, primary_key=True),
        sa.Column("generation", Number, nullable=False),
    )
    op.create_table(
        "snapshots",
        sa.Column("id", Number, primary_key=True),
        sa.Column("source", String, nullable=False),
        sa.Column("business_date", sa.Date, nullable=False),
        sa.Column("run_id", String, sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("record", String, nullable=False),
        sa.Index("snapshots_of_run", "run_id"),
        sa.Index("snapshots_of_source", "source", "business_date"),
    )
    op.create_table(
        "matchings",
        sa.Column("id", Number, primary_key=True),
        sa.Column("scope", String, nullable=False),
        sa.Column("business_date", sa.Date, nullable=False),
        sa.Column("run_id", String, sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("record", String, nullable=False),
        sa.Index("matchings_of_day", "scope", "business_date"),
        sa.Index("matchings_of_run", "run_id"),
    )
    op.create_table(
        "days",
        sa.Column("scope", String, primary_key=True),
        sa.Column("business_date", sa.Date, primary_key=True),
        sa.Column("dirty", sa.Boolean, nullable=False),
        sa.Column("status", String, nullable=False, server_default="waiting"),
        sa.Column("generation", Number, nullable=False),
        sa.Column("run_id", String, sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("record", String, nullable=False),
        sa.Column("is_closed", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("rows", Number, nullable=False, server_default="0"),
        sa.Column("pending", Number, nullable=False, server_default="0"),
        sa.Column("confirmed", Number, nullable=False, server_default="0"),
        sa.Column("cleared", Number, nullable=False, server_default="0"),
        sa.Column("open_amount", Number, nullable=False, server_default="0"),
        sa.Index(
            "calendar",
            "business_date",
            "scope",
            "status",
            "is_closed",
            "rows",
            "pending",
            "confirmed",
            "cleared",
            "open_amount",
        ),
        sa.Index("changed_days", "scope", "generation"),
        sa.Index("days_of_run", "run_id"),
        sa.Index(
            "figures_of_scope",
            *("scope", "business_date", "status", "is_closed"),
            *("rows", "pending", "confirmed", "cleared", "open_amount"),
        ),
        sa.Index("days_by_status", "status", "scope", "business_date"),
        sa.Index("dirty_days", "dirty", "scope"),
    )


def _create_sources() -> None:
    op.create_table(
        "pages",
        sa.Column("source", String, primary_key=True),
        sa.Column("business_date", sa.Date, primary_key=True),
        sa.Column("reading", Number, primary_key=True),
        sa.Column("number", Number, primary_key=True),
        sa.Column("run_id", String, sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("record", String, nullable=False),
        sa.Index("pages_of_run", "run_id"),
    )
    op.create_table(
        "filings",
        sa.Column("id", Number, primary_key=True),
        sa.Column("source", String, nullable=False),
        sa.Column("stamp", String, nullable=False),
        sa.Column("record", String, nullable=False),
        sa.Index("filings_of_source", "source", "stamp", unique=True),
    )
    op.create_table(
        "polls", sa.Column("source", String, primary_key=True), sa.Column("record", String, nullable=False)
    )


def _create_entities() -> None:
    _entities(
        "tickets",
        sa.Column("scope", String, nullable=False),
        sa.Column("business_date", sa.Date, nullable=False),
        sa.Column("difference_id", String, index=True),
        sa.Column("category", String, nullable=False),
        sa.Column("state", String, nullable=False),
        sa.Column("is_open", sa.Boolean, nullable=False),
        sa.Column("is_shortage", sa.Boolean, nullable=False, index=True),
        sa.Column("owner", String),
        sa.Column("order_id", String),
        sa.Column("due_at", Instant),
        sa.Column("escalates_at", Instant, index=True),
        sa.Column("whose", String),
        sa.Column("movement_id", String),
        sa.Column("urgency", Instant, nullable=False),
        sa.Column("weight", Number, nullable=False),
        sa.Column("is_pending", sa.Boolean, nullable=False),
        sa.Column("evidence_version", Number, nullable=False),
        sa.Column("resolution", String),
        sa.Index("open_tickets", "is_open", "category"),
        sa.Index(
            "queue",
            "state",
            "urgency",
            "business_date",
            "id",
            "weight",
            "scope",
            "whose",
            "category",
            "owner",
        ),
        sa.Index(
            "tickets_by_date",
            "business_date",
            "id",
            "state",
            "resolution",
            "weight",
            "scope",
            "whose",
            "category",
            "owner",
        ),
        sa.Index("tickets_of_order", "order_id", postgresql_using="hash"),
        sa.Index("tickets_of_movement", "movement_id", postgresql_using="hash"),
        sa.Index(
            "tickets_of_day",
            "scope",
            "business_date",
            *("id", "state", "urgency", "weight", "resolution", "whose", "category", "owner"),
        ),
    )
    _entities(
        "actions",
        sa.Column("ticket_id", String, nullable=False, index=True),
        sa.Column("scope", String, nullable=False),
        sa.Column("merchant", String, nullable=False),
        sa.Column("order_id", String),
        sa.Column("movement", String, nullable=False, index=True),
        sa.Column("name", String, nullable=False),
        sa.Column("state", String, nullable=False),
        sa.Column("may_be_automatic", sa.Boolean, nullable=False),
        sa.Column("awaits_proof", sa.Boolean, nullable=False, index=True),
        sa.Column("overdue_at", Instant, index=True),
        sa.Index("actions_by_state", "state", "scope"),
        sa.Index("actions_in_order", "state", "id", "merchant"),
        sa.Index("actions_on_order", "order_id", postgresql_using="hash"),
    )
    _entities(
        "decisions",
        sa.Column("scope", String, nullable=False),
        sa.Column("first_date", sa.Date, nullable=False),
        sa.Column("last_date", sa.Date, nullable=False),
        sa.Column("is_active", sa.Boolean, nullable=False),
        sa.Index("decisions_of_days", "scope", "last_date"),
    )
    _entities(
        "closings",
        sa.Column("state", String, nullable=False, index=True),
        sa.Column("first_date", sa.Date, nullable=False),
        sa.Column("last_date", sa.Date, nullable=False, index=True),
    )
    _entities("uploads", sa.Column("state", String, nullable=False, index=True))
    _entities("users", sa.Column("token_sha256", String, unique=True))
    _entities("releases", sa.Column("until", Instant, nullable=False, index=True))
    _entities("holds")
    _entities("switches")


def _create_desk() -> None:
    op.create_table(
        "passwords", sa.Column("user_id", String, primary_key=True), sa.Column("hash", String, nullable=False)
    )
    op.create_table(
        "sessions",
        sa.Column("key_sha256", String, primary_key=True),
        sa.Column("user_id", String, nullable=False, index=True),
        sa.Column("expires_at", Instant, nullable=False),
    )
    op.create_table(
        "beats", sa.Column("name", String, primary_key=True), sa.Column("at", Instant, nullable=False)
    )
    op.create_table(
        "restores", sa.Column("id", Number, primary_key=True), sa.Column("record", String, nullable=False)
    )
    op.create_table(
        "audit",
        sa.Column("seq", Number, primary_key=True, autoincrement=False),
        sa.Column("at", String, nullable=False),
        sa.Column("actor", String, nullable=False),
        sa.Column("event", String, nullable=False),
        sa.Column("why", String, nullable=False),
        sa.Column("entity", String, nullable=False),
        sa.Column("subject", String, nullable=False),
        sa.Column("changes", String, nullable=False),
        sa.Column("hash", String, nullable=False),
        sa.Index("audit_of_subject", "entity", "subject"),
    )
    op.create_table(
        "cursors",
        sa.Column("scope", String, primary_key=True),
        sa.Column("generation", Number, nullable=False),
        sa.Column("settings", String, nullable=False),
    )
    op.create_table(
        "causes",
        sa.Column("key", String, primary_key=True),
        sa.Column("is_told", sa.Boolean, nullable=False, index=True),
        sa.Column("record", String, nullable=False),
    )
    op.create_table(
        "outbox",
        sa.Column("id", Number, primary_key=True),
        sa.Column("key", String, nullable=False),
        sa.Column("destination", String, nullable=False),
        sa.Column("payload", String, nullable=False),
        sa.Column("tries", Number, nullable=False),
        sa.Column("due_at", Instant, index=True),
        sa.Column("error", String),
    )


def _entities(name: str, *parts: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        sa.Column("id", String, primary_key=True),
        sa.Column("seq", Number, nullable=False, index=True),
        sa.Column("record", String, nullable=False),
        *parts,
    )
