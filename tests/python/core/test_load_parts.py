"""load's dtype, slices, rename and progress, and .npz files."""

import gc
import io
import os
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from support import MIB, SIMULATED, assert_same, noise, numbers, run_python

import tailrace
from tailrace import _new_arrays

pytestmark = pytest.mark.usefixtures("no_leak")

SAVERS = {
    "m.safetensors": tailrace.save,
    "m.npz": lambda path, arrays: np.savez(path, **arrays),
    "small.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
}


@pytest.fixture
def arrays():
    return {"w": numbers((7, 9, 300)), "mask": numbers(5, bool), "ids": numbers((4, 2), "i8")}


@pytest.fixture(params=SAVERS)
def path(request, arrays):
    SAVERS[request.param](request.param, arrays)
    return request.param


def random_index(generator, shape):
    def bound(extent):
        return generator.choice([None, *range(-extent - 2, extent + 2, extent // 7)])

    items = [
        int(generator.integers(-n, n))
        if generator.random() < 0.2
        else slice(bound(n), bound(n), generator.choice([None, 1, 2, 5, -1, -3]))
        for n in shape
    ]
    first = generator.integers(len(items) + 1)
    items[first : first + generator.integers(2)] = [...]
    items.insert(generator.integers(len(items) + 1), None)
    return tuple(items)


@pytest.mark.backend
@pytest.mark.parametrize("kind", ["device", "pitched", "pageable"])
def test_slices_are_numpys(path, arrays, kind):
    generator = np.random.default_rng(3)
    for dtype in ["f4", "f2", "f8"] * 8:
        index = random_index(generator, arrays["w"].shape)
        found = tailrace.load(path, keys=["w"], slices={"w": index}, dtype=dtype, kind=kind)
        assert_same(found["w"], np.array(arrays["w"][index], dtype))


@pytest.mark.parametrize("stored", [">f4", ">f8", "<f2", ">c8", ">U3", "i4,>f2"])
@pytest.mark.parametrize("order", "CF")
def test_a_npy_file_is_sliced_in_any_order_of_bytes_and_axes(stored, order):
    array = np.array(numbers((40, 50), "i4").astype(stored), order=order)
    np.save("a.npy", array)
    expected = array[30:3:-2, 5:]
    if not expected.dtype.names:
        expected = expected.astype("f4" if array.dtype.kind == "f" else stored.replace(">", "<"))
    assert_same(tailrace.load("a.npy", slices=np.s_[30:3:-2, 5:], dtype="f4"), expected)


def test_only_floats_are_cast(path, arrays):
    found = tailrace.load(path, dtype="float16")
    for name, array in (arrays | {"w": arrays["w"].astype("f2")}).items():
        assert_same(found[name], array)


def test_ranks_that_do_not_divide_the_rows_lose_none(path, arrays):
    def share(rank):
        def index(name, shape):
            each = -(-shape[0] // 5)
            return np.s_[rank * each : (rank + 1) * each] if name == "w" else None

        return tailrace.load(path, "numpy", slices=index)

    shares = [share(rank) for rank in range(5)]
    assert shares[-1]["w"].shape == (0, 9, 300)
    assert_same(np.concatenate([own["w"] for own in shares]), arrays["w"])
    assert_same(shares[-1]["ids"], arrays["ids"])


def test_a_slice_is_cast_into_a_view_under_its_new_name(path, arrays):
    whole = tailrace.to_device(np.zeros((7, 2, 600), "f2"))
    chosen = {"slices": {"w": np.s_[:, 3:5]}, "rename": {"w": "v"}, "dtype": "f2"}
    tailrace.load(path, out={"v": whole[:, :, ::2]}, **chosen)
    expected = np.zeros((7, 2, 600), "f2")
    expected[:, :, ::2] = arrays["w"][:, 3:5]
    assert_same(whole, expected)
    assert set(tailrace.load(path, keys=["w", "ids"], rename=str.upper)) == {"W", "IDS"}


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"slices": {"w": 7}}, IndexError, "'w': index 7 is out of bounds"),
        ({"slices": {"w": np.s_[:, :, :, :]}}, IndexError, "'w': too many indices"),
        ({"slices": {"w": np.s_[..., 1, ...]}}, IndexError, "single ellipsis"),
        ({"slices": {"w": np.s_[::0]}}, ValueError, "'w': slice step cannot be zero"),
        ({"slices": {"w": np.s_[0.5:]}}, TypeError, "'w': slice indices must be integers"),
        ({"slices": {"w": np.arange(2)}}, IndexError, "only integers, slices"),
        ({"slices": {"x": 0}}, KeyError, "has no tensor 'x'"),
        ({"slices": np.s_[:2]}, TypeError, "a dict or a function"),
        ({"rename": {"x": "y"}}, KeyError, "has no tensor 'x'"),
        ({"rename": {"w": "ids"}}, tailrace.InvalidArgumentError, "both be named 'ids'"),
    ],
)
def test_a_bad_request_names_the_file_and_the_cause(path, arguments, error, words):
    with pytest.raises(error, match=words) as caught:
        tailrace.load(path, **arguments)
    assert path in str(caught.value)


