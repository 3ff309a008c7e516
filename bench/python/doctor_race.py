"""The doctor's findings on programs that were written after its rules, beside measured gains."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from results import record

DOCTOR = Path(__file__).resolve().parents[1] / "doctor"
sys.path.append(str(DOCTOR))

from cases import CASES  # noqa: E402
from judge import cut_out, findings  # noqa: E402

PROGRAMS = ["solver", "camera", "server", "records", "library-call", "scan", "ranker"]


def judge(tailrace: str, folder: Path) -> None:
    planted = {case.name: case.rules for case in CASES}
    for run in map(json.loads, (folder / "runs.jsonl").read_text().splitlines()):
        name, variant = run["name"].split(".")
        gains = findings(tailrace, cut_out(folder, run))
        print(run["name"], gains)
        record(name, variant, run["plain"], planted=planted[name])
        estimate = sum(gains.values())
        record(name, f"{variant}, recorded", run["recorded"], found=[*gains], estimate=estimate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tailrace", help="the command in its build folder")
    parser.add_argument("cases", nargs="*", default=PROGRAMS, help="of bench/doctor/cases.py")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        script = DOCTOR / "record.py"
        subprocess.run([sys.executable, script, given.tailrace, folder, *given.cases], check=True)
        judge(given.tailrace, Path(folder))


if __name__ == "__main__":
    main()
