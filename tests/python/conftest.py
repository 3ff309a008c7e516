import gc
import importlib.util
import os

import pytest

pytest.register_assert_rewrite("support")

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

if importlib.util.find_spec("hypothesis"):
    import hypothesis

    hypothesis.settings.register_profile(
        "seeded",
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=int(os.environ.get("EXAMPLES", "80")),
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def no_leak():
    """Fails a test that leaves memory of the pools in use, a thread, or an open file."""
    from support import resources

    gc.collect()
    before = resources()
    yield
    gc.collect()
    assert resources() == before


@pytest.fixture
def driver():
    import support

    if not support.ON_DRIVER:
        pytest.skip("needs a driver, real or simulated")
    return support.Driver()
