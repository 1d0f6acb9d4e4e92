from datetime import UTC

import pytest

from recon.channels import http
from tests.desk.office import Office


@pytest.fixture
def office(shop, serve, stack, monkeypatch):
    """Its clock is in UTC, as Recon's own is: SQLite keeps a run's times without their zone."""
    monkeypatch.setattr(http, "sleep", lambda _: None)
    office = Office(shop, serve, stack)
    office.now = office.now.astimezone(UTC)
    office.desk.run._note(started_at=office.now, heartbeat_at=office.now)
    return office
