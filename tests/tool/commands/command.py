"""Runs the command that COMMAND_UNDER_TEST names, and makes files for it with NumPy."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

TAILRACE = str(Path(os.environ["COMMAND_UNDER_TEST"]).resolve())
IN = Path("in.npy")
OUT = Path("out.npy")


def run(*arguments, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120, **options}
    environment = {**os.environ, **(env or {})}
    return subprocess.run([TAILRACE, *arguments], env=environment, check=False, **options)


def succeed(*arguments, **options):
    result = run(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def report(*arguments, **options):
    result = succeed(*arguments, "--json", **options)
    assert result.stderr == b""
    return json.loads(result.stdout)


def peak_memory(*arguments, **options):
    """The command's largest resident size. A small process starts it, as that size is inherited."""
    if os.environ.get("SANITIZERS"):
        pytest.skip("a sanitizer's own memory would count")
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-S", "-c", measure, TAILRACE, *arguments]
    return 1024 * int(subprocess.check_output(command, **options).split()[-1])


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def refuse(*arguments, **options):
    """Expects a failure in one printable line that changes no file, and returns the line."""
    before = files()
    result = run(*arguments, **options)
    assert result.returncode == 1, result.stderr
    assert not result.stdout
    assert files() == before
    line = result.stderr.decode().removesuffix("\n")
    assert line.startswith("tailrace: ")
    assert line.isprintable()
    return line


def random_array(shape, dtype="<f4"):
    dtype = np.dtype(dtype)
    data = np.random.default_rng(1).bytes(int(np.prod(shape)) * dtype.itemsize)
    return np.frombuffer(data, dtype).reshape(shape)


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def transposed(array):
    """What NumPy saves for the transpose, with the padding inside elements kept."""
    opaque = array.view(f"V{array.itemsize}")
    return saved(np.ascontiguousarray(opaque.T).view(array.dtype))


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text + data
