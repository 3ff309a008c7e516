"""Each folder includes only from those above it in the table of docs/architecture.md."""

import re
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
ROW = re.compile(r"^\| (`[\w/]+/`(?:, `[\w/]+/`)*) \|", re.MULTILINE)
INCLUDE = re.compile(r'^#include "(\w+/[\w/.]+)"', re.MULTILINE)

ROWS = ROW.findall((SOURCE / "docs/architecture.md").read_text())
RANKS = {folder: rank for rank, row in enumerate(ROWS) for folder in re.findall("`(.*?)`", row)}


def layer_of(path):
    name = path.relative_to(SOURCE).as_posix()
    return max((folder for folder in RANKS if name.startswith(folder)), key=len)


def test_no_include_turns_back():
    includes = [
        (file, header)
        for top in {folder.split("/")[0] for folder in RANKS} - {"tests"}
        for file in (SOURCE / top).rglob("*")
        if file.suffix in (".c", ".h", ".cu", ".cuh")
        for name in INCLUDE.findall(file.read_text())
        for header in (SOURCE / "src" / name, SOURCE / name)
        if header.exists()
    ]
    assert len(includes) > 500
    assert [
        f"{file.relative_to(SOURCE)} includes {header.relative_to(SOURCE)}"
        for file, header in includes
        if layer_of(header) != layer_of(file) and RANKS[layer_of(header)] >= RANKS[layer_of(file)]
    ] == []
