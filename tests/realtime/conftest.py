import pytest

from tests.desk.conftest import office
from tests.realtime.feed import Feed

__all__ = ["office"]


@pytest.fixture
def feed(office):
    return Feed(office)
