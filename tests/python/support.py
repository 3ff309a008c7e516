"""What the module's tests share."""

import contextlib
import ctypes
import os
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np

import tailrace

ROOT = Path(__file__).resolve().parents[2]
MIB = 1 << 20

ON_DRIVER = tailrace.has_gpu()
SIMULATED = ON_DRIVER and hasattr(ctypes.CDLL("libcuda.so.1"), "simControl")
ON_GPU = ON_DRIVER and not SIMULATED

HOST_KINDS = ["auto", "pageable", "pinned", "write-combined"]
# Managed memory can hang a GPU that others use.
GPU_KINDS = ["device", "pitched", "mapped"] + ([] if ON_GPU else ["managed"])

_generator = np.random.default_rng(7)


def noise(shape, dtype=np.uint8):
    """Random bytes, which as floats may be anything."""
    array = np.empty(shape, dtype)
    if array.nbytes:
        array.reshape(-1).view(np.uint8)[:] = np.frombuffer(_generator.bytes(array.nbytes), "u1")
    return array


def numbers(shape, dtype=np.float32):
    """Small whole numbers, on which every processor's arithmetic agrees."""
    return _generator.integers(0, 100, shape).astype(dtype)


def raw(array):
    """A view that NumPy copies whole, the padding of a structure too."""
    return array.view(f"V{array.itemsize}") if array.itemsize else array


def assert_same(found, expected):
    """Bit for bit, wherever `found` is."""
    found = found if isinstance(found, np.ndarray) else tailrace.to_host(found)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    same = raw(found).tobytes() == raw(expected).tobytes()
    assert same


def resources():
    files = []
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            files.append(str(link.readlink()))
    for thread in threading.enumerate():
        if thread.name.startswith("tailrace"):
            thread.join(5)
    return {
        "device": tailrace.memory_stats("device").used,
        "pinned": tailrace.memory_stats("pinned").used,
        "threads": [t.name for t in threading.enumerate() if t.name.startswith("tailrace")],
        "files": [name for name in files if name.startswith(str(Path.cwd()))],
    }


def run_python(program, **variables):
    """What it prints. It must end well, and with no word on standard error."""
    head = "import os, signal, sys, threading, time\nimport numpy as np\nimport tailrace\n"
    done = subprocess.run(
        [sys.executable, "-B", "-W", "ignore", "-c", head + textwrap.dedent(program)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


class OnlyCudaInterface:
    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


class Driver:
    """Stands for another library in the process."""

    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so.1")
        self.select(0)

    def call(self, name, *arguments):
        words = (ctypes.c_size_t(a) if isinstance(a, int) else a for a in arguments)
        assert getattr(self.library, name)(*words) == 0

    def fetch(self, name, *arguments):
        result = ctypes.c_size_t()
        self.call(name, ctypes.byref(result), *arguments)
        return result.value

    def select(self, device):
        self.call("cuCtxSetCurrent", self.fetch("cuDevicePrimaryCtxRetain", device))

    def stream(self):
        """A non-blocking one."""
        return self.fetch("cuStreamCreate", 1)

    def stall(self, stream, seconds):
        self.call("cuLaunchHostFunc", stream, ctypes.CDLL(None).usleep, int(seconds * 1e6))

    def fill_late(self, array, byte, stream):
        self.stall(stream, 0.05)
        address = array.__cuda_array_interface__["data"][0]
        self.call("cuMemsetD8Async", address, byte, array.nbytes, stream)

    @contextlib.contextmanager
    def held_shut(self, stream):
        opened = threading.Event()
        gate = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: opened.wait(10))
        self.call("cuLaunchHostFunc", stream, gate, 0)
        try:
            yield
        finally:
            opened.set()
            self.call("cuStreamSynchronize", stream)

    def is_pinned(self, array):
        memory_type, host = ctypes.c_uint(), 1
        address = ctypes.c_size_t(array.ctypes.data)
        self.library.cuPointerGetAttribute(ctypes.byref(memory_type), 2, address)
        return memory_type.value == host

    def is_busy(self, stream):
        not_ready = 600
        return self.library.cuStreamQuery(ctypes.c_size_t(stream)) == not_ready
