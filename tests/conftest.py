import json
import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder of its own, outside the checkout."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


def record(report):
    """Adds a line to the file that scripts/skips.py reads."""
    if path := os.environ.get("PYTEST_OUTCOMES"):
        reason = ""
        if report.skipped:
            reason = "expected to fail" if hasattr(report, "wasxfail") else report.longrepr[2]
        reason = reason.removeprefix("Skipped: ")
        line = json.dumps({"test": report.nodeid, "passed": report.passed, "reason": reason})
        with Path(path).open("a") as file:
            file.write(line + "\n")


def pytest_collectreport(report):
    if report.skipped or (report.passed and report.nodeid.endswith(".py")):
        record(report)


def pytest_runtest_logreport(report):
    if report.skipped or (report.passed and report.when == "call"):
        record(report)
