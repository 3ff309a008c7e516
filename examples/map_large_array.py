"""Runs a function from one .npy file to another. They may be larger than the GPU, and than memory.

python3 map_large_array.py [ROWS]
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import tailrace


def lengths(points: Any) -> Any:
    """Gets some of the rows: a CuPy array on a GPU, and a NumPy array without one."""
    return (points * points).sum(axis=1) ** 0.5


rows = int(sys.argv[1]) if len(sys.argv) > 1 else 4_000_000
with tempfile.TemporaryDirectory() as folder:
    source, result = Path(folder, "points.npy"), Path(folder, "lengths.npy")
    points = np.lib.format.open_memmap(source, "w+", np.float32, (rows, 16))
    np.random.default_rng(0).random(dtype=np.float32, out=points)

    framework = "cupy" if tailrace.has_gpu() else "numpy"
    tailrace.map(lengths, source, result, framework=framework, device_memory="64M")

    found = np.load(result, mmap_mode="r")
    np.testing.assert_allclose(found[::1000], lengths(points[::1000]), rtol=1e-5)
    print(f"{len(found)} lengths from {points.nbytes >> 20} MiB of points, with {framework}")
