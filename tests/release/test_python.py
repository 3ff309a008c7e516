"""The release's Python names and signatures, and a program that was written for it."""

import json
import subprocess
import sys

import pytest
import surface

pytest.importorskip("tailrace")

RELEASE = json.loads(surface.RECORDED.read_text())["python"]


@pytest.mark.parametrize("name", RELEASE)
def test_a_name_takes_every_call_that_it_took(name):
    old, new = RELEASE[name], surface.python_names()[name]
    if old is None:
        return
    positional = [one for one in old if one.startswith("POSITIONAL")]
    assert new[: len(positional)] == positional
    old_rest, new_rest = (
        {one.split(" ", 1)[1] for one in each[len(positional) :]} for each in (old, new)
    )
    assert old_rest <= new_rest
    assert [added for added in new_rest - old_rest if "=" not in added] == []


@pytest.mark.gpu
def test_a_program_for_the_release_runs():
    command = [sys.executable, "-B", surface.HERE / "program.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr, done.stdout) == (0, "", "all is well\n")
