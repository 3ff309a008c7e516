"""tailrace bench runs, and reports every way. No test looks at a speed."""

import pytest
from command import report, succeed


def test_every_suite_reports_positive_times():
    results = report("bench", "copy", "transpose", "memory", "--quick")
    assert results["copy"]
    for case in results["copy"]:
        for way in ("tailrace", "driver"):
            timing = case[way]
            assert 0 < timing["fastest_seconds"] <= timing["seconds"] <= timing["slowest_seconds"]
    assert {"driver", "standard", "zero-copy"} <= {way["way"] for way in results["transpose"]}
    kinds = {row["kind"]: row for row in results["memory"] if "kind" in row}
    assert "cpu_read" not in kinds["device"]
    assert kinds["mapped"]["gpu_read"]["bytes_per_second"] > 0


@pytest.mark.backend
def test_the_pack_suite_checks_every_way_and_its_weights_shrink():
    (case,) = report("bench", "pack", "--quick")["pack"]
    assert 0.69 < case["stored_bytes"] / case["bytes"] < 0.74
    for way in ("pinned", "team", "weights_packing", "packed_pinned", "float32", "float64"):
        assert case[way]["seconds"] > 0


@pytest.mark.backend
def test_the_memory_table_says_when_it_is_simulated_and_leaves_managed_out():
    text = succeed("bench", "memory", "--quick").stdout.decode()
    assert ("simulated" in text) == ("cuda back end" in text)
    assert "write-combined" in text
    assert "managed" not in text


def test_the_sort_suite_has_its_floor_and_leaves_no_file(folder):
    results = report("bench", "sort", "--quick", env={"TMPDIR": str(folder)})["sort"]
    warm = {row["way"]: row for row in results if not row["cold"]}
    floor = warm["start-and-read"]["seconds"] + min(
        warm[way]["seconds"] for way in ("write", "mapped-write")
    )
    for way in ("sort", "budget"):
        assert warm[way]["share_of_floor"] == pytest.approx(floor / warm[way]["seconds"], 1e-3)
    assert list(folder.iterdir()) == []
