"""tailrace info, on this machine and on made-up sysfs trees."""

import os
import re
from pathlib import Path

import pytest
from command import report, succeed


@pytest.mark.gpu
def test_the_table_and_the_json_agree():
    info = report("info")
    text = succeed("info").stdout.decode()
    assert text.startswith(f"Back end: {info['backend']}")
    assert (info["backend"] == "host") == (info["gpus"] == []) == bool(info["host_reason"])
    for gpu in info["gpus"]:
        assert f"GPU {gpu['device']}: {gpu['name']}\n" in text
        assert re.search(rf"copy engines +{gpu['copy_engines']} ", text)
        assert re.search(rf"integrated +{'yes' if gpu['integrated'] else 'no'} ", text)
    assert info["host"]["cores"] == len(os.sched_getaffinity(0))
    assert info["copies"]
    for copy in info["copies"]:
        assert copy["description"] in text


def test_options_and_ranks_show():
    options = {"TAILRACE_THREADS": "3", "TAILRACE_PINNED_MAX": "1.5g", "LOCAL_WORLD_SIZE": "4"}
    host = report("info", env=options)["host"]
    assert (host["threads"], host["pinned_max_bytes"], host["ranks"]) == (3, 3 << 29, 4)


def link_files(prefix, speed, width):
    return {f"{prefix}_link_speed": speed, f"{prefix}_link_width": width}


IDLE = {
    **link_files("current", "2.5 GT/s PCIe", 16),
    **link_files("max", "32.0 GT/s PCIe", 16),
    "numa_node": 1,
}
HIDDEN = {
    **link_files("current", "Unknown", 0),
    **link_files("max", "Unknown", 255),
    "numa_node": -1,
}
OLD_SLOT = {**IDLE, **link_files("../max", "8 GT/s", 16)}


@pytest.mark.backend
@pytest.mark.parametrize(
    ("sysfs", "expected", "shown"),
    [
        (IDLE, (1, 16, 5, 16, 1), "PCIe 5 x16 .* 63.0 GB/s"),
        (OLD_SLOT, (1, 16, 3, 16, 1), "PCIe 3 x16 .* 15.8 GB/s"),
        (HIDDEN, (None,) * 5, "link at most +unknown"),
        ({}, (None,) * 5, "link at most +unknown"),
    ],
)
def test_the_link_is_read_from_sysfs(folder, sysfs, expected, shown):
    gpus = report("info")["gpus"]
    if not gpus or gpus[0]["integrated"] or gpus[0]["host_page_tables"]:
        pytest.skip("needs a GPU whose data crosses PCIe")
    device = Path("sys/bus/pci/devices", gpus[0]["pci_address"])
    device.mkdir(parents=True)
    for name, value in sysfs.items():
        (device / name).write_text(f"{value}\n")

    root = {"TAILRACE_SYSROOT": str(folder)}
    gpu = report("info", env=root)["gpus"][0]
    keys = ("generation", "lanes", "max_generation", "max_lanes")
    assert (*(gpu["link"][key] for key in keys), gpu["numa_node"]) == expected
    assert re.search(shown, succeed("info", env=root).stdout.decode())


@pytest.mark.backend
def test_memory_shows_nvidias_estimate_beside_the_budget(folder):
    (folder / "proc").mkdir()
    fields = {"MemTotal": 8000, "MemFree": 1000, "MemAvailable": 6000, "NvMapMemUsed": 2000}
    lines = [f"{name}: {mib * 1024} kB\n" for name, mib in {**fields, "SwapFree": 4000}.items()]
    (folder / "proc/meminfo").write_text("".join(lines))
    env = {"TAILRACE_SYSROOT": str(folder)}
    gpus = report("info", env=env)["gpus"]
    if not gpus:
        pytest.skip("the host back end has no GPU")
    gpu = gpus[0]
    text = succeed("info", env=env).stdout.decode()
    if gpu["integrated"]:
        assert (gpu["allocatable_estimate_bytes"], gpu["budget_bytes"]) == (7000 << 20, 4500 << 20)
        assert re.search(r"allocatable +6.8 GiB", text)
    else:
        assert gpu["allocatable_estimate_bytes"] is None
        assert gpu["budget_bytes"] == gpu["memory_bytes"] // 10 * 9
    assert len(gpu["kinds"]) == 7
    old = gpu["compute_capability"] == "6.2"
    assert gpu["kinds"]["pinned"]["cpu"] == ("uncached" if old else "cached")
    for kind, sides in gpu["kinds"].items():
        assert re.search(rf"{kind} +{sides['cpu']} +{sides['gpu']}\n", text)
