"""Each folder includes only from those above it in the table of docs/architecture.md, and no
sources of the library call each other in a circle."""

import os
import re
import subprocess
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


def symbols(flag):
    """Pairs of a source of the library and a symbol in its object file."""
    objects = os.environ["LIBRARY_OBJECTS"].split(":")
    command = [os.environ["NM"], "--extern-only", "--portability", "-A", flag, *objects]
    listing = subprocess.check_output(command, text=True)
    return re.findall(r"\.dir/(?:\./)?(.*)\.o: (\S+)", listing)


def circles(uses):
    """The groups whose members all reach each other, given what each one uses."""
    reach = {name: set(used) for name, used in uses.items()}
    for middle in uses:
        for reached in reach.values():
            if middle in reached:
                reached |= reach[middle]
    groups = {tuple(sorted(b for b in reach[a] if a in reach[b])) for a in uses}
    return sorted(group for group in groups if group)


def test_a_circle_is_found():
    assert circles({"a": "b", "b": "c", "c": "ad", "d": "", "e": "a"}) == [("a", "b", "c")]


def test_no_sources_call_each_other_in_a_circle():
    homes = {symbol: source for source, symbol in symbols("--defined-only")}
    uses = {source: set() for source in homes.values()}
    for source, symbol in symbols("--undefined-only"):
        if symbol in homes:
            uses[source].add(homes[symbol])
    assert "base/error.c" in uses["file/open.c"]
    assert circles(uses) == [], circles(uses)
