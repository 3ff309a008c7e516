"""`doctor -- COMMAND`, with the real recorder inside scripted_program.c."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from command import TAILRACE, refuse, run, succeed
from samples import record

PROGRAM = os.environ.get("SCRIPTED_PROGRAM")
COPIES = 4000
needs_recorder = pytest.mark.skipif(not PROGRAM, reason="this build has no recorder")


def operands_of(trace):
    """The stream and the event of each call that names either."""
    events = json.loads(Path(trace["file"]).read_text())["traceEvents"]
    notes = [event["args"] for event in events if event["name"] == "cuda_call"]
    return [
        (note.get("stream"), note.get("event")) for note in notes if {"stream", "event"} & {*note}
    ]


@pytest.mark.skipif(bool(PROGRAM), reason="this build has a recorder")
def test_a_build_without_cupti_says_what_is_missing():
    assert re.search("cannot record.*CUPTI", refuse("doctor", "--", "touch", "ran"))


@needs_recorder
def test_a_program_is_recorded_and_diagnosed():
    (trace,) = record(PROGRAM)
    assert (trace["kernels"], trace["copies"], trace["warnings"]) == (COPIES, COPIES, [])
    found = trace["findings"][0]
    assert (found["rule"], found["evidence"]["bytes"]) == ("pageable", COPIES << 24)
    assert re.fullmatch(
        r"upload_and_scale \(scripted_program\+0x\w+\) from main \(.*\)", found["site"]
    )

    text = Path(trace["file"]).read_text()
    assert '"name":"time_origin","args":{"seconds":1699833600}' in text
    assert '"ts":166400000000.001,"dur":8000.000' in text
    spans = {
        event["name"]: event for event in json.loads(text)["traceEvents"] if event["ph"] == "X"
    }
    assert set(spans) == {
        "cudaMemcpy",
        "Memcpy HtoD (Pageable -> Device)",
        "cudaLaunchKernel",
        "cudaEventRecord",
        "cudaStreamWaitEvent",
        "cudaEventSynchronize",
        "cudaStreamSynchronize",
        "scale(float*, int)",
    }
    assert spans["scale(float*, int)"]["args"]["blocks"] == 24
    assert text.count('"name":"thread_name","pid":0,"tid":7,"args":{"name":"stream"}') == 1


@needs_recorder
def test_under_pytorch_the_site_is_the_operator_as_its_profiler_names_it():
    assert record(PROGRAM, "pytorch")[0]["findings"][0]["site"] == "aten::to"


@needs_recorder
def test_a_kernel_that_starts_early_gets_a_track_of_its_own_for_perfetto():
    events = json.loads(Path(record(PROGRAM, "pytorch")[0]["file"]).read_text())["traceEvents"]
    names = {one["tid"]: one["args"]["name"] for one in events if one["name"] == "thread_name"}
    kernels = [one for one in events if one.get("cat") == "kernel"]
    assert [names[one["tid"]] for one in kernels] == ["stream", "early starts of stream", "stream"]
    assert {one["args"]["stream"] for one in kernels} == {7}


@needs_recorder
def test_a_wait_is_recorded_with_its_stream_and_event():
    event = 0x7F0012345678
    expected = [(7, event), (13, event), (None, event), (8, None), (7, None)]
    assert operands_of(record(PROGRAM)[0]) == expected


@needs_recorder
@pytest.mark.backend
def test_the_trace_describes_the_gpu():
    gpus = json.loads(succeed("info", "--json").stdout)["gpus"]
    rules = [found["rule"] for found in record(PROGRAM)[0]["findings"]]
    assert rules[0] == ("shared-memory" if gpus and gpus[0]["integrated"] else "pageable")


@needs_recorder
def test_each_process_has_a_file_wherever_it_runs():
    Path("kept").mkdir()
    script = 'cd /; "$0" & "$0" fork; wait'
    result = succeed("doctor", "--json", "--trace-dir", "kept", "--", "sh", "-c", script, PROGRAM)
    traces = json.loads(result.stdout)["traces"]
    assert [(trace["copies"], trace["warnings"]) for trace in traces] == [(COPIES, [])] * 2
    assert len(list(Path("kept").glob("*/scripted_program-*.json"))) == 2


@needs_recorder
def test_the_process_that_loses_most_is_reported_first():
    traces = record("sh", "-c", '"$0" pytorch; "$0"; "$0" pytorch', PROGRAM)
    assert [trace["copies"] for trace in traces] == [COPIES, 1, 1]


@needs_recorder
def test_a_crash_leaves_a_trace_and_is_passed_on():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([TAILRACE, "doctor", "--", PROGRAM, "crash"], **pipes) as doctor:
        deadline = time.monotonic() + 60
        flushed = re.compile(rb'"site".*"unfinished"', re.DOTALL)
        while not any(flushed.search(path.read_bytes()) for path in Path().glob("*/*.json")):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        output, errors = doctor.communicate()
    assert doctor.returncode == -signal.SIGKILL
    assert b"is cut off" in errors
    assert b"[pageable]" in output
    (trace,) = Path().glob("*/*.json")
    assert json.loads(trace.read_text())["traceEvents"], "Perfetto opens only whole JSON"


@needs_recorder
def test_the_command_keeps_its_arguments_output_and_status():
    result = run("doctor", "--", "sh", "-c", 'echo "$@"; exit 9', "sh", "--json", "--")
    assert (result.returncode, result.stdout) == (9, b"--json --\n")
    assert b"neither it nor its children started CUDA" in result.stderr
    assert not list(Path().iterdir())
    assert run("doctor", "--", "no-such-command").returncode == 127


@needs_recorder
def test_json_is_alone_on_standard_output():
    result = succeed("doctor", "--json", "--", "echo", "hello")
    assert json.loads(result.stdout) == {"traces": []}
    assert result.stderr.startswith(b"hello\n")


@needs_recorder
def test_a_page_that_cannot_be_written_is_refused_before_the_command_runs():
    assert "missing/page.html" in refuse(
        "doctor", "--html", "missing/page.html", "--", "touch", "ran"
    )


@needs_recorder
@pytest.mark.parametrize(("command", "status"), [("true", 0), ("false", 1)])
def test_a_run_with_no_trace_leaves_the_last_page(command, status):
    Path("page.html").write_text("the last run's")
    assert run("doctor", "--html", "page.html", "--", command).returncode == status
    assert Path("page.html").read_text() == "the last run's"


PAGEABLE_UPLOADS = """
import ctypes as c
cuda, context, device = c.CDLL("libcuda.so.1"), c.c_void_p(), c.c_void_p()
data, size = b"x" * (64 << 20), c.c_size_t(64 << 20)
assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0))
assert not (cuda.cuCtxSetCurrent(context) or cuda.cuMemAlloc_v2(c.byref(device), size))
assert not any(cuda.cuMemcpyHtoD_v2(device, data, size) for _ in range(8))
made, event = c.c_void_p(), c.c_void_p()
assert not (cuda.cuStreamCreate(c.byref(made), 0) or cuda.cuEventCreate(c.byref(event), 0))
for stream in None, c.c_void_p(1), c.c_void_p(2), made:
    assert not cuda.cuMemsetD8Async(device, 0, size, stream)
    assert not (cuda.cuEventRecord(event, stream) or cuda.cuStreamWaitEvent(stream, event, 0))
    assert not (cuda.cuEventSynchronize(event) or cuda.cuStreamSynchronize(stream))
"""


@needs_recorder
@pytest.mark.gpu
@pytest.mark.skipif(
    os.environ.get("TAILRACE_BACKEND") != "cuda" or "SIMCUDA_PROFILE" in os.environ,
    reason="needs a GPU",
)
def test_the_real_driver_is_recorded():
    (trace,) = record(sys.executable, "-c", PAGEABLE_UPLOADS)
    assert (trace["copies"], trace["warnings"]) == (8, [])
    assert trace["findings"][0]["source"] == {"file": "<string>", "line": 7}
    events = json.loads(Path(trace["file"]).read_text())["traceEvents"]
    fills = sorted((one["ts"], one["tid"]) for one in events if one.get("cat") == "gpu_memset")
    operands = operands_of(trace)
    event = operands[0][1]
    assert event
    assert operands == [
        pair
        for _, stream in fills
        for pair in [(stream, event), (stream, event), (None, event), (stream, None)]
    ]
