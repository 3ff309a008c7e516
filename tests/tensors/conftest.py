import pytest

pytest.register_assert_rewrite("command", "samples")


@pytest.fixture
def library():
    return pytest.importorskip("safetensors", minversion="0.8")
