import pytest

pytest.register_assert_rewrite("command", "samples")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def library():
    return pytest.importorskip("safetensors", minversion="0.8")
