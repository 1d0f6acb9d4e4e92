import pytest
from argon2 import PasswordHasher, profiles

from recon.desk import logins
from tests.desk.office import Office
from tests.web.site import Site


@pytest.fixture
def site(shop, serve, stack, monkeypatch):
    monkeypatch.setattr(logins, "_hasher", PasswordHasher.from_parameters(profiles.CHEAPEST))
    return Site(Office(shop, serve, stack), stack)
