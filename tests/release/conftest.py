import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "tool" / "commands"))
pytest.register_assert_rewrite("command", "surface")
