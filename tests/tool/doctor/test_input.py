"""Traces as people save them, and files that are none."""

import gzip
import json
import random
from pathlib import Path

import pytest
from command import refuse, run, succeed
from samples import diagnose, events_of, path_of, save, text_of

SAMPLE = "allocation.fault"


def shuffled(text):
    lines = [line.rstrip(",") for line in text.splitlines()[1:-1]]
    random.Random(1).shuffle(lines)
    return "[" + ",".join(lines) + "]"


FORMS = {
    "plain": str,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte order mark": lambda text: "\ufeff" + text,
    "utf-16, as PowerShell redirects": lambda text: text.encode("utf-16"),
    "utf-16, big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "gzip in two members": lambda text: b"".join(
        gzip.compress(part.encode()) for part in (text[:999], text[999:])
    ),
    "bare array, in any order": shuffled,
    "trailing comma": lambda text: text.replace("\n]}", ",\n]}"),
    "spaces that span the reader's pieces": lambda text: text.replace(",", " " * 257 + ","),
    "deep values of no interest": lambda text: '{"x":' + "[" * 10**5 + "]" * 10**5 + "," + text[1:],
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_file_changes_nothing(form):
    assert diagnose(FORMS[form](text_of(SAMPLE))) == diagnose(path_of(SAMPLE))


@pytest.mark.parametrize(
    "spell", [repr, lambda number: f"{number:.17e}", lambda number: f'"{number}"']
)
def test_numbers_may_be_spelt_in_any_way(spell):
    kernel = '{{"dur":{},"ts":{},"cat":"kernel","ph":"X"}}'
    trace = f"[{kernel.format(spell(1.5), spell(-2.5))},{kernel.format(spell(250.25), spell(750))}]"
    assert diagnose(trace)["seconds"] == pytest.approx(1002.75e-6)


def test_nanoseconds_since_1970_are_exact():
    kernel = '{{"ph":"X","cat":"kernel","ts":1798190917724891.{},"dur":0.001}}'
    assert diagnose(f"[{kernel.format('001')},{kernel.format('004')}]")["seconds"] == 4e-9


def test_older_pytorch_names_its_categories_otherwise():
    text = text_of("profiler.fault")
    names = {
        "cuda_runtime": "Runtime",
        "kernel": "Kernel",
        "gpu_memcpy": "Memcpy",
        "gpu_memset": "Memset",
        "cpu_op": "Operator",
    }
    for new, old in names.items():
        text = text.replace(f'"cat": "{new}"', f'"cat": "{old}"')
    assert diagnose(text) == diagnose(path_of("profiler.fault"))


def test_a_pipe_is_read():
    result = succeed("doctor", "-", input=path_of(SAMPLE).read_bytes())
    assert result.stdout.startswith(b"standard input: 64 kernels")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b" \n", "is empty"),
        (b'{"name": "package", "version": 1}', 'is JSON, but not a trace: it has no "traceEvents"'),
        (b'[{"a": 1}, 2]', "is JSON, but not a trace"),
        (b'{"traceEvents": 7}', "is JSON, but not a trace"),
        (b'{"deviceProperties": [{"id"', "is cut off before its first event"),
        (b"time,name\n1,copy\n", "is not a trace: expected Chrome trace JSON"),
        (b"SQLite format 3\0", "is not a trace"),
        (b"\0" * 64, "is not a trace"),
        (b"\x1f\x8b\x08" + b"\xff" * 64, "cannot read: its gzip data is damaged"),
    ],
)
def test_what_is_no_trace_is_refused_by_name(content, cause):
    line = refuse("doctor", "--html", "page.html", save(content))
    assert line.startswith(f"tailrace: trace.json: {cause}")


def test_what_cannot_be_read_is_refused():
    assert "missing.json: cannot open: No such file" in refuse("doctor", "missing.json")
    assert ".: cannot read: Is a directory" in refuse("doctor", "--json", ".")


def test_one_bad_trace_does_not_hide_the_others():
    result = run("doctor", "--json", save("no"), path_of(SAMPLE))
    assert result.returncode == 1
    assert [trace["kernels"] for trace in json.loads(result.stdout)["traces"]] == [64]


@pytest.mark.parametrize("kept", [None, "cpu_op"])
def test_a_trace_without_gpu_work_says_so(kept):
    events = [event for event in events_of("profiler.fault") if event.get("cat", "") == kept]
    text = succeed("doctor", save({"traceEvents": events})).stdout.decode()
    assert "no GPU work" in text
    assert "nothing found" not in text


def test_work_without_its_calls_is_not_called_healthy():
    result = succeed("doctor", save([e for e in events_of(SAMPLE) if e.get("cat") == "kernel"]))
    assert b"64 of 64 pieces of GPU work lack the call" in result.stderr
    assert b"nothing found" not in result.stdout