def test_a_dtype_that_is_no_float_is_refused(path):
    with pytest.raises(tailrace.InvalidArgumentError, match="not int8"):
        tailrace.load(path, dtype="int8")


@pytest.mark.parametrize("batch", [1, 1000])
def test_progress_reaches_the_total_and_can_stop_the_load(path, arrays, monkeypatch, batch):
    monkeypatch.setattr(_new_arrays, "_BATCH_ARRAYS", batch)
    calls = []
    found = tailrace.load(path, dtype="f2", progress=lambda *call: calls.append(call))
    total = sum(array.nbytes for array in found.values())
    assert (calls[-1], calls) == ((total, total), sorted(calls))
    assert_same(found["w"], arrays["w"].astype("f2"))
    with pytest.raises(ZeroDivisionError):
        tailrace.load(path, progress=lambda done, total: done / 0)


def test_arrays_are_filled_while_later_ones_are_made(monkeypatch):
    monkeypatch.setattr(_new_arrays, "_BATCH_ARRAYS", 3)
    monkeypatch.setattr(_new_arrays, "_MAX_EARLY_BYTES", 30_000)
    many = {f"t{n}": noise(n * 37 % 20_000) for n in range(1000)}
    tailrace.save("m.safetensors", many)
    for name, found in tailrace.load("m.safetensors").items():
        assert_same(found, many[name])


def test_ctrl_c_waits_for_the_thread_that_fills_the_arrays(arrays):
    tailrace.save(path := "m.safetensors", arrays)
    program = f"""
        from tailrace import _new_arrays
        _new_arrays._BATCH_ARRAYS = 1
        describe, begun, ended = _new_arrays.describe, threading.Event(), []

        def after_the_thread(part, *rest):
            assert part.name == first or begun.wait(10)
            return describe(part, *rest)

        def interrupt(*_):
            begun.set()
            for _ in range(2):
                time.sleep(0.05)
                os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.05)
            ended.append(True)

        first = next(iter(tailrace.load({path!r})))
        _new_arrays.describe = after_the_thread
        try:
            tailrace.load({path!r}, progress=interrupt)
        except KeyboardInterrupt:
            print(ended)
    """
    assert run_python(program) == "[True]"


@pytest.mark.parametrize(
    "arguments", [{"dtype": "f2"}, {"slices": np.s_[:, :1000]}, {"slices": np.s_[:, ::2]}]
)
def test_a_file_that_is_cut_after_it_was_opened_is_an_error(arguments, monkeypatch):
    np.save("a.npy", numbers((300, 4000)))
    read = _new_arrays.read_described

    def cut_and_read(*given):
        os.truncate("a.npy", 2 * MIB)
        read(*given)

    monkeypatch.setattr(_new_arrays, "read_described", cut_and_read)
    with pytest.raises(tailrace.BadFileError, match=r"a\.npy: "):
        tailrace.load("a.npy", **arguments)


