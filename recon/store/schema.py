"""The control database's tables. A change here needs a migration."""

from typing import Any

from sqlalchemy import Boolean, Column, Date, ForeignKey, Index, MetaData, Table, false

from recon.store.columns import Instant, Number, String

REVISION = "0001"

metadata = MetaData()

# One row, which ties the database to its workspace.
store = Table("store", metadata, Column("id", String, primary_key=True))

runs = Table(
    "runs",
    metadata,
    Column("id", String, primary_key=True),
    Column("started_by", String, nullable=False),
    Column("started_at", Instant, nullable=False),
    Column("heartbeat_at", Instant, nullable=False),
    Column("finished_at", Instant),
    Column("error", String),
    Index("runs_by_start", "started_at", "id"),
)

leases = Table(
    "leases",
    metadata,
    Column("name", String, primary_key=True),
    Column("fence", Number, nullable=False),
    Column("run_id", String, ForeignKey("runs.id")),
    # Every reference to a run has an index, or removing one would read the whole table.
    Index("leases_of_run", "run_id"),
)

# Every change to a day raises its scope's generation.
scopes = Table(
    "scopes",
    metadata,
    Column("scope", String, primary_key=True),
    Column("generation", Number, nullable=False),
)

# Only appended to.
snapshots = Table(
    "snapshots",
    metadata,
    Column("id", Number, primary_key=True),
    Column("source", String, nullable=False),
    Column("business_date", Date, nullable=False),
    Column("run_id", String, ForeignKey("runs.id"), nullable=False),
    Column("record", String, nullable=False),
    Index("snapshots_of_run", "run_id"),
    Index("snapshots_of_source", "source", "business_date"),
)

# Only appended to: which run matched which version of a day, from what and by which rules.
matchings = Table(
    "matchings",
    metadata,
    Column("id", Number, primary_key=True),
    Column("scope", String, nullable=False),
    Column("business_date", Date, nullable=False),
    Column("run_id", String, ForeignKey("runs.id"), nullable=False),
    Column("record", String, nullable=False),
    Index("matchings_of_day", "scope", "business_date"),
    Index("matchings_of_run", "run_id"),
)

# As they stand now, so that a calendar of all scopes reads no record.
FIGURES = ("rows", "pending", "confirmed", "cleared", "open_amount")

days = Table(
    "days",
    metadata,
    Column("scope", String, primary_key=True),
    Column("business_date", Date, primary_key=True),
    Column("dirty", Boolean, nullable=False),
    Column("status", String, nullable=False, server_default="waiting"),
    Column("generation", Number, nullable=False),
    Column("run_id", String, ForeignKey("runs.id"), nullable=False),
    Column("record", String, nullable=False),
    Column("is_closed", Boolean, nullable=False, server_default=false()),
    *(Column(name, Number, nullable=False, server_default="0") for name in FIGURES),
    Index("calendar", "business_date", "scope", "status", "is_closed", *FIGURES),
    Index("days_of_run", "run_id"),
    Index("figures_of_scope", "scope", "business_date", "status", "is_closed", *FIGURES),
    Index("days_by_status", "status", "scope", "business_date"),
    Index("dirty_days", "dirty", "scope"),
    Index("changed_days", "scope", "generation"),
)

# A day's cursor is the one that its last page gives.
pages = Table(
    "pages",
    metadata,
    Column("source", String, primary_key=True),
    Column("business_date", Date, primary_key=True),
    Column("reading", Number, primary_key=True),
    Column("number", Number, primary_key=True),
    Column("run_id", String, ForeignKey("runs.id"), nullable=False),
    Column("record", String, nullable=False),
    Index("pages_of_run", "run_id"),
)

filings = Table(
    "filings",
    metadata,
    Column("id", Number, primary_key=True),
    Column("source", String, nullable=False),
    Column("stamp", String, nullable=False),
    Column("record", String, nullable=False),
    Index("filings_of_source", "source", "stamp", unique=True),
)

polls = Table(
    "polls",
    metadata,
    Column("source", String, primary_key=True),
    Column("record", String, nullable=False),
)


def _entities(name: str, *parts: Column[Any] | Index) -> Table:
    """`record` is the entity, and `seq` its latest audit entry. The other columns are for finding it."""
    return Table(
        name,
        metadata,
        Column("id", String, primary_key=True),
        Column("seq", Number, nullable=False, index=True),
        Column("record", String, nullable=False),
        *parts,
    )