@pytest.mark.parametrize(
    ("spoil", "warning"),
    [
        (lambda data: data[: len(data) * 3 // 4], "is cut off"),
        (lambda data: gzip.compress(data)[:-600], "is cut off"),
        (lambda data: gzip.compress(data)[:-8] + bytes(8), "gzip data is damaged"),
        (lambda data: data[: len(data) * 3 // 4] + bytes(4096), "stops being JSON at byte"),
    ],
)
def test_a_cut_off_trace_is_analysed_as_far_as_it_goes(spoil, warning):
    events = sorted(events_of(SAMPLE), key=lambda event: event.get("ts", 0))
    diagnosis = diagnose(spoil(json.dumps({"traceEvents": events}).encode()))
    assert warning in diagnosis["warnings"][0]
    assert 16 < diagnosis["kernels"] < 64
    assert diagnosis["findings"][0]["rule"] == "allocation"


@pytest.mark.parametrize(
    "damage",
    [
        '"name": "Library("test", "IMPL")\n(1): <module>"',
        '"name": "{"device": "cpu"}(12): run"',
        '"name": "sizes["]"}"',
        '"name": "one " quote"',
        '"name": "C:\\models\\"',
        '"name": "a\0b"',
        '"name": "all_reduce", "Process Group Description": ',
    ],
)
def test_what_pytorch_fails_to_escape_costs_only_that_event(damage):
    text = text_of("profiler.fault").replace('"name": "aten::zero_"', damage, 2)
    warnings = ["places that are not valid JSON are passed over: 2"]
    assert diagnose(text) == {**diagnose(path_of("profiler.fault")), "warnings": warnings}


def test_damage_that_no_event_follows_is_told_where_it_is():
    text = text_of(SAMPLE).removesuffix("]}\n")
    (warning,) = diagnose(text + "?" * 1000)["warnings"]
    assert f"stops being JSON at byte {len(text)}," in warning


def test_the_gpu_work_in_another_tools_trace_is_not_denied_in_silence():
    span = {"ph": "X", "pid": 1, "tid": 13, "ts": 0, "dur": 5, "name": "fusion"}
    assert "if another tool wrote it" in diagnose([span])["warnings"][0]


@pytest.mark.parametrize("command", [["python3", "train.py"], ["/bin/sh"]])
def test_a_command_without_its_dashes_gets_a_hint(command):
    result = run("doctor", *command)
    assert result.returncode == 1
    assert result.stderr.endswith(b"a program to record, put -- before it\n")


def test_two_traces_in_one_file_get_a_warning():
    assert "stops being JSON" in diagnose(text_of(SAMPLE) * 2)["warnings"][0]


@pytest.mark.parametrize("processes", [(700, 701), ("rank 0", "rank 1")])
def test_a_trace_merged_from_several_processes_is_refused(processes):
    events = [{**event, "pid": pid} for pid in processes for event in events_of(SAMPLE)]
    assert "several processes" in refuse("doctor", save(events))
    assert diagnose(events[: len(events) // 2]) == diagnose(events_of(SAMPLE))


def test_unusable_events_and_lost_records_are_counted():
    kernel = {"ph": "X", "cat": "kernel", "ts": 1, "dur": 1}
    spoilt = [{"ts": None}, {"dur": -1}, {"ts": 1e300}, {"args": {"device": 64}}]
    loss = {"ph": "M", "name": "cuda_loss", "args": {"dropped": 12}}
    diagnosis = diagnose([*events_of(SAMPLE), loss, *({**kernel, **one} for one in spoilt)])
    assert diagnosis["kernels"] == 64
    assert [warning.split(": ")[1] for warning in diagnosis["warnings"]] == ["4", "12"]


def test_names_stay_text_in_the_terminal():
    site = "\x1b[2J\u202e %s \U0001f680 \ud800\n"
    events = events_of(SAMPLE)
    for event in events:
        if "site" in event["args"]:
            event["args"]["site"] = site
    assert diagnose(events)["findings"][0]["site"] == site.replace("\ud800", "\ufffd")
    text = succeed("doctor", "trace.json").stdout.decode()
    assert "\\x1b[2J\\xe2\\x80\\xae %s \U0001f680 \ufffd\\x0a" in text
    assert text.replace("\n", "").isprintable()


def test_scrambled_traces_get_a_sane_report():
    generator = random.Random(8)
    values = [0, 1, 2, 7, 13, -1, 63, 2**32, 2**61, 1e15, 0.5, None, "x", [], {}]
    names = [
        "pageable-async.fault",
        "issue-order.fault",
        "scan.healthy",
        "server.fault",
        "camera.fault",
        "two-lines",
    ]
    paths = []
    for number in range(60):
        events = events_of(generator.choice(names))
        for event in generator.choices(events, k=40):
            fields = generator.choice([event, event["args"]])
            key = generator.choice([key for key in fields if key not in ("args", "pid")])
            other = generator.choice(events)
            fields[key] = generator.choice(
                [{**other, **other["args"]}.get(key), generator.choice(values)]
            )
        paths.append(Path(f"{number}.json"))
        paths[-1].write_text(json.dumps(events))
    traces = json.loads(succeed("doctor", "--json", "--html", "page.html", *paths).stdout)["traces"]
    assert len(traces) == len(paths)
    for trace in traces:
        assert all(found["gain_seconds"] > 0 for found in trace["findings"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--"], "expected a command"),
        (["trace.json", "--", "true"], "not both"),
        (["--html", "page.html"], "needs a trace"),
        (["--html", "./trace.json", "trace.json"], "would overwrite the trace"),
        (["--html", "trace.json", "other.json"], "expected a name for the page"),
        (["--html", "rank0.json.gz", "trace.json"], "expected a name for the page"),
        (["--trace-dir", "missing", "--", "true"], "expected a folder"),
    ],
)
def test_wrong_usage(arguments, cause):
    save("[]")
    result = run("doctor", *arguments)
    assert result.returncode == 2
    assert cause in result.stderr.decode()