def test_neighbours_share_their_reads_into_host_memory():
    def reads():
        return int(Path("/proc/self/io").read_text().split("syscr:")[1].split()[0])

    if not Path("/proc/self/io").exists():
        pytest.skip("the kernel does not count reads")
    many = {f"t{n}": noise(100 + n % 3) for n in range(10_000)}
    tailrace.save("m.safetensors", many)
    before = reads()
    found = tailrace.load("m.safetensors", "numpy", keys=lambda name: name[-1] != "7")
    assert reads() - before < 100
    assert gc.isenabled()
    assert all(np.array_equal(found[name], many[name]) for name in found)


def test_a_load_into_host_memory_starts_no_cuda_and_works_after_a_fork(path):
    program = f"""
        def read():
            out = {{"w": np.empty((300, 2), "f8").T}}
            tailrace.load({path!r}, out=out, dtype="f8", slices={{"w": np.s_[1, :2]}})
            return np.array_equal(tailrace.load({path!r}, device="cpu")["w"][1, :2], out["w"])

        print(read(), "libcuda" in open("/proc/self/maps").read(), flush=True)
        tailrace.load({path!r})
        if os.fork() == 0:
            print(read(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(program).split() == ["True", "False", "True"]


@pytest.mark.skipif(SIMULATED, reason="the simulated device's memory is the host's")
def test_casts_and_slices_take_little_host_memory():
    shape = 6144, 8192
    np.lib.format.open_memmap("a.npy", "w+", "f8", shape)  # 384 MiB of zeros, which take no room
    program = f"""
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10

        out = tailrace.to_device(np.ones(({shape[0]}, {shape[1] - 1}), "f2"))
        before = peak()
        tailrace.load("a.npy", out=out[::-1], dtype="f2", slices=np.s_[:, 1:])
        print(peak() - before, not tailrace.to_host(out).view("u2").any())
    """
    added, right = run_python(program).split()
    assert (int(added) <= 256 * MIB, right) == (True, "True")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_npz_file_gives_what_numpy_reads(save):
    arrays = {
        "big": noise(3 * MIB + 1),
        "fortran": np.asfortranarray(numbers((5, 6))),
        "swapped": numbers(9, ">i4"),
        "none": numbers((0, 3)),
        "a/é.npy": np.array("text"),
        "fields": noise(4, "i2,f8"),
    }
    save("m.npz", objects=np.array([{}]), **arrays)
    with zipfile.ZipFile("m.npz", "a") as archive:
        archive.writestr("README", "not an array")
    found = tailrace.load(".", keys=lambda name: name != "objects")
    assert list(found) == list(arrays)
    for name, array in (arrays | {"swapped": arrays["swapped"].astype("<i4")}).items():
        assert_same(found[name], array)
    with pytest.raises(tailrace.UnsupportedError, match=r"m\.npz: 'objects'.*pickle"):
        tailrace.load("m.npz")
    save("m.npz")
    assert tailrace.load("m.npz") == {}


def npy_bytes(array):
    np.save(written := io.BytesIO(), array)
    return written.getvalue()


def write_member(contents, method=zipfile.ZIP_DEFLATED, size=None, checksum=None):
    with zipfile.ZipFile("m.npz", "w", method) as archive:
        archive.writestr("w.npy", contents)
    data = bytearray(Path("m.npz").read_bytes())
    for value, offset in (checksum, 16), (size, 24):
        if value is not None:
            struct.pack_into("<I", data, data.rindex(b"PK\1\2") + offset, value)
    Path("m.npz").write_bytes(data)


SOUND = npy_bytes(noise(100_000))
LONG = SOUND + bytes(20 * MIB)


@pytest.mark.parametrize(
    ("member", "words"),
    [
        ({"contents": LONG}, "inflates past"),
        ({"contents": LONG, "size": len(SOUND)}, "inflates past"),
        ({"contents": LONG, "size": len(SOUND), "checksum": zlib.crc32(SOUND)}, "inflates past"),
        ({"contents": SOUND[:-5], "size": len(SOUND)}, "less than its stated size"),
        ({"contents": SOUND, "size": 1 << 31}, "cannot have its stated size"),
        ({"contents": SOUND, "checksum": 1}, "Bad CRC"),
        ({"contents": SOUND[:-5], "method": zipfile.ZIP_STORED}, "its array needs"),
        ({"contents": SOUND[:40]}, "cut off"),
    ],
)
@pytest.mark.parametrize("slices", [None, {"w": 0}])
def test_a_bad_member_is_refused(member, words, slices):
    write_member(**member)
    before = tailrace.memory_stats().used
    with pytest.raises(tailrace.BadFileError, match=rf"m\.npz: 'w\.npy'.*{words}") as caught:
        tailrace.load("m.npz", slices=slices)
    assert (tailrace.memory_stats().used, caught.tb is not None) == (before, True)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_any_damage_to_an_archive_gives_a_clear_error_or_an_array(method):
    write_member(npy_bytes(numbers(6)), method)
    sound = Path("m.npz").read_bytes()
    for length in range(4, len(sound), 7):
        Path("m.npz").write_bytes(sound[:length])
        with pytest.raises(tailrace.BadFileError, match=r"m\.npz.*cut off"):
            tailrace.load("m.npz")
    messages = []
    for at in range(len(sound)):
        Path("m.npz").write_bytes(sound[:at] + bytes([sound[at] ^ 0xC1]) + sound[at + 1 :])
        try:
            tailrace.load("m.npz")
        except (tailrace.BadFileError, tailrace.UnsupportedError) as error:
            messages.append(str(error))
    assert messages
    assert all(message.startswith("m.npz") for message in messages)


def test_slices_is_asked_only_about_what_is_read(path, arrays):
    def columns(name, _shape):
        return {"ids": np.s_[:, 1]}[name]

    expected = arrays["ids"][:, 1]
    assert_same(tailrace.load(path, "numpy", keys=["ids"], slices=columns)["ids"], expected)
    for name in "ids", "other":
        out = {name: np.zeros(4, "i8")}
        tailrace.load(path, out=out, slices=columns, rename={"ids": name})
        assert_same(out[name], expected)


def test_the_cpu_may_have_a_number(path, arrays):
    assert_same(tailrace.load(path, device="cpu:0")["ids"], arrays["ids"])
    with tailrace.safe_open(path, "np", "cpu:0") as opened:
        assert_same(opened.get_tensor("ids"), arrays["ids"])


OLD_TORCH = """
import types

uint8, asked = "uint8", []
cuda = types.SimpleNamespace(
    OutOfMemoryError=RuntimeError,  # which PyTorch itself has only since 2.5
    init=lambda: None,
    get_allocator_backend=lambda: "native",
    memory_stats=lambda device: {
        "max_split_size": -1,
        "reserved_bytes.large_pool.current": 150 << 20,
        "active_bytes.large_pool.current": 50 << 20,
    },
)

def empty(size, dtype, device):
    asked.append(size >> 20)
    raise cuda.OutOfMemoryError
"""


def test_blocks_are_reserved_from_an_old_pytorch_that_is_yet_to_be_imported():
    Path("torch.py").write_text(OLD_TORCH)
    program = """
        from tailrace import _dtypes, _reserve, _stored
        byte = _dtypes.from_name("uint8")
        sizes = [90, 300, 1, 200, 100, 600, 2]
        parts = [(_stored.Stored("", (n << 20,), byte, False, None, 0), byte) for n in sizes]
        reserve = _reserve.Reserve(parts, 0)
        for number in 0, 1, 3, 4, 5, 6:
            reserve.before(number)
        print([size for size in sys.modules["torch"].asked if size])
    """
    assert run_python(program) == "[500, 100, 2]"
