"""seeds.py FOLDER: writes each fuzz target's first inputs into a folder of its name."""

import gzip
import json
import sys
from pathlib import Path

TRACES = Path(__file__).resolve().parents[1] / "tool" / "doctor" / "traces"


def npy(descr, shape="(2,)", version=1):
    text = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n".encode()
    length = len(text).to_bytes(2 if version == 1 else 4, "little")
    return b"\x93NUMPY" + bytes([version, 0]) + length + text + bytes(64)


def short_trace(name):
    """One event of each name."""
    trace = json.loads(gzip.decompress((TRACES / name).read_bytes()))
    events = trace["traceEvents"] if isinstance(trace, dict) else trace
    kinds = {(event.get("cat"), event.get("name", "")[:8]): event for event in events}
    return json.dumps({"traceEvents": list(kinds.values())[:24]})


ARRAYS = [
    npy("'>f4'"),
    npy("'>U3'", "()", 2),
    npy("u'<M8[25ns]'", "(0L, 3L)"),
    npy("[('é', '>c16', (2,)), (('title', 'b'), [('', '|V3')])]", "(1,)", 3),
]
HEADER = json.dumps(
    {
        "__metadata__": {"format": "pt", "\n😀": '"\\'},
        "b": {"dtype": "F4", "shape": [2, 1], "data_offsets": [8, 9], "new": [-1.5e-9, None]},
        "a": {"dtype": "BF16", "shape": [2, 2], "data_offsets": [0, 8]},
        "": {"dtype": "F8_E4M3", "shape": [0], "data_offsets": [9, 9]},
    }
)
INDEX = json.dumps(
    {"metadata": {"total_size": 9}, "weight_map": {"a": "m-1.st", "b": "./x/.m..02", "c": "m-1.st"}}
)
TRACE = short_trace("camera.fault.json.gz")
PYTHON_LINES = json.dumps(
    [
        {"ph": "M", "name": "cuda_call", "args": {"correlation": 1, "lineId": 0, "site": "to"}},
        {"ph": "M", "name": "python_line", "args": {"lineId": 0, "file": "a:1.py", "line": 3}},
        *(
            {"ph": "X", "cat": kind, "name": name, "tid": thread, "ts": at, "dur": 9, "args": more}
            for at, (kind, name, thread, more) in enumerate(
                [
                    ("python_function", "a.py(2): step", 1, {}),
                    ("python_function", "torch/b.py(5): backward", 1, {"CallFrom": "a.py:4"}),
                    ("python_function", "<built-in method run_backward of E>", 1, {}),
                    ("cpu_op", "autograd::engine::evaluate_function", 2, {}),
                    ("cuda_runtime", "cudaMemcpy", 2, {"correlation": 2}),
                    ("cuda_runtime", "cudaFree", 3, {"correlation": 1}),
                ]
            )
        ),
    ]
)

SEEDS = {
    "header": [*ARRAYS, len(HEADER).to_bytes(8, "little") + HEADER.encode() + bytes(9), INDEX],
    "index": [INDEX],
    "json": [HEADER, '{"é":[true,false,{},[[0.1E+2]],"\\/\\u00e9"]} '],
    "npy": ARRAYS,
    "safetensors": [HEADER, '{"__metadata__":null}'],
    "size": ["4096", "1.5g", " 64 kB", "2GiB", "18446744073709551615", "3x4"],
    "trace": [
        TRACE,
        TRACE[:900].encode("utf-16"),
        gzip.compress(TRACE.encode(), mtime=0),
        short_trace("torch-pageable.fault.json.gz"),
        PYTHON_LINES,
    ],
    "y4m": [
        "YUV4MPEG2 W2 H2 F25:1 Ip A1:1 C420jpeg XYSCSS=420JPEG\nFRAME\nabcdef",
        "YUV4MPEG2 W1 H1 It C422p10\nFRAME Ix\nabcdFRAME\n",
    ],
}

for target, seeds in SEEDS.items():
    folder = Path(sys.argv[1], target)
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
