"""Makes safetensors files by hand, sound or not, and sends files through the device."""

import json
import math
import os
import random
import subprocess
from pathlib import Path

BITS = {
    "F4": 4,
    **dict.fromkeys(["F6_E2M3", "F6_E3M2"], 6),
    **dict.fromkeys(["BOOL", "U8", "I8", "F8_E5M2", "F8_E4M3", "F8_E8M0"], 8),
    **dict.fromkeys(["F8_E4M3FNUZ", "F8_E5M2FNUZ"], 8),
    **dict.fromkeys(["I16", "U16", "F16", "BF16"], 16),
    **dict.fromkeys(["I32", "U32", "F32"], 32),
    **dict.fromkeys(["C64", "F64", "I64", "U64"], 64),
}
RESAVE = str(Path(os.environ["RESAVE"]).resolve())


def entry(start=0, end=2, dtype="U8", shape=None):
    shape = [end - start] if shape is None else shape
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def framed(header, data=b"ab"):
    if isinstance(header, dict):
        header = json.dumps(header)
    if isinstance(header, str):
        header = header.encode()
    return len(header).to_bytes(8, "little") + header + data


def model(tensors, metadata=None, seed=1):
    """Random bytes for {name: (dtype, shape)}, in that order and with no padding."""
    header = {"__metadata__": metadata} if metadata else {}
    end = 0
    for name, (dtype, shape) in tensors.items():
        start, end = end, end + math.prod(shape) * BITS[dtype] // 8
        header[name] = entry(start, end, dtype, shape)
    return framed(header, random.Random(seed).randbytes(end))


def write(path, contents):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)
    return path


def index(weight_map, path="model.safetensors.index.json"):
    document = {"metadata": {"total_size": 1}, "weight_map": weight_map}
    return write(path, json.dumps(document, indent=2).encode())


def resave(path, out="out", **options):
    done = subprocess.run([RESAVE, path, out], capture_output=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return Path(out).read_bytes() if out == "out" else done.stdout
