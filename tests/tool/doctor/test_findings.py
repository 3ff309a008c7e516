"""The rules, on traces of the programs in bench/doctor, and on edited ones for other GPUs."""

import json

import pytest
from cases import CASES
from command import succeed
from samples import TRACES, Program, diagnose, events_of, gains, path_of, text_of

SECONDS = json.loads((TRACES / "seconds.json").read_text())  # measured without the recorder
FAULTS = [case for case in CASES if f"{case.name}.healthy" in SECONDS]


@pytest.mark.parametrize("case", FAULTS, ids=lambda case: case.name)
def test_the_fault_is_ranked_first_with_its_gain_and_the_healthy_run_has_none(case):
    diagnosis = diagnose(path_of(f"{case.name}.fault"))
    first = diagnosis["findings"][0]
    assert first["rule"] in case.rules
    assert first["site"]
    estimates = [found["gain_seconds"] for found in diagnosis["findings"]]
    assert estimates == sorted(estimates, reverse=True)
    measured = SECONDS[f"{case.name}.fault"] - SECONDS[f"{case.name}.healthy"]
    assert sum(estimates) == pytest.approx(measured, rel=0.3)
    assert succeed("doctor", path_of(f"{case.name}.healthy")).stdout.endswith(b": nothing found\n")


def test_a_download_that_only_waits_for_earlier_kernels_is_no_fault():
    events = events_of("download-after-kernels.fault")
    diagnosis = diagnose(events)
    in_downloads = sum(event["dur"] for event in events if event["name"] == "cudaMemcpy") * 1e-6
    assert in_downloads > 0.8 * diagnosis["seconds"]
    assert diagnosis["findings"] == []


@pytest.mark.parametrize("name", ["cache-config", "graph-replay"])
def test_what_costs_nothing_on_this_gpu_is_not_reported(name):
    assert gains(path_of(f"{name}.fault")) == {}


def test_the_evidence_is_what_the_trace_holds():
    copies = [
        event for event in events_of("pageable-upload.fault") if event.get("cat") == "gpu_memcpy"
    ]
    (found,) = diagnose(path_of("pageable-upload.fault"))["findings"]
    evidence = found["evidence"]
    assert (evidence["call"], evidence["calls"], evidence["bytes"]) == ("cudaMemcpy", 16, 1 << 30)
    assert evidence["copy_seconds"] == pytest.approx(sum(copy["dur"] for copy in copies) * 1e-6)
    assert found["site"].startswith("pageable_uploads (planted+0x")


def test_the_pytorch_profilers_export_is_read():
    first = diagnose(path_of("profiler.fault"))["findings"][0]
    assert (first["rule"], first["site"]) == ("pageable", "aten::to")
    measured = SECONDS["torch-pageable.fault"] - SECONDS["torch-pageable.healthy"]
    assert sum(gains(path_of("profiler.fault")).values()) == pytest.approx(measured, rel=0.3)
    assert gains(path_of("profiler.healthy")) == {}


def test_two_waits_in_one_loop_share_the_time():
    found = gains(path_of("library-call.fault"))
    assert set(found) == {"allocation", "device-wait"}
    assert (
        sum(found.values())
        < diagnose(path_of("library-call.fault"))["seconds"]
        - SECONDS["library-call.healthy"] * 0.95
    )


def test_two_waits_that_hide_each_other_are_both_found():
    events = events_of("device-wait.fault")
    for wait in [event for event in events if event["name"] == "cudaDeviceSynchronize"]:
        events.append(
            {**wait, "name": "cudaFree", "ts": wait["ts"] + wait["dur"], "dur": 1, "args": {}}
        )
    findings = diagnose(events)["findings"]
    assert {found["rule"]: found["only_with"] for found in findings} == {
        "allocation": "device-wait",
        "device-wait": "allocation",
    }
    alone = gains(path_of("device-wait.fault"))["device-wait"]
    assert sum(found["gain_seconds"] for found in findings) == pytest.approx(alone, rel=0.05)


