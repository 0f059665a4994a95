import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from sim import default_rig

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

TESTS = Path(__file__).parent


def pytest_collection_modifyitems(config, items):
    """Benchmarks take minutes and need a quiet machine, so they run only when asked for."""
    if not config.getoption("benchmark_only"):
        benchmarks = [item for item in items if "benchmark" in item.fixturenames]
        config.hook.pytest_deselected(items=benchmarks)
        items[:] = [item for item in items if item not in benchmarks]


@pytest.fixture(scope="session")
def rig():
    return default_rig()


@pytest.fixture(scope="session")
def fixtures():
    return TESTS / "fixtures"


@pytest.fixture(scope="session")
def real_recordings():
    folder = TESTS.parents[1] / "shared" / "recordings"
    if not folder.is_dir():
        pytest.skip("the real recordings are not in ../shared/recordings")
    return folder


@pytest.fixture
def command(tmp_path):
    """Run `python -m MODULE ARGS...` in a scratch folder, as a user would."""

    def run(module, *args, timeout=300, **options):
        result = subprocess.run(
            [sys.executable, "-m", module, *map(str, args)],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=timeout,
            **options,
        )
        assert "Traceback" not in result.stderr, result.stderr
        return result

    return run
