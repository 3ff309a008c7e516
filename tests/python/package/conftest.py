"""The tests use the wheel that $WHEEL_UNDER_TEST names, or else build one."""

import os
import shutil
import venv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from packaged import SOURCE, pip, run


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Built from a git URL, as on a machine with no CUDA toolkit."""
    pytest.importorskip("pip")
    if given := os.environ.get("WHEEL_UNDER_TEST"):
        return Path(given)
    pytest.importorskip("scikit_build_core", minversion="0.11")
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    folder = tmp_path_factory.mktemp("wheel")
    # A repository of its own has the changes that are not committed yet.
    run("git", "init", "--bare", repository := folder / "tailrace.git")
    git = "git", "-C", SOURCE, "--git-dir", repository, "--work-tree", SOURCE
    run(*git, "add", "--all")
    author = "-c", "user.name=test", "-c", "user.email=test", "-c", "commit.gpgsign=false"
    run(*git, *author, "commit", "--no-verify", "--message", "The working tree")
    quick = {"CMAKE_ARGS": "-DTAILRACE_CUDA=OFF", "SKBUILD_CMAKE_BUILD_TYPE": "Unoptimized"}
    pip("wheel", f"git+{repository.as_uri()}", "--no-build-isolation", "-w", folder, **quick)
    return next(folder.glob("*.whl"))


def make_environment(folder):
    """It has NumPy and nothing else."""
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/python*/site-packages"))
    (packages / "numpy").symlink_to(Path(np.__file__).parent)
    return folder / "bin" / "python", packages


class Installed(NamedTuple):
    python: Path
    packages: Path
    command: tuple
    modules: Path  # the folder that the command takes its libraries from
    variables: dict

    def run(self, *arguments, **variables):
        return run(*self.command, *arguments, **self.variables, **variables)


@pytest.fixture(scope="session")
def environment(wheel, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("environment")
    python, packages = make_environment(prefix)
    pip("--python", python, "install", wheel)
    return Installed(python, packages, (prefix / "bin/tailrace",), prefix / "lib", {})


@pytest.fixture(scope="session")
def target(wheel, tmp_path_factory):
    """Moved after it was installed, so that nothing may hold the old path."""
    folder = tmp_path_factory.mktemp("target")
    python, _ = make_environment(folder / "environment")
    pip("install", "--target", folder / "first", wheel)
    packages = (folder / "first").rename(folder / "moved")
    command = (packages / "bin/tailrace",)
    return Installed(python, packages, command, packages / "tailrace/lib", {})


@pytest.fixture(params=["environment", "environment -m", "target", "target -m"])
def installed(request):
    """Each way to install the wheel, with each way to start the command."""
    place, _, as_module = request.param.partition(" ")
    found = request.getfixturevalue(place)
    if not as_module:
        return found
    return found._replace(
        command=(found.python, "-m", "tailrace"),
        modules=found.packages / "tailrace/lib",
        variables={"PYTHONPATH": found.packages} if place == "target" else {},
    )
