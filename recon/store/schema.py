"""The control database's tables. A change here needs a migration."""

from sqlalchemy import (
    Boolean,
    Column,
    Date,
    DateTime,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    Text,
)

REVISION = "0002"

metadata = MetaData()

runs = Table(
    "runs",
    metadata,
    Column("id", String, primary_key=True),
    Column("started_by", String, nullable=False),
    Column("started_at", DateTime(timezone=True), nullable=False),
    Column("heartbeat_at", DateTime(timezone=True), nullable=False),
    Column("finished_at", DateTime(timezone=True)),
    Column("error", Text),
)

leases = Table(
    "leases",
    metadata,
    Column("name", String, primary_key=True),
    Column("fence", Integer, nullable=False),
    Column("run_id", String, ForeignKey("runs.id")),
)

# Every change to a day raises its scope's generation.
scopes = Table(
    "scopes",
    metadata,
    Column("scope", String, primary_key=True),
    Column("generation", Integer, nullable=False),
)

# Only appended to.
snapshots = Table(
    "snapshots",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("source", String, nullable=False),
    Column("business_date", Date, nullable=False),
    Column("run_id", String, ForeignKey("runs.id"), nullable=False),
    Column("record", Text, nullable=False),
    Index("snapshots_of_source", "source", "business_date"),
)

# Only appended to: which run matched which version of a day, from what and by which rules.
matchings = Table(
    "matchings",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("scope", String, nullable=False),
    Column("business_date", Date, nullable=False),
    Column("run_id", String, ForeignKey("runs.id"), nullable=False),
    Column("record", Text, nullable=False),
    Index("matchings_of_day", "scope", "business_date"),
)

days = Table(
    "days",
    metadata,
    Column("scope", String, primary_key=True),
    Column("business_date", Date, primary_key=True),
    Column("dirty", Boolean, nullable=False),
    Column("generation", Integer, nullable=False),
    Column("run_id", String, ForeignKey("runs.id"), nullable=False),
    Column("record", Text, nullable=False),
    Index("dirty_days", "dirty", "scope"),
    Index("changed_days", "scope", "generation"),
)

# A day's cursor is the one that its last page gives.
pages = Table(
    "pages",
    metadata,
    Column("source", String, primary_key=True),
    Column("business_date", Date, primary_key=True),
    Column("reading", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("run_id", String, ForeignKey("runs.id"), nullable=False),
    Column("record", Text, nullable=False),
)

filings = Table(
    "filings",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("source", String, nullable=False),
    Column("stamp", String, nullable=False),
    Column("record", Text, nullable=False),
    Index("filings_of_source", "source", "stamp", unique=True),
)

polls = Table(
    "polls",
    metadata,
    Column("source", String, primary_key=True),
    Column("record", Text, nullable=False),
)
