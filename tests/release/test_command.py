"""The release's flags, variables and JSON keys."""

import json
from pathlib import Path

import numpy as np
import pytest
import surface
from command import refuse, report, succeed

RELEASE = json.loads(surface.RECORDED.read_text())
VALUES = {
    "BACKEND": "auto cuda host",
    "DEVICE": "0",
    "THREADS": "auto 1 64",
    "PINNED_MAX": "auto 512M 2GiB",
    "DEVICE_MAX": "auto 1.5g",
    "HUGE_PAGES": "on off",
    "DIRECT_IO": "auto on off",
    "LOG": "off",
    "SYSROOT": "/",
    "TRACE_DIR": ".",
}
STRATEGIES = "auto standard depth-first breadth-first per-engine zero-copy managed"


@pytest.mark.parametrize("command", RELEASE["flags"])
def test_each_flag_is_still_offered(command):
    assert set(RELEASE["flags"][command].split()) <= set(surface.flags(command))


@pytest.mark.parametrize("name", RELEASE["keys"])
def test_a_command_line_still_runs_and_reports_each_key(name):
    def each(objects):
        return {f"{path}.{key}" for path, keys in objects.items() for key in keys.split()}

    assert each(RELEASE["keys"][name]) <= each(surface.json_keys(name))


@pytest.mark.parametrize("strategy", STRATEGIES.split())
def test_each_strategy_is_still_taken(strategy):
    matrix = np.load(path := surface.HERE / "stored/matrix.npy")
    succeed("transpose", "--strategy", strategy, path, "out.npy")
    assert np.array_equal(np.load("out.npy"), matrix.T)


@pytest.mark.parametrize("name", ["copy", "gray", "blur", "sobel"])
def test_each_filter_is_still_taken(name):
    Path("in.raw").write_bytes(bytes([90] * 64))
    succeed("frames", "--filter", name, "--size=8x8", "--pixel-format=gray", "in.raw", "out.raw")
    assert Path("out.raw").read_bytes() == bytes([0 if name == "sobel" else 90] * 64)


@pytest.mark.parametrize("name", VALUES)
def test_a_variable_is_still_read(name):
    """The command would warn of one that it does not know."""
    variable = f"TAILRACE_{name}"
    for value in VALUES[name].split():
        report("info", env={variable: value})
    if name not in ("SYSROOT", "TRACE_DIR"):
        assert variable in refuse("info", env={variable: "nonsense"})


def test_variables_keep_their_meaning():
    variables = {"TAILRACE_THREADS": "3", "TAILRACE_PINNED_MAX": "96M", "TAILRACE_DEVICE_MAX": "1G"}
    info = report("info", env=variables)
    assert (info["host"]["threads"], info["host"]["pinned_max_bytes"]) == (3, 96 << 20)
    assert info["gpus"][0]["budget_bytes"] == 1 << 30
    for level in "info", "debug":
        assert succeed("info", env={"TAILRACE_LOG": level}).stderr
