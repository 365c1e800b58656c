import pytest

from tests.support.replay import Loopback


@pytest.fixture
def server():
    with Loopback() as running:
        yield running
