"""scripts/abi.sh, on a small library that is changed in one way at a time."""

import shutil
import subprocess
from pathlib import Path

import pytest
from installed import SOURCE, need, run

FILES = {
    "include/tailrace/ring.h": """#include <stddef.h>
typedef struct tailrace_ring tailrace_ring;
typedef enum tailrace_mode { TAILRACE_UP, TAILRACE_DOWN } tailrace_mode;
typedef struct tailrace_span { char *at; size_t length; } tailrace_span;
typedef struct tailrace_options { size_t struct_size; long slots; int flags; } tailrace_options;
""",
    "src/ring.h": "struct tailrace_ring { int used; };\n",
    "src/ring.c": """#include <tailrace/ring.h>
#include "ring.h"
int tailrace_open(tailrace_ring *ring, tailrace_options *options) { return ring->used; }
int tailrace_push(tailrace_span *span, tailrace_mode mode, size_t count) { return 0; }
int tailrace_close(void) { return 0; }
int unreleased(void) { return 0; }
""",
    "src/ring.map": "TAILRACE_0.1 { global: tailrace_*; local: *; };\n",
}
ADDITIONS = {
    "nothing": ("", ""),
    "a function": ("int tailrace_close", "int tailrace_new(void) { return 1; } int tailrace_close"),
    "a constant": ("TAILRACE_DOWN", "TAILRACE_DOWN, TAILRACE_BOTH"),
    "a field past the end": ("int flags;", "int flags; size_t depth;"),
    "a handle's inside": ("int used;", "long spare; int used;"),
    "a version node": ("local: *; };", "local: *; }; TAILRACE_0.2 { unreleased; } TAILRACE_0.1;"),
}
BREAKS = {
    "a function gone": ("int tailrace_close(void) { return 0; }", ""),
    "a parameter more": ("size_t count", "size_t count, int more"),
    "a parameter's type": ("size_t count", "int count"),
    "a constant's value": ("TAILRACE_UP,", "TAILRACE_BOTH, TAILRACE_UP,"),
    "a field in the middle": ("long slots;", "long depth; long slots;"),
    "a field in the padding": ("int flags;", "int flags; int depth;"),
    "a field's type, and one more": ("int flags;", "short flags; size_t depth;"),
    "a field in a struct without a size": ("size_t length;", "size_t length; size_t pitch;"),
    "a symbol's version": ("TAILRACE_0.1", "TAILRACE_0.2"),
}


def build(root, old="", new="", debug="-g"):
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text.replace(old, new))
    (root / "scripts").mkdir()
    shutil.copy(SOURCE / "scripts/abi.sh", root / "scripts")
    flags = (
        "-shared",
        "-fPIC",
        debug,
        f"-I{root}/include",
        f"-Wl,--version-script={root}/src/ring.map",
    )
    run("cc", *flags, root / "src/ring.c", "-o", root / "library.so")


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    need("abidw", "abidiff")
    root = tmp_path_factory.mktemp("released")
    build(root)
    run(root / "scripts/abi.sh", "renew", root / "library.so")
    return root / "src/tailrace.abi"


def check(baseline, *change, **options):
    """In another folder than the one that the baseline was made in."""
    build(Path.cwd(), *change, **options)
    shutil.copy(baseline, "src")
    return subprocess.run(["scripts/abi.sh", "check", "library.so"], capture_output=True, text=True)


@pytest.mark.parametrize("change", ADDITIONS.values(), ids=ADDITIONS)
def test_an_addition_passes(baseline, change):
    done = check(baseline, *change)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("change", BREAKS.values(), ids=BREAKS)
def test_a_break_is_refused(baseline, change):
    done = check(baseline, *change)
    assert done.returncode == 1
    assert "the ABI has changed" in done.stderr


def test_a_library_whose_types_cannot_be_seen_is_refused(baseline):
    done = check(baseline, debug="-g0")
    assert done.returncode == 1
    assert "no debug information" in done.stderr


def test_a_baseline_holds_no_path(baseline):
    for file in baseline, SOURCE / "src/tailrace.abi":
        assert "='/" not in file.read_text()
