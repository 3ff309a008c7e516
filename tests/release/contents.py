"""What the files in stored/ hold."""

import importlib.util
from pathlib import Path

import numpy as np

STORED = Path(__file__).parent / "stored"
METADATA = {"format": "pt", "note": 'é "quoted"\n'}


def counting(shape, dtype):
    return (np.arange(np.prod(shape, dtype=int)) * 37 % 101).astype(dtype).reshape(shape)


CONTENTS = {
    "matrix.npy": counting((5, 7), "<f4"),
    "fortran.npy": np.asfortranarray(counting((3, 4), "<i8")),
    "view.npy": counting((6, 8), "<u2")[::2, 1:-1],
    "scalar.npy": counting((), "<c16"),
    "empty.npy": counting((0, 3), "<f2"),
    "big-endian.npy": counting(6, ">i4"),
    "records.npy": counting(4, [("id", "<u2"), ("größe", "<f8")]),
    "dates.npy": counting(3, "<M8[s]"),
    "model.safetensors": {
        "layers.0.mask": counting(5, "?"),
        "layers.0.weight": counting((4, 6), "<f2").T,
        "layers.10.bias": counting(3, "<f4"),
        "layers.2.é": counting((2, 1, 3), "i1"),
        "step": counting((), "<i8"),
        "unused": counting((0, 2), "<f8"),
    },
}
if importlib.util.find_spec("ml_dtypes"):
    import ml_dtypes

    CONTENTS["narrow.safetensors"] = {
        name: counting((2, 5), "f4").astype(getattr(ml_dtypes, name))
        for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2")
    }


def save(path, data):
    import tailrace

    tailrace.save(path, data, metadata=METADATA if path.name == "model.safetensors" else None)


if __name__ == "__main__":
    for name, data in CONTENTS.items():
        save(STORED / name, data)
