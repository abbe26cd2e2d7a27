import pytest
from sources.feeds import feed_of


@pytest.fixture
def feed(source, project, warehouse_keys, request):
    with feed_of(source, project, warehouse_keys, request) as feed:
        yield feed
