import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder of its own, outside the checkout."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
