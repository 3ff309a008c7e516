"""The traces in traces/, which were recorded on an H200, and the doctor's view of any trace."""

import gzip
import json
from pathlib import Path

from command import succeed

TRACES = Path(__file__).parent / "traces"


def path_of(name):
    return TRACES / f"{name}.json.gz"


def text_of(name):
    return gzip.decompress(path_of(name).read_bytes()).decode()


def events_of(name):
    return json.loads(text_of(name))["traceEvents"]


def save(content):
    """Takes bytes, text, or what JSON can hold."""
    if not isinstance(content, bytes | str):
        content = json.dumps(content)
    path = Path("trace.json")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


class Program:
    """Makes up the trace of one thread. Times are in microseconds."""

    def __init__(self):
        self.events = []
        self.calls = 0

    def add(self, category, name, start, length, **arguments):
        span = {"ph": "X", "cat": category, "name": name, "ts": start, "dur": length}
        self.events.append({**span, "args": {"correlation": self.calls, **arguments}})

    def call(self, name, start, length=5):
        self.calls += 1
        self.add("cuda_runtime", name, start, length)

    def launch(self, issued, length, **place):
        self.call("cudaLaunchKernel", issued)
        self.add("kernel", "compute", issued + 6, length, **place)

    def small_copy(self, direction, issued, start, **place):
        self.call("cudaMemcpyAsync", issued)
        self.add("gpu_memcpy", f"Memcpy {direction} (Pinned)", start, 2, bytes=64, **place)

    def wait(self, start, length, stream):
        self.call("cudaStreamSynchronize", start, length)
        operands = {"correlation": self.calls, "stream": stream}
        self.events.append({"ph": "M", "name": "cuda_call", "args": operands})


def diagnose(trace):
    """Takes a path, or what `save` takes. The result leaves out the file's name."""
    result = succeed("doctor", "--json", trace if isinstance(trace, Path) else save(trace))
    (diagnosis,) = json.loads(result.stdout)["traces"]
    name = diagnosis.pop("file")
    assert result.stderr.decode() == "".join(
        f"tailrace: {name}: warning: {warning}\n" for warning in diagnosis["warnings"]
    )
    return diagnosis


def gains(trace):
    """Each rule's gain, in the order of the report."""
    return {found["rule"]: found["gain_seconds"] for found in diagnose(trace)["findings"]}
