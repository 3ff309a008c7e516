"""The recorder's Python lines, in real interpreters that call scripted_program.c as a library.

It tries this Python, and each python3.N on the PATH that runs.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from command import succeed
from samples import record

LIBRARY = os.environ.get("SCRIPTED_LIBRARY")
pytestmark = pytest.mark.skipif(
    not LIBRARY or bool(os.environ.get("SANITIZERS")),
    reason="this build has no recorder that Python can load",
)

# ctypes releases the GIL around a call, as PyTorch does. `held` keeps it.
CUDA = f"""
import ctypes
cuda = ctypes.CDLL({LIBRARY!r}, ctypes.RTLD_GLOBAL)
upload = cuda._ZN2at4_ops15to_dtype_layout4callEv
held = ctypes.PyDLL({LIBRARY!r})._ZN2at4_ops15to_dtype_layout4callEv
"""


def pythons():
    found = {shutil.which(f"python3.{minor}") for minor in range(10, 15)} - {None}
    running = (one for one in found if not subprocess.call([one, "-V"], stderr=subprocess.DEVNULL))
    return sorted({sys.executable, *running})


@pytest.fixture(params=pythons())
def python(request):
    write("scripted.py", CUDA)
    return request.param


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def marked(path):
    """The lines of a file that end in "# here"."""
    lines = enumerate(Path(path).read_text().splitlines(), 1)
    return [(str(Path(path).resolve()), at) for at, line in lines if line.endswith("# here")]


def lines_of_copies(trace):
    events = json.loads(Path(trace["file"]).read_text())["traceEvents"]

    def notes(name):
        return [event["args"] for event in events if event["name"] == name]

    places = {note["lineId"]: (note["file"], note["line"]) for note in notes("python_line")}
    ids = {note["correlation"]: note["lineId"] for note in notes("cuda_call") if "lineId" in note}
    return [places.get(ids.get(call["correlation"])) for call in notes("cudaMemcpy")]


def test_two_lines_are_two_findings(python):
    script = """from scripted import *
cuda.scripted_start()
def step():
    upload()  # here
    for _ in range(3):
        upload()  # here
for _ in range(20):
    step()
"""
    write("train.py", script)
    (trace,) = record(python, "train.py")
    rare, often = marked("train.py")
    first, second = (found for found in trace["findings"] if found["rule"] == "pageable")
    assert (first["site"], second["site"]) == tuple(
        f"{file}:{line} (aten::to)" for file, line in (often, rare)
    )
    assert first["source"] == {"file": often[0], "line": often[1]}
    assert (first["evidence"]["copies"], second["evidence"]["copies"]) == (60, 20)
    assert first["gain_seconds"] == pytest.approx(3 * second["gain_seconds"], rel=0.01)
    assert "tailrace.to_device" in first["fix"]


def test_the_line_is_right_in_every_kind_of_code(python):
    gap = "\n" * 5000
    script = f"""from scripted import *
import asyncio, functools, sys, threading
cuda.scripted_start()
upload()  # here
held()  # here
def generator():
    yield upload()  # here
list(generator())
async def coroutine():
    await asyncio.sleep(0)
    upload()  # here
asyncio.run(coroutine())
[
    upload()  # here
    for _ in "a"
]
print(  # the call comes after its argument, on an earlier line
    upload(  # here
    ), file=sys.stderr)
class Thing:
    upload()  # here
    def __init__(self):
        upload()  # here
    def __del__(self):
        upload()  # here
Thing()
def far():
    try:
        raise ValueError{gap}
    except ValueError:
        upload()  # here
far()
def deep(depth):
    return deep(depth - 1) if depth else upload()  # here
deep(500)
thread = threading.Thread(target=lambda: upload())  # here
thread.start()
thread.join()
def tracer(*_):
    return tracer
def traced():
    upload()  # here
sys.settrace(tracer)
traced()
sys.settrace(None)
exec("upload()")  # here
class Warm:
    def __init__(self, last):
        last and upload()  # here
for i in range(3000):
    Warm(i == 2999)
"""
    write("train.py", script)
    assert lines_of_copies(record(python, "train.py")[0]) == marked("train.py")


def test_libraries_are_passed_over_but_not_the_users_folders_of_their_names(python):
    subprocess.run([python, "-m", "venv", "--without-pip", "venv"], check=True)
    (packages,) = Path("venv/lib").glob("python3.??/site-packages")
    caller = "def call(function):\n    function()  # here\n"
    for path in packages / "installed.py", "torch/_tensor.py", "tailrace/_transfer.py":
        write(path, caller)
    for path in "mine/torch/model.py", "mine/tailrace/model.py", "mine/python3.12/model.py":
        write(path, caller)
    assert (Path(__file__).parents[3] / "python/tailrace/_transfer.py").exists()
    script = """from scripted import *
