import pytest

from recon.channels import http
from tests.desk.office import Office


@pytest.fixture
def office(shop, serve, stack, monkeypatch):
    monkeypatch.setattr(http, "sleep", lambda _: None)
    return Office(shop, serve, stack)
