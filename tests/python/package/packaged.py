"""What the tests of an installed wheel share."""

import os
import re
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]
SIMULATED_DRIVER = Path(os.environ["BUILD_UNDER_TEST"], "sim", "discrete")

_header = (SOURCE / "include/tailrace/version.h").read_text()
VERSION = ".".join(re.findall(r"#define TAILRACE_VERSION_\w+ (\d+)", _header))


def attempt(*command, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(command, env=inherited | variables, capture_output=True, text=True)


def run(*command, **variables):
    done = attempt(*command, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(*arguments, **variables):
    run(sys.executable, "-m", "pip", *arguments, "--no-deps", "--no-index", **variables)
