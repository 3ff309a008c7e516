"""Describes what users can name in the build under test, in the form of surface.json."""

import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ["BUILD_UNDER_TEST"])
RECORDED = HERE / "surface.json"

PLACE = "--backend cuda --device 0 --json"
BUDGETS = "--device-memory 64M --host-memory 256M --temp-dir ."
# Together they use each flag of the release.
COMMAND_LINES = {
    "info": f"info {PLACE}",
    "bench": f"bench {PLACE} --quick --managed --svg out.svg "
    "copy memory transpose overlap frames load sort",
    "load": f"load {PLACE} --device-memory 64M --only layers.* --verify model.safetensors",
    "load --list": "load --json --list model.safetensors matrix.npy",
    "transpose": f"transpose {PLACE} {BUDGETS} --strategy auto --dtype u8 --shape 8x16 in.raw out",
    "sort": f"sort {PLACE} {BUDGETS} --dtype float32 --flatten in.raw out",
    "frames": f"frames {PLACE} --filter blur --pixel-format gray --size 8x8 in.raw out",
    "run": "run --json --stats=report.json -- true",
    "doctor": f"doctor {PLACE}",
    "doctor TRACE": "doctor --json --html out.html --trace-dir . trace.json.gz",
}


def tailrace(*arguments):
    done = subprocess.run([BUILD / "bin/tailrace", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def flags(command):
    usage = tailrace(command, "--help")
    return sorted(re.findall(r"^  (?:-., |    )(--[\w-]+(?:\[?=)?)", usage, re.MULTILINE))


def members(value, path=""):
    """Yields each key, with the path of its object."""
    if isinstance(value, list):
        for item in value:
            yield from members(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield path, key
            yield from members(item, f"{path}.{key}")


def json_keys(name):
    """Runs a command line in the current folder. Gives the keys of each object, by its path."""
    for file in "model.safetensors", "matrix.npy":
        Path(file).write_bytes((HERE / "stored" / file).read_bytes())
    trace = HERE.parent / "tool/doctor/traces/camera.fault.json.gz"
    Path("trace.json.gz").write_bytes(trace.read_bytes())
    np.arange(32, dtype="f4").tofile("in.raw")
    printed = tailrace(*COMMAND_LINES[name].split())
    objects = {}
    for path, key in sorted(set(members(json.loads(printed or Path("report.json").read_text())))):
        objects.setdefault(path, []).append(key)
    return {path: " ".join(keys) for path, keys in objects.items()}


def parameters(function):
    """Each as "KIND name" or "KIND name=default"."""
    return [
        f"{one.kind.name} {one.name}" + ("" if one.default is one.empty else f"={one.default!r}")
        for one in inspect.signature(function).parameters.values()
    ]


def python_names():
    """The parameters of each public function and method; None for the other public names."""
    import tailrace as module

    names = {}
    for name in module.__all__:
        value = getattr(module, name)
        is_class = name[0].isupper()
        names[name] = None if is_class else parameters(value)
        for member, inner in inspect.getmembers(value) if is_class else ():
            if not member.startswith("_") or member.startswith(("__dlpack", "__cuda", "__array")):
                names[f"{name}.{member}"] = parameters(inner) if inspect.isfunction(inner) else None
    return names


def c_constants(include):
    text = "".join(header.read_text() for header in sorted(include.glob("tailrace/*.h")))
    found = re.findall(r"^(?:#define|   ) (TAILRACE_\w+) (?:= )?([-(\d< )]*[\d)])", text, re.M)
    return {name: value for name, value in found if "VERSION" not in name}


if __name__ == "__main__":
    commands = sorted({name.split()[0] for name in COMMAND_LINES})
    surface = {
        "constants": c_constants(Path(sys.argv[1])),  # the release's include folder
        "flags": {command: " ".join(flags(command)) for command in commands},
        "keys": {name: json_keys(name) for name in COMMAND_LINES},
        "python": python_names(),
    }
    RECORDED.write_text(json.dumps(surface, indent=1) + "\n")
