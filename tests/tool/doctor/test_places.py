"""Which line a finding names, which fix, and which process comes first."""

import json
import re
from pathlib import Path

import pytest
from command import succeed
from samples import Program, diagnose, events_of, gains, path_of

ROOT = Path(__file__).parents[3]


def places(trace):
    return [(found["site"], found["gain_seconds"]) for found in diagnose(trace)["findings"]]


def without_lines(events):
    return [event for event in events if event["name"] != "python_line"]


def uploads(*lengths_and_lines):
    program, start = Program(), 0
    for length, line in lengths_and_lines * 5:
        program.upload(start, length, line)
        start += length + 20
    return program.events


def test_a_recorded_training_loop_with_two_faulty_lines():
    """Line 12 uploads twice as much as line 13."""
    (first, much), (second, little) = places(path_of("two-lines"))
    assert [first, second] == [f"/srv/demo/train.py:{line} (aten::to)" for line in (12, 13)]
    assert much == pytest.approx(2 * little, rel=0.1)
    assert b"The same as for 1." in succeed("doctor", path_of("two-lines")).stdout


def test_the_profiler_of_pytorch_2_11_tells_where_that_loops_function_starts():
    assert [site for site, _ in places(path_of("two-lines.profiler"))] == ["train.py:11 (aten::to)"]


def test_a_pytorch_trace_of_the_first_release_keeps_its_operator():
    diagnosis = diagnose(path_of("torch-pageable.fault"))
    first = diagnosis["findings"][0]
    assert (first["site"], first["source"]) == ("aten::to_dtype_layout", None)
    assert (first["evidence"]["copies"], diagnosis["warnings"]) == (24, [])


def test_the_gains_of_lines_add_up_to_that_of_their_rule():
    events = uploads((1000, 5), (3000, 9), (2000, None))
    ((_, whole),) = places(without_lines(events))
    shares = [("train.py:9", 3 / 6), (None, 2 / 6), ("train.py:5", 1 / 6)]
    expected = [(site, pytest.approx(share * whole, rel=0.02)) for site, share in shares]
    assert places(events) == places(events[::-1]) == expected
    assert diagnose(events)["lost_seconds"] == pytest.approx(whole)


def test_lines_that_lose_little_share_one_finding():
    events = uploads((30000, 1), *((200 + line, line) for line in range(2, 42)))
    assert [site for site, _ in places(events)] == ["train.py:1", "train.py:41 and 39 other lines"]
    assert gains(events) == pytest.approx(gains(without_lines(events)))


def test_a_line_is_not_charged_for_the_kernels_that_its_copy_waits_for():
    program = Program()
    for start in range(0, 200000, 20000):
        program.launch(start, 12000, stream=7)
        program.call("cudaMemcpy", start + 10, 13010)
        copy = "Memcpy HtoD (Pageable -> Device)"
        program.add("gpu_memcpy", copy, start + 12010, 1000, bytes=2400000, stream=7)
        program.blame(1)
        program.upload(start + 13030, 6900, 2)
    findings = diagnose(program.events)["findings"]
    lost = {one["site"]: one["gain_seconds"] for one in findings if one["rule"] == "pageable"}
    assert lost["train.py:2"] == pytest.approx(6.9 * lost["train.py:1"], rel=0.1)


def test_two_lines_whose_waits_hide_each_other_are_both_named():
    program = Program()
    for start in range(0, 40000, 2000):
        program.launch(start, 1000, stream=7)
        program.call("cudaDeviceSynchronize", start + 6, 1002)
        program.blame(1)
        program.call("cudaDeviceSynchronize", start + 1010, 2)
        program.blame(2)
    (_, one), (_, other) = found = places(program.events)
    assert {site for site, _ in found} == {"train.py:1", "train.py:2"}
    assert one == pytest.approx(other, rel=0.05)


def test_the_line_that_empties_a_cache_is_blamed_for_filling_it_again():
    program = Program()
    for start in range(0, 40000, 4000):
        program.call("cudaMalloc", start, 2000)
        program.blame(3)
        program.launch(start + 2010, 1000, stream=7)
        program.call("cudaFree", start + 2020, 1900)
        program.blame(8)
    assert [site for site, _ in places(program.events)] == ["train.py:8"]


