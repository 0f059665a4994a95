import pytest
from distributed import Client


@pytest.fixture(scope="module")
def client():
    options = {"processes": False, "n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1"}
    with Client(dashboard_address=None, protocol="tcp", **options) as client:
        yield client
