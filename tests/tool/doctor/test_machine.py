"""`doctor` with no argument. test_machine_verdicts.c has the link's cases."""

from pathlib import Path

import pytest
from command import report, succeed


def checks(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    found = report("doctor", env={"TAILRACE_SYSROOT": str(Path.cwd())})["checks"]
    assert all(bool(check["fix"]) == (check["verdict"] == "warning") for check in found)
    return {check["check"]: f"{check['verdict']}: {check['description']}" for check in found}


@pytest.mark.backend
@pytest.mark.gpu
def test_the_link_is_measured_where_there_is_one():
    gpus = report("info")["gpus"]
    expected = "not measured" if not gpus else "shares" if gpus[0]["integrated"] else "GB/s up"
    assert expected in report("doctor")["checks"][0]["description"]
    assert expected.encode() in succeed("doctor").stdout


@pytest.mark.backend
@pytest.mark.parametrize(("cpus", "expected"), [("0-3", "warning: 0 of"), ("4-7", "ok: 4 of")])
def test_cpus_far_from_the_gpu(cpus, expected):
    gpus = report("info")["gpus"]
    if not gpus or gpus[0]["integrated"]:
        pytest.skip("needs a GPU on PCIe")
    nodes = "sys/devices/system/node"
    numa = checks(
        {
            f"sys/bus/pci/devices/{gpus[0]['pci_address']}/numa_node": 2,
            "proc/self/status": f"Cpus_allowed_list:\t{cpus}",
            f"{nodes}/online": "0,2",
            f"{nodes}/node0/cpulist": "0-3",
            f"{nodes}/node2/cpulist": "4-7",
            f"{nodes}/node2/distance": "21 10",
        }
    )["numa"]
    assert numa.startswith(expected)
    assert ("distance 21" if cpus == "0-3" else "distance 10") in numa


@pytest.mark.parametrize(
    ("quota", "memory", "pages", "verdict"),
    [
        (250000, 512 << 20, "always madvise [never]", "warning"),
        (9000000, 64 << 30, "[always] never", "ok"),
    ],
)
def test_a_containers_limits(quota, memory, pages, verdict):
    found = checks(
        {
            "proc/self/status": "Cpus_allowed_list:\t0-95",
            "proc/meminfo": f"MemTotal: {256 << 20} kB",
            "proc/self/cgroup": "0::/",
            "proc/self/mountinfo": "30 25 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw",
            "sys/fs/cgroup/cpu.max": f"{quota} 100000",
            "sys/fs/cgroup/memory.max": memory,
            "sys/kernel/mm/transparent_hugepage/enabled": pages,
        }
    )
    assert found["cpu-quota"] == f"{verdict}: {quota / 100000:g} cores, with 96 CPUs visible"
    assert found["pinning"].startswith(verdict)
    assert found["huge-pages"].startswith(verdict)
    assert found["numa"].startswith("unknown")