def test_a_fault_of_the_whole_program_is_one_finding():
    events = events_of("launch-blocking.fault")
    program = Program()
    for call in [event for event in events if event["name"] == "cudaLaunchKernel"]:
        program.calls = call["args"]["correlation"]
        program.blame(1 + len(program.events) // 2 % 3)
    ((site, _),) = places(events + program.events)
    assert re.fullmatch(r"train.py:\d and 2 other lines", site)


@pytest.mark.parametrize(
    ("stack", "site"),
    [
        ([("a.py(2): step", "a.py:30"), ("<built-in method to of T>", "a.py:4")], "a.py:4"),
        ([("a.py(2): step", None), ("<built-in method to of T>", None)], "a.py:2"),
        ([("a.py(2): step", "a.py:30"), ("b (1).py(7): load", "a.py:4")], "b (1).py:7"),
        ([("torch/x.py(9): to", "a.py:5"), ("<built-in method to>", "torch/x.py:11")], "a.py:5"),
        ([("threading.py(9): run", None), ("/v/site-packages/p/q.py(1): f", None)], None),
        ([("torch_tools.py(3): f", None), ("<frozen runpy>(8): _run", None)], "torch_tools.py:3"),
    ],
)
def test_the_profilers_stacks_give_the_innermost_line_of_the_users(stack, site):
    program = Program()
    program.events = uploads((1000, None))
    for depth, (name, caller) in enumerate(stack):
        arguments = {"CallFrom": caller} if caller else {}
        program.add("python_function", name, depth - 9, 6000 - 2 * depth, **arguments)
    assert [found for found, _ in places(program.events)] == [site]


@pytest.mark.parametrize(
    ("operator", "site"),
    [
        ("autograd::engine::evaluate_function: ToCopyBackward0", "a.py:6 ({})"),
        ("aten::pin_memory", "{}"),
    ],
)
def test_in_the_profilers_trace_only_autograd_works_for_the_backward_line(operator, site):
    program = Program()
    program.add("python_function", "torch/_tensor.py(5): backward", -9, 6000, CallFrom="a.py:6")
    program.add("python_function", "<built-in method run_backward of E>", -8, 5900)
    waiting = [{**event, "tid": 1} for event in program.events]
    program.events = uploads((1000, None))
    program.add("cpu_op", operator, -1, 5800)
    assert [found for found, _ in places(waiting + program.events)] == [site.format(operator)]


def test_the_process_that_loses_most_comes_first():
    names = ["mpi-helper", "scan.healthy", "solver.fault", "pageable-upload.fault"]
    paths = [str(path_of(name)) for name in names]
    report = succeed("doctor", *paths).stdout.decode()
    assert sorted(paths, key=report.index) == paths[::-1]
    traces = json.loads(succeed("doctor", "--json", *paths).stdout)["traces"]
    assert [trace["file"] for trace in traces] == paths


def test_a_fix_is_in_the_programs_language():
    def fix(name):
        return diagnose(path_of(name))["findings"][0]["fix"]

    assert "tailrace_memcpy" in fix("pageable-upload.fault")
    assert "tailrace.to_device" in fix("torch-pageable.fault") == fix("profiler.fault")


def test_each_call_that_a_fix_names_exists():
    rules = "".join(path.read_text() for path in ROOT.glob("tool/doctor/analysis/rules_*.c"))
    fixes = re.sub(r'"\s+"', "", rules)
    headers = "".join(path.read_text() for path in ROOT.glob("include/tailrace/*.h"))
    in_c = set(re.findall(r"\b(?:tailrace|TAILRACE)_\w+", fixes))
    assert in_c
    assert in_c <= set(re.findall(r"(\w+)(?:\(| = \d)", headers))
    in_python = re.findall(r"\btailrace\.(torch\.)?(\w+)", fixes)
    assert in_python
    for package, name in in_python:
        exports = ROOT / "python/tailrace" / package.rstrip(".") / "__init__.py"
        assert f'"{name}",' in exports.read_text()
