import pytest
from cluster import Cluster, write_trades


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), "--cores", "2") as running:
        yield running


@pytest.fixture(scope="session")
def trades(tmp_path_factory):
    """The statement that declares a small table."""
    return write_trades(tmp_path_factory.mktemp("trades"), 2000)


@pytest.fixture(scope="session")
def many_trades(tmp_path_factory):
    return write_trades(tmp_path_factory.mktemp("many_trades"), 20_000, keys=100)
