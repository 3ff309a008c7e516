"""What any wheel does once it is installed, outside the checkout."""

import email
import re
import signal
import zipfile

import numpy as np
import pytest
from packaged import SIMULATED_DRIVER, SOURCE, VERSION, attempt, run

ROUND_TRIP = """
import numpy as np, tailrace
data = np.arange(1 << 20)
assert np.array_equal(tailrace.to_host(tailrace.to_device(data)), data)
print(open("/proc/self/maps").read())
"""


def on(backend):
    return {"TAILRACE_BACKEND": backend, "LD_LIBRARY_PATH": SIMULATED_DRIVER}


@pytest.fixture(scope="module")
def metadata(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return email.message_from_bytes(archive.read(f"tailrace-{VERSION}.dist-info/METADATA"))


def test_the_wheel_is_typed_and_for_any_later_python(wheel):
    assert wheel.name.startswith(f"tailrace-{VERSION}-cp310-abi3-")
    with zipfile.ZipFile(wheel) as archive:
        assert {"tailrace/py.typed", "tailrace/_native.pyi"} <= set(archive.namelist())
        assert not [name for name in archive.namelist() if name.endswith((".h", ".a", ".pyc"))]


def test_it_requires_numpy_alone(metadata):
    required = [line for line in metadata.get_all("Requires-Dist") if "extra ==" not in line]
    assert required == ["numpy>=1.23"]


def test_the_manual_lists_its_extras(metadata):
    section = (SOURCE / "docs/install.md").read_text().split("## Extras")[1].split("\n#")[0]
    first_column = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    assert set(re.findall("`(.*?)`", first_column)) == set(metadata.get_all("Provides-Extra"))


@pytest.mark.parametrize("backend", ["host", "cuda"])
@pytest.mark.parametrize("place", ["environment", "target"])
def test_the_module_works(request, place, backend):
    python, packages, *_ = request.getfixturevalue(place)
    np.save("in.npy", matrix := np.random.default_rng(1).random((30, 70)))
    program = (
        "import tailrace as t; t.save('out.npy', t.load('in.npy').T[::2]); print(t.__file__)\n"
        "print(t.__version__)"
    )
    printed = run(python, "-c", program, PYTHONPATH=packages, **on(backend))
    assert printed == f"{packages}/tailrace/__init__.py\n{VERSION}\n"
    assert np.array_equal(np.load("out.npy"), matrix.T[::2])


@pytest.mark.parametrize("backend", ["host", "cuda"])
def test_the_command_works(installed, backend):
    assert installed.run("--version") == f"tailrace {VERSION}\n"
    np.save("in.npy", matrix := np.random.default_rng(1).random((30, 70)))
    installed.run("transpose", "in.npy", "out.npy", **on(backend))
    assert np.array_equal(np.load("out.npy"), matrix.T)


def test_the_module_works_under_run(installed):
    program = "env", f"PYTHONPATH={installed.packages}", installed.python, "-c", ROUND_TRIP
    maps = installed.run("run", "--", *program, **on("cuda"))
    assert f" {installed.modules}/libtailrace-preload.so" in maps


def test_the_preload_is_where_release_0_1_put_it(environment):
    preload = environment.python.parents[1] / "lib" / "libtailrace-preload.so"
    maps = run(environment.python, "-c", ROUND_TRIP, LD_PRELOAD=preload, **on("cuda"))
    assert f" {preload}" in maps


def test_python_m_passes_on_the_status_and_ignores_no_signal(environment):
    command = environment.python, "-m", "tailrace", "run", "--", "sh", "-c"
    assert attempt(*command, "exit 9").returncode == 9
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        assert attempt(*command, f"ulimit -c 0; kill -{number:d} $$").returncode == -number
