"""The manual's pages, and their fenced blocks."""

import re
import textwrap
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
PAGES = sorted([*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md"), SOURCE / "tests/sim/README.md"])
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.relative_to(SOURCE).as_posix()


def blocks(is_wanted):
    """The language and the code of each block whose language is wanted, as a test's parameters."""
    found = []
    for page in PAGES:
        text = page.read_text()
        for fence in FENCE.finditer(text):
            if is_wanted(fence[1]):
                line = text.count("\n", 0, fence.start()) + 1
                code = textwrap.dedent(fence[2])
                found.append(pytest.param(fence[1], code, id=f"{name_of(page)}:{line}"))
    return found
