"""The traces in traces/, which were recorded on an H200, and the doctor's view of any trace."""

import gzip
import json
from pathlib import Path

from command import succeed
from judge import gains_by_rule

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

    def upload(self, start, length, line=None):
        """Of pageable memory, at a fifth of the pinned rate."""
        self.call("cudaMemcpy", start, length + 10)
        copy = "Memcpy HtoD (Pageable -> Device)"
        self.add("gpu_memcpy", copy, start + 5, length, bytes=length * 2400, stream=7)
        self.blame(line)

    def blame(self, line, file="train.py"):
        """Says that the latest call came from that line."""
        if line:
            self.note("python_line", lineId=line, file=file, line=line)
            self.note("cuda_call", correlation=self.calls, lineId=line)

    def note(self, name, /, **arguments):
        self.events.append({"ph": "M", "name": name, "args": arguments})

    def wait(self, start, length, stream):
        self.call("cudaStreamSynchronize", start, length)
        self.note("cuda_call", correlation=self.calls, stream=stream)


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
    return gains_by_rule(diagnose(trace))


def record(*command, **options):
    return json.loads(succeed("doctor", "--json", "--", *command, **options).stdout)["traces"]
