"""Times the Python module beside PyTorch, CuPy, JAX and the loaders of safetensors.

It needs PyTorch and safetensors, and leaves out the other rivals where they are missing. For fewer
cores, run it under taskset.
"""

# mypy: disable-error-code="import-not-found"

import argparse
import os

import array_races
import load_race
import torch
from turns import DEVICE

ARRAY_RACES = {
    "up": array_races.upload,
    "down": array_races.download,
    "views": array_races.views,
    "map": array_races.mapping,
}
COLUMNS = 16384


def main() -> None:
    names = [*ARRAY_RACES, *load_race.RACES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--race", action="append", choices=names, help="only this; may be repeated")
    parser.add_argument(
        "--mib", type=int, default=1024, help="of the array; the model has twice that"
    )
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    cores = len(os.sched_getaffinity(0))
    torch.set_num_threads(cores)
    device = torch.cuda.get_device_name() if DEVICE == "cuda" else "No GPU"
    print(f"{device}, {cores} cores, PyTorch {torch.__version__}, medians of {arguments.rounds}")

    size = arguments.mib << 20
    array = torch.rand(size // 4 // COLUMNS, COLUMNS, device=DEVICE).cpu().numpy().copy()
    for name in arguments.race or names:
        if name in load_race.RACES:
            load_race.loading(name, 2 * size, arguments.rounds)
        else:
            ARRAY_RACES[name](array, arguments.rounds)


if __name__ == "__main__":
    main()
