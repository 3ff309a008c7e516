import os

import pytest

pytest.register_assert_rewrite("installed")


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """Moved after it was installed, so that nothing may hold the old path."""
    from installed import run

    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", os.environ["BUILD_UNDER_TEST"], "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")
