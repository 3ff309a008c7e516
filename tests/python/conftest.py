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
        max_examples=int(os.environ.get("EXAMPLES", "60")),
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    hypothesis.settings.load_profile("seeded")


def pytest_sessionfinish(session, exitstatus):
    """Tells CTest of a run in which everything was skipped."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    calm = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    if calm and reporter and "skipped" in reporter.stats and "passed" not in reporter.stats:
        session.exitstatus = 77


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