import contextlib, installed, runpy, threading
cuda.scripted_start()
installed.call(upload)  # here
runpy.run_path("torch/_tensor.py")["call"](upload)  # here
runpy.run_path("tailrace/_transfer.py")["call"](upload)  # here
threading.Thread(target=upload).run()  # here
import os
for folder in "torch", "tailrace", "python3.12":
    runpy.run_path(os.path.abspath(f"mine/{folder}/model.py"))["call"](upload)
"""
    write("train.py", script)
    own = [marked(f"mine/{name}/model.py")[0] for name in ("torch", "tailrace", "python3.12")]
    assert lines_of_copies(record("venv/bin/python", "train.py")[0]) == marked("train.py") + own


def test_a_program_without_a_file_has_lines_too(python):
    trace = record(python, "-c", "from scripted import *\ncuda.scripted_start()\nupload()")[0]
    assert lines_of_copies(trace) == [("<string>", 3)]


def test_cuda_may_start_on_a_thread_while_the_main_one_waits(python):
    script = """from scripted import *
import threading
def work():
    cuda.scripted_start()
    upload()  # here
thread = threading.Thread(target=work)
thread.start()
thread.join()
"""
    write("train.py", script)
    assert lines_of_copies(record(python, "train.py")[0]) == marked("train.py")


def test_only_autograds_threads_work_for_the_line_of_the_backward_pass(python):
    backward = """from scripted import cuda
def backward():
    cuda.scripted_launch()
    cuda.scripted_upload_on(b"pt_autograd_0")
    cuda.scripted_upload_on(b"pt_data_pin")
"""
    write("torch/autograd/__init__.py", backward)
    write("torch/__init__.py", "")
    script = """from scripted import *
import torch.autograd
cuda.scripted_start()
torch.autograd.backward()  # here
cuda.scripted_launch()
cuda.scripted_upload_on(b"pt_autograd_0")
"""
    write("train.py", script)
    assert lines_of_copies(record(python, "train.py")[0]) == [*marked("train.py"), None, None]


def test_a_files_name_stays_text(python):
    names = ["caf\xe9  (1):2.py", "\u6a21\u578b.py", '\U0001f680"\\\x1b[2J\n<!--.py', "\udcff.py"]
    for name in names:
        write(name, "from scripted import *\nfor _ in range(8): upload()")
    script = f"import scripted, runpy\nscripted.cuda.scripted_start()\nfor name in {names!a}:"
    write("train.py", script + " runpy.run_path(name)")
    report = succeed("doctor", "--html", "page.html", "--", python, "train.py").stdout.decode()
    assert report.replace("\n", "").isprintable()
    assert "caf\xe9  (1):2.py:2 (aten::to)\n" in report
    assert "<!--" not in Path("page.html").read_text()
    (trace,) = record(python, "train.py")
    files = {found["source"]["file"] for found in trace["findings"]}
    assert files == {*names[:3], "\ufffd.py"}


def test_daemon_threads_forks_and_the_interpreters_end_harm_nothing(python):
    """The threads read deep stacks of library code, which the interpreter frees as it ends."""
    busy = """from scripted import cuda
def descend(depth, started):
    if depth:
        return descend(depth - 1, started)
    started.release()
    cuda.scripted_announce(1 << 30)
"""
    write("site-packages/busy.py", busy)
    script = """from scripted import *
import atexit, os, sys, threading, warnings
sys.path.append("site-packages")
import busy
warnings.simplefilter("ignore")
parent = os.getpid()
# This runs after the recorder's own callback, which ends the reading.
atexit.register(lambda: os.getpid() == parent and upload())
cuda.scripted_start()
started = threading.Semaphore(0)
for _ in range(4):
    threading.Thread(target=busy.descend, args=(900, started), daemon=True).start()
    started.acquire()
for _ in range(3):
    if not os.fork():
        cuda.scripted_announce(100)
        sys.exit(7)
    assert os.wait()[1] == 7 << 8
upload()  # here
"""
    write("train.py", script)
    (trace,) = record(python, "train.py", timeout=60)
    assert lines_of_copies(trace) == [*marked("train.py"), None]
