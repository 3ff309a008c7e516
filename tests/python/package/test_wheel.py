"""Builds a wheel as on a machine with no CUDA toolkit, and uses it outside the checkout."""

import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import tailrace

pytest.importorskip("pip")
pytest.importorskip("scikit_build_core", minversion="0.11")

SIMULATED_DRIVER = Path(os.environ["BUILD_UNDER_TEST"], "sim", "discrete")


def run(*command, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, env=inherited | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(*arguments, **variables):
    run(sys.executable, "-m", "pip", *arguments, "--no-deps", "--no-index", **variables)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    quick = {"CMAKE_ARGS": "-DTAILRACE_CUDA=OFF", "SKBUILD_CMAKE_BUILD_TYPE": "Unoptimized"}
    pip("wheel", ROOT, "--no-build-isolation", "--wheel-dir", folder, **quick)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def prefix(wheel, tmp_path_factory):
    """An environment that has NumPy and the wheel, and nothing else."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    pip("--python", folder / "bin" / "python", "install", wheel)
    packages = next(folder.glob("lib/python*/site-packages"))
    (packages / "numpy").symlink_to(Path(np.__file__).parent)
    return folder


def test_the_wheel_is_typed_and_for_any_later_python(wheel):
    assert wheel.name.startswith(f"tailrace-{tailrace.__version__}-cp310-abi3-linux_")
    with zipfile.ZipFile(wheel) as archive:
        assert {"tailrace/py.typed", "tailrace/_native.pyi"} <= set(archive.namelist())
        assert not [name for name in archive.namelist() if name.endswith((".h", ".a", ".pyc"))]
        metadata = archive.read(f"tailrace-{tailrace.__version__}.dist-info/METADATA").decode()
    required = [line for line in metadata.splitlines() if line.startswith("Requires-Dist")]
    assert [line for line in required if "extra ==" not in line] == ["Requires-Dist: numpy>=1.23"]


@pytest.mark.parametrize("backend", ["host", "cuda"])
def test_the_module_and_the_command_work(prefix, backend):
    place = {"TAILRACE_BACKEND": backend, "LD_LIBRARY_PATH": str(SIMULATED_DRIVER)}
    np.save("in.npy", matrix := np.random.default_rng(1).random((30, 70)))
    program = "import tailrace as t; t.save('a.npy', t.load('in.npy').T[::2]); print(t.__file__)"
    assert run(prefix / "bin" / "python", "-c", program, **place).startswith(str(prefix))
    assert np.array_equal(np.load("a.npy"), matrix.T[::2])
    run(prefix / "bin" / "tailrace", "load", "--verify", "a.npy", **place)


def test_the_module_works_under_the_preload(prefix):
    program = """if True:
        import numpy as np, tailrace
        data = np.arange(1 << 20)
        assert np.array_equal(tailrace.to_host(tailrace.to_device(data)), data)
        print(open("/proc/self/maps").read())
    """
    command = prefix / "bin" / "tailrace", "run", "--", prefix / "bin" / "python", "-c", program
    maps = run(*command, TAILRACE_BACKEND="cuda", LD_LIBRARY_PATH=str(SIMULATED_DRIVER))
    assert str(prefix / "lib" / "libtailrace-preload.so") in maps
