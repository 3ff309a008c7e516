"""Fails if a test was skipped for a reason that tests/allowed-skips.txt does not list.

Usage: skips.py BUILD_FOLDER...

Reads the last CTest run of each build. A test that passed in any place or build needs no reason.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ALLOWED = Path(__file__).resolve().parents[1] / "tests" / "allowed-skips.txt"

CTEST_OUTPUT = re.compile(r"^\d+/\d+ Test: (\S+)\n(.*?)<end of output>", re.MULTILINE | re.DOTALL)
CMOCKA_CASE = re.compile(r"\[ RUN +\] (\S+)\n(.*?)\[ +(OK|SKIPPED|FAILED) +\] \1\n", re.DOTALL)
PYTEST_SUMMARY = re.compile(r"\d+ skipped.* in [\d.]+s")
REASON = re.compile(r"^skipped: (.*)", re.MULTILINE)


class Outcome(NamedTuple):
    test: str
    passed: bool
    reason: str = ""


def reason_in(output: str) -> str:
    found = REASON.search(output)
    return found[1] if found else "no reason given"


def ctest_outcomes(logs: Path) -> Iterator[Outcome]:
    """Of CTest's own tests, and of the cmocka cases in them. A name leaves out the place."""
    not_run = logs / "LastTestsDisabled.log"
    skipped = re.findall(r"\d+:(.*)", not_run.read_text()) if not_run.exists() else []
    log = (logs / "LastTest.log").read_text(errors="replace")
    for name, output in CTEST_OUTPUT.findall(log):
        test = name.rpartition(".")[0]
        if name not in skipped:
            yield Outcome(test, True)
        elif not PYTEST_SUMMARY.search(output):
            yield Outcome(test, False, reason_in(output))
        for case, printed, result in CMOCKA_CASE.findall(output):
            if result != "FAILED":
                yield Outcome(f"{test}/{case}", result == "OK", reason_in(printed))


def pytest_outcomes(logs: Path) -> Iterator[Outcome]:
    """As tests/conftest.py writes them."""
    for line in (logs / "pytest.jsonl").read_text().splitlines():
        yield Outcome(**json.loads(line))


def main(builds: list[str]) -> int:
    folders = [Path(build, "Testing", "Temporary") for build in builds]
    outcomes = {o for logs in folders for o in (*ctest_outcomes(logs), *pytest_outcomes(logs))}
    passed = {outcome.test for outcome in outcomes if outcome.passed}
    if not passed:
        print("skips.py: the logs show no test that passed", file=sys.stderr)
        return 1
    allowed = [line for line in ALLOWED.read_text().splitlines() if line and line[0] != "#"]
    skips = sorted(f"{o.test}: {o.reason}" for o in outcomes if o.test not in passed)
    refused = [skip for skip in skips if not any(re.search(rule, skip) for rule in allowed)]
    for skip in refused:
        print(f"skipped everywhere, and not on the list: {skip}", file=sys.stderr)
    print(f"{len(passed)} tests ran, {len(skips)} did not, {len(refused)} of those unexpectedly")
    return 1 if refused else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
