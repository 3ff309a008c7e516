import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
sys.path += [str(ROOT / "tests" / "tool" / "commands"), str(ROOT / "bench" / "doctor")]
pytest.register_assert_rewrite("command", "samples")


@pytest.fixture(autouse=True)
def recordings_in_folder(folder, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(folder))
