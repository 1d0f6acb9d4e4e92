import pytest

from tests.close.books import Books


@pytest.fixture
def books(shop, stack, lazy_views):
    return Books(shop.configure(rules="grace_days = 0"), stack)