def test_a_cache_configuration_is_a_fault_where_it_waits():
    text = text_of("device-wait.fault").replace("cudaDeviceSynchronize", "cudaDeviceSetCacheConfig")
    alone = gains(path_of("device-wait.fault"))["device-wait"]
    assert gains(text) == {"cache-config": pytest.approx(alone, rel=0.05)}


def test_a_device_wait_for_a_result_that_the_host_reads_is_needed():
    events = events_of("download-after-kernels.fault")
    for call in [event for event in events if event["name"] == "cudaMemcpy"]:
        events.append(
            {
                **call,
                "name": "cudaDeviceSynchronize",
                "ts": call["ts"] + 4,
                "dur": call["dur"] - 4,
                "args": {},
            }
        )
        call.update(name="cudaMemcpyAsync", dur=3)
    assert gains(json.dumps(events).replace("Pageable", "Pinned")) == {}


def test_allocations_that_are_never_freed_are_no_fault():
    assert (
        gains([event for event in events_of("allocation.fault") if event["name"] != "cudaFree"])
        == {}
    )


def test_blocking_launches_show_without_the_variable():
    text = text_of("launch-blocking.fault")
    assert '"launchBlocking":true' in text
    assert gains(text.replace('"launchBlocking":true,', "")) == gains(text)


@pytest.mark.parametrize(
    ("name", "discrete", "integrated"),
    [
        ("pageable-upload.healthy", '"integrated":false', '"integrated":true'),
        (
            "profiler.fault",
            '"computeMajor": 9, "computeMinor": 0',
            '"computeMajor": 8, "computeMinor": 7',
        ),
    ],
)
def test_copies_on_a_gpu_that_shares_the_hosts_memory(name, discrete, integrated):
    found = gains(text_of(name).replace(discrete, integrated))
    copying = sum(event["dur"] for event in events_of(name) if event.get("cat") == "gpu_memcpy")
    assert found == {"shared-memory": pytest.approx(copying * 1e-6, rel=0.1)}


def test_one_copy_engine_leaves_less_to_overlap():
    text = text_of("no-overlap.fault")
    assert (
        0
        < gains(text.replace('"copyEngines":3', '"copyEngines":1'))["no-overlap"]
        < gains(text)["no-overlap"]
    )


def test_a_second_gpu_is_not_waited_for():
    events = events_of("device-wait.fault")
    launch = next(event for event in events if event["name"] == "cudaLaunchKernel")
    place = {"device": 1, "stream": 99, "correlation": 10**9}
    events += [
        {**launch, "ts": launch["ts"] - 50, "dur": 5, "args": place},
        {**launch, "cat": "kernel", "ts": launch["ts"] - 40, "dur": 30000, "args": place},
    ]
    assert gains(events) == pytest.approx(gains(path_of("device-wait.fault")), rel=0.02)


def test_a_copy_that_may_have_waited_for_an_event_is_not_blamed_on_the_order():
    events = events_of("issue-order.fault")
    launch = next(event for event in events if event["name"] == "cudaLaunchKernel")
    events.append(
        {**launch, "name": "cudaStreamWaitEvent", "ts": launch["ts"] - 5, "dur": 1, "args": {}}
    )
    assert "issue-order" not in gains(events)


@pytest.mark.parametrize(("gpus", "expected"), [(1, ["small-copies"]), (8, [])])
def test_small_copies_to_different_gpus_cannot_become_one(gpus, expected):
    program = Program()
    for start in range(0, 20000, 100):
        for i in range(8):
            place = {"device": i % gpus, "stream": 7 + i}
            program.small_copy("HtoD", start + 6 * i, start + 6 * i + 6, **place)
            program.launch(start + 50 + 6 * i, 3, **place)
    assert list(gains(program.events)) == expected


