import pytest
from trial_logs import LogMaker, make_mixed_log

from controller.dashboard.server import create_app


@pytest.fixture(scope="session")
def mixed_log(tmp_path_factory):
    return make_mixed_log(tmp_path_factory.mktemp("dashboard") / "trials.db")


@pytest.fixture
def mixed(mixed_log):
    """A client of the dashboard over the mixed log."""
    return create_app(mixed_log, "127.0.0.1").test_client()


@pytest.fixture
def maker(tmp_path):
    log = LogMaker(tmp_path / "trials.db")
    yield log
    log.close()


@pytest.fixture
def client(tmp_path):
    """A client of the dashboard over the log that `maker` writes."""
    return create_app(tmp_path / "trials.db", "127.0.0.1").test_client()
