"""The files that the manual's commands and programs take as given, by name."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np

TRACE = Path(__file__).parents[1] / "tool" / "doctor" / "traces" / "camera.fault.json.gz"
RANDOM = np.random.default_rng(1)


def raw(size):
    return lambda path: path.write_bytes(RANDOM.bytes(size))


def array(*shape):
    return lambda path: np.save(path, RANDOM.random(shape, np.float32))


def y4m(path):
    path.write_bytes(b"YUV4MPEG2 W32 H32 F25:1 C420\n" + (b"FRAME\n" + RANDOM.bytes(1536)) * 3)


def mp4(path):
    subprocess.run(
        ["ffmpeg", "-f", "lavfi", "-i", "testsrc=duration=0.1:size=32x32", path], check=True
    )


def safetensors(path):
    weight = {"dtype": "F32", "shape": [4, 4], "data_offsets": [0, 64]}
    norm = {"dtype": "F32", "shape": [4], "data_offsets": [64, 80]}
    header = json.dumps({"model.layers.0.weight": weight, "model.norm.weight": norm}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + RANDOM.bytes(80))


def model_folder(path):
    path.mkdir()
    safetensors(path / "model.safetensors")


FILES = {
    "gray.raw": raw(1080 * 1920),
    "in.mp4": mp4,
    "in.npy": array(30, 50),
    "in.raw": raw(1920 * 1080 * 4),
    "in.y4m": y4m,
    "llama": model_folder,
    "model.safetensors": safetensors,
    "trace.json.gz": lambda path: shutil.copy(TRACE, path),
    "train.py": Path.touch,
}