@pytest.mark.parametrize(
    ("downloads", "upload_stream", "expected"),
    [(False, 13, ["blocking-copy"]), (False, 14, []), (True, 13, [])],
)
def test_a_wait_for_other_work_does_not_make_an_upload_blocking(downloads, upload_stream, expected):
    program = Program()
    for start in range(0, 42000, 2100):
        program.launch(start, 1000, stream=13)
        if downloads:
            program.small_copy("DtoH", start + 6, start + 1007, stream=13)
        begins = start + (1010 if upload_stream == 13 else 18)
        program.small_copy("HtoD", start + 12, begins, stream=upload_stream)
        program.wait(start + 18, 996, stream=13)
    assert list(gains(program.events)) == expected


def test_a_driver_call_inside_the_runtimes_is_counted_once():
    events = events_of("allocation.fault")
    driver = {"cat": "cuda_driver", "name": "cuMemFree"}
    inner = [
        {**free, **driver, "ts": free["ts"] + 0.5, "dur": free["dur"] - 1}
        for free in events
        if free["name"] == "cudaFree"
    ]
    plain, nested = (diagnose(trace)["findings"][0] for trace in (events, events + inner))
    assert nested["evidence"] == plain["evidence"]


def test_a_long_pause_that_a_fault_causes_counts_in_the_total():
    program = Program()
    for start in range(0, 10**7, 10**6):
        program.call("cudaHostRegister", start, 300000)
        program.launch(start + 300000, 5000, stream=7)
        program.wait(start + 300010, 5000, stream=7)
        program.call("cudaHostUnregister", start + 305020, 150000)
    diagnosis = diagnose(program.events)
    assert gains(program.events) == {"pinning": pytest.approx(9 * 0.45)}
    assert diagnosis["seconds"] == pytest.approx(9 * 0.45 + 10 * 0.005)


def test_the_report_owns_up_to_the_pauses_that_it_does_not_count():
    program = Program()
    for start in range(0, 10**7, 10**6):
        program.launch(start, 5000, stream=7)
    assert diagnose(program.events)["pause_seconds"] == pytest.approx(9 * 0.995)
    text = succeed("doctor", "trace.json").stdout
    assert b"in 50 ms, not counting 9.0 s of long pauses: nothing found" in text


def pageable_copies(name, direction, early=0, late=0):
    """Eight copies of 5 ms. The first call starts early, and the last one returns late."""
    program = Program()
    for number in range(8):
        start = 50000 + 5020 * number
        before, after = early * (number == 0), late * (number == 7)
        program.call(name, start - before, before + 5015 + after)
        copy = f"Memcpy {direction} (Pageable)"
        program.add("gpu_memcpy", copy, start + 5, 5000, bytes=32 << 20, stream=7)
    return program.events


@pytest.mark.parametrize(
    ("name", "direction", "outside"),
    [
        ("cudaMemcpy", "HtoD", {"early": 40000}),
        ("cudaMemcpyAsync", "HtoD", {"early": 40000}),
        ("cudaMemcpy", "DtoH", {"late": 40000}),
    ],
)
def test_time_before_the_first_work_or_after_the_last_is_no_gain(name, direction, outside):
    expected = gains(pageable_copies(name, direction))
    assert 0.01 < expected["pageable"] < 0.04
    assert gains(pageable_copies(name, direction, **outside)) == pytest.approx(expected, rel=0.01)


def test_a_pause_before_a_faulty_copy_starts_counts_in_the_total():
    program = Program()
    for start in range(0, 4 * 10**6, 10**6):
        program.call("cudaMemcpyAsync", start)
        copy = "Memcpy HtoD (Pageable)"
        program.add("gpu_memcpy", copy, start + 500000, 5000, bytes=32 << 20, stream=7)
        program.wait(start + 10, 505000, stream=7)
    assert 0 < gains(program.events)["pageable"] <= diagnose(program.events)["seconds"]