tickets = _entities(
    "tickets",
    Column("scope", String, nullable=False),
    Column("business_date", Date, nullable=False),
    Column("difference_id", String, index=True),
    Column("category", String, nullable=False),
    Column("state", String, nullable=False),
    Column("is_open", Boolean, nullable=False),
    Column("is_shortage", Boolean, nullable=False, index=True),
    Column("owner", String),
    Column("order_id", String),
    Column("due_at", Instant),
    Column("escalates_at", Instant, index=True),
    Column("whose", String),
    Column("movement_id", String),
    Column("urgency", Instant, nullable=False),
    Column("weight", Number, nullable=False),
    Column("is_pending", Boolean, nullable=False),
    Column("evidence_version", Number, nullable=False),
    Column("resolution", String),
    # These three have all that lists are filtered by, so that no list reads a record that it does not show.
    Index(
        "tickets_of_day",
        "scope",
        "business_date",
        *("id", "state", "urgency", "weight", "resolution", "whose", "category", "owner"),
    ),
    Index(
        "queue", "state", "urgency", "business_date", "id", "weight", "scope", "whose", "category", "owner"
    ),
    Index(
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
    Index("tickets_of_order", "order_id", postgresql_using="hash"),
    Index("tickets_of_movement", "movement_id", postgresql_using="hash"),
    Index("open_tickets", "is_open", "category"),
)

actions = _entities(
    "actions",
    Column("ticket_id", String, nullable=False, index=True),
    Column("scope", String, nullable=False),
    Column("merchant", String, nullable=False),
    Column("order_id", String),
    Column("movement", String, nullable=False, index=True),
    Column("name", String, nullable=False),
    Column("state", String, nullable=False),
    Column("may_be_automatic", Boolean, nullable=False),
    Column("awaits_proof", Boolean, nullable=False, index=True),
    Column("overdue_at", Instant, index=True),
    Index("actions_by_state", "state", "scope"),
    Index("actions_in_order", "state", "id", "merchant"),
    # An order's id may be longer than PostgreSQL's B-tree takes.
    Index("actions_on_order", "order_id", postgresql_using="hash"),
)

decisions = _entities(
    "decisions",
    Column("scope", String, nullable=False),
    Column("first_date", Date, nullable=False),
    Column("last_date", Date, nullable=False),
    Column("is_active", Boolean, nullable=False),
    Index("decisions_of_days", "scope", "last_date"),
)

closings = _entities(
    "closings",
    Column("state", String, nullable=False, index=True),
    Column("first_date", Date, nullable=False),
    Column("last_date", Date, nullable=False, index=True),
)

uploads = _entities("uploads", Column("state", String, nullable=False, index=True))
users = _entities("users", Column("token_sha256", String, unique=True))
releases = _entities("releases", Column("until", Instant, nullable=False, index=True))
holds = _entities("holds")
switches = _entities("switches")

# Apart from the users, since all that a user has is in the audit log for ever.
passwords = Table(
    "passwords",
    metadata,
    Column("user_id", String, primary_key=True),
    Column("hash", String, nullable=False),
)

sessions = Table(
    "sessions",
    metadata,
    Column("key_sha256", String, primary_key=True),
    Column("user_id", String, nullable=False, index=True),
    Column("expires_at", Instant, nullable=False),
)

beats = Table(
    "beats",
    metadata,
    Column("name", String, primary_key=True),
    Column("at", Instant, nullable=False),
)

restores = Table(
    "restores",
    metadata,
    Column("id", Number, primary_key=True),
    Column("record", String, nullable=False),
)

# Only appended to. Each hash covers its entry and the hash before it.
audit = Table(
    "audit",
    metadata,
    Column("seq", Number, primary_key=True, autoincrement=False),
    Column("at", String, nullable=False),
    Column("actor", String, nullable=False),
    Column("event", String, nullable=False),
    Column("why", String, nullable=False),
    Column("entity", String, nullable=False),
    Column("subject", String, nullable=False),
    Column("changes", String, nullable=False),
    Column("hash", String, nullable=False),
    Index("audit_of_subject", "entity", "subject"),
)

# How far the desk has followed each scope's days, and under which settings.
cursors = Table(
    "cursors",
    metadata,
    Column("scope", String, primary_key=True),
    Column("generation", Number, nullable=False),
    Column("settings", String, nullable=False),
)

# A key is raised once, ever.
causes = Table(
    "causes",
    metadata,
    Column("key", String, primary_key=True),
    Column("is_told", Boolean, nullable=False, index=True),
    Column("record", String, nullable=False),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Number, primary_key=True),
    Column("key", String, nullable=False),
    Column("destination", String, nullable=False),
    Column("payload", String, nullable=False),
    Column("tries", Number, nullable=False),
    # Empty once it has been delivered.
    Column("due_at", Instant, index=True),
    Column("error", String),
)
