"""Has `tailrace transpose` turn a file that NumPy wrote, and checks the result against NumPy.

Usage: demo.py TAILRACE
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def main(tailrace: str) -> int:
    matrix = np.random.default_rng(1).random((6000, 4000), dtype=np.float32)
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "in.npy"), matrix)
        arguments = ["transpose", "in.npy", "out.npy"]
        print("$ tailrace", *arguments, flush=True)
        status = subprocess.run([Path(tailrace).resolve(), *arguments], cwd=folder).returncode
        if status != 0:
            return status
        equal = np.array_equal(np.load(Path(folder, "out.npy")), matrix.T)
    print("out.npy", "equals" if equal else "DIFFERS FROM", "NumPy's transpose of in.npy.")
    return 0 if equal else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
