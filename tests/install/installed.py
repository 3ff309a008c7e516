"""What the tests of an installed Tailrace share."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["BUILD_UNDER_TEST"])


def run(*command, stdin=None, **variables):
    env = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run(command, input=stdin, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def check_main_job(prefix):
    """On the CPU, and on the simulated driver; and that the command finds its own modules."""
    tailrace = prefix / "bin" / "tailrace"
    matrix = np.random.default_rng(1).random((300, 700))
    np.save("in.npy", matrix)
    for backend in "host", "cuda":
        arguments = "--backend", backend, "in.npy", f"{backend}.npy"
        run(tailrace, "transpose", *arguments, LD_LIBRARY_PATH=BUILD / "sim" / "discrete")
        assert np.array_equal(np.load(f"{backend}.npy"), matrix.T)

    maps = "import pathlib; print(pathlib.Path('/proc/self/maps').read_text())"
    preload = next(prefix.rglob("libtailrace-preload.so"))
    assert str(preload) in run(tailrace, "run", "--", sys.executable, "-c", maps)
    for recorder in BUILD.glob("lib/libtailrace-recorder.so"):
        offered = run(tailrace, "doctor", "--", "printenv", "CUDA_INJECTION64_PATH")
        assert offered == f"{preload.with_name(recorder.name)}\n"
