"""`durable` reaches the system. The C tests check the order of the flushes."""

import subprocess
from pathlib import Path

import pytest
from support import run_python

SPY = """
#include <sys/stat.h>
#include <unistd.h>
int fsync(int fd)
{
    struct stat facts;
    return fstat(fd, &facts) || write(1, S_ISDIR(facts.st_mode) ? "folder " : "file   ", 7) < 0;
}
int fdatasync(int fd) { return fsync(fd); }
"""


@pytest.mark.parametrize(
    "call",
    [
        'tailrace.save("a.npy", np.ones(3), durable={})',
        'tailrace.save("a.safetensors", dict(a=np.ones(3)), durable={})',
        'tailrace.map(lambda x: x, np.ones(3), "a.npy", durable={})',
    ],
)
def test_durable_flushes_the_file_and_its_folder(call):
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "spy.so"],
        input=SPY,
        text=True,
        check=True,
    )
    spy = str(Path("spy.so").absolute())
    assert run_python(call.format(False), LD_PRELOAD=spy) == ""
    next(Path().glob("a.*")).unlink()
    flushed = run_python(call.format(True), LD_PRELOAD=spy).split()
    assert (flushed[0], flushed[-1]) == ("file", "folder")
