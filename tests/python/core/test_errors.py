"""What an exception or a warning tells its reader."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import SIMULATED, noise, run_python

import tailrace

needs_simulator = pytest.mark.skipif(not SIMULATED, reason="needs the simulated driver")


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda: tailrace.load("short.npy"), "BadFileError"),
        (lambda: tailrace.map(id, "short.npy"), "BadFileError"),
        (lambda: tailrace.load("objects.npy"), "UnsupportedError"),
        (lambda: tailrace.load("good.npy", out=noise(3)), "InvalidArgumentError"),
        (lambda: tailrace.map(id, "good.npy", device_memory="lots"), "InvalidArgumentError"),
    ],
)
def test_each_kind_of_value_error_has_its_class(call, kind):
    np.save("good.npy", noise(100))
    np.save("objects.npy", np.zeros(2, object))
    Path("short.npy").write_bytes(Path("good.npy").read_bytes()[:-1])
    with pytest.raises(getattr(tailrace, kind)) as caught:
        call()
    assert isinstance(caught.value, ValueError)
    assert type(pickle.loads(pickle.dumps(caught.value))) is getattr(tailrace, kind)


@pytest.mark.parametrize("path", ["no/a.npy", os.fsdecode(b"no/\xff.npy")])
@pytest.mark.parametrize(
    "call",
    [
        tailrace.load,
        lambda path: tailrace.save(path, noise(3)),
        lambda path: tailrace.map(id, path),
        lambda path: tailrace.map(lambda x: x, noise(3), path),
    ],
)
def test_an_os_error_has_its_filename(call, path):
    with pytest.raises(FileNotFoundError) as caught:
        call(path)
    assert caught.value.filename == path


def test_a_message_about_a_tensor_names_it():
    with pytest.raises(TypeError, match=r"data\['odd'\].*Python objects"):
        tailrace.save("a.safetensors", {"fine": noise(1), "odd": np.zeros(2, object)})
    with pytest.raises(tailrace.UnsupportedError, match="odd"):
        tailrace.save("a.safetensors", {"fine": noise(1), "odd": np.zeros(2, "c16")})


@needs_simulator
def test_a_driver_that_cannot_start_gives_one_warning():
    program = """
        import warnings
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            tailrace.to_device(np.ones(3)), tailrace.empty(3)
        print(*(warning.message for warning in seen))
    """
    said = run_python(program, SIMCUDA_FAIL="cuInit:1:999", TAILRACE_BACKEND="auto")
    assert said.count("CUDA_ERROR_UNKNOWN") == 1
    assert run_python(program, TAILRACE_BACKEND="host") == ""


@needs_simulator
def test_an_automatic_array_needs_no_registration():
    program = """
        array = tailrace.empty(1 << 20)
        array[:] = 7
        if (child := os.fork()) == 0:
            os._exit(int(array[-1]))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_python(program, SIMCUDA_FAIL="cuMemHostRegister:1+:801") == "7"
