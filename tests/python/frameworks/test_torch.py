"""On a GPU where there is one, and else on the host back end, where tensors stay on the CPU."""

import itertools
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import MIB, ON_GPU, ROOT, OnlyDLPack, assert_same, noise, numbers, run_python

import tailrace
from tailrace import _array, _dtypes

torch = pytest.importorskip("torch")

DEVICE = "cuda" if ON_GPU else "cpu"
DTYPES = "bool int8 int64 uint16 float16 bfloat16 float64 complex64 float8_e4m3fn float8_e5m2"
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs a GPU")


def tensor_of(shape, name="float32"):
    dtype = getattr(torch, name)
    data = noise((*shape, dtype.itemsize)) % (2 if name == "bool" else 255)
    return torch.from_numpy(data).view(dtype).squeeze(-1)


def assert_equal(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    found, expected = (
        t.cpu().contiguous().reshape(-1).view(torch.uint8) for t in (found, expected)
    )
    assert torch.equal(found, expected)


def be_busy():
    """Keeps the current stream at work for about 50 ms."""
    if ON_GPU:
        torch.cuda._sleep(100_000_000)


@pytest.fixture
def side_stream():
    if not ON_GPU:
        yield None
        return
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        yield stream


@pytest.mark.parametrize("name", DTYPES.split())
def test_each_dtype_each_way(name):
    source = tensor_of((6, 10), name)
    assert_equal(torch.from_dlpack(tailrace.to_device(source.T)), source.T)
    theirs = tailrace.to_device(source[:, ::2], framework="torch")
    assert theirs.device.type == DEVICE
    assert_equal(tailrace.to_host(theirs.T, framework="torch"), source[:, ::2].T)
    assert_equal(tailrace.to_host(OnlyDLPack(theirs), framework="torch"), source[:, ::2])
    assert tailrace.empty(2, source.dtype, framework="torch").dtype == source.dtype


def test_from_dlpack_shares_the_memory_and_keeps_it(no_leak):
    array = tailrace.to_device(source := numbers((4, 6)))
    tensor = torch.from_dlpack(array[1:, ::2])
    tensor += 1
    source[1:, ::2] += 1
    assert_same(array, source)
    del array
    tailrace.to_device(np.zeros((4, 6), "f4"))
    assert_same(tensor.cpu().numpy(), source[1:, ::2])


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_scalar_and_empty_tensors(shape):
    source = numbers(shape)
    assert_same(torch.from_dlpack(tailrace.to_device(source)), source)
    assert_same(tailrace.to_device(source, framework="torch"), source)


def test_a_reversed_view_reaches_torch_as_an_error_or_a_copy():
    array = tailrace.to_device(source := numbers(5))
    with pytest.raises(BufferError, match="negative"):
        torch.from_dlpack(array[::-1])
    assert_same(tailrace.to_device(array[::-1], framework="torch"), source[::-1])


def test_a_views_neighbours_are_not_written():
    expected = numbers((64, 200))
    tensor = torch.tensor(expected, device=DEVICE)
    tailrace.copy(tensor[3:-3:2, 5:190].T, source := numbers((185, 29)))
    expected[3:-3:2, 5:190] = source.T
    assert_same(tensor.cpu().numpy(), expected)


def test_parameters_expanded_and_conjugated_tensors():
    parameter = torch.nn.Parameter(torch.ones(3, device=DEVICE))
    tailrace.copy(parameter, np.full(3, 2, "f4"))
    assert_same(parameter.expand(2, 3), np.full((2, 3), 2, "f4"))
    assert_same(torch.tensor([1 + 2j], device=DEVICE).conj(), np.array([1 - 2j], "c8"))


def test_tensors_without_plain_memory_are_refused():
    for tensor in torch.eye(2).to_sparse(), torch.empty(2, device="meta"):
        with pytest.raises(TypeError, match=r"sparse|meta"):
            tailrace.to_device(tensor)
    with pytest.raises(TypeError, match=">f4"):
        tailrace.to_device(np.zeros(2, ">f4"), framework="torch")


@pytest.mark.parametrize("left", [0, 399])
def test_a_tensor_whose_storage_was_shrunk_is_refused(left):
    """As sharded training does it to the weights that a rank does not need."""
    view = torch.ones(100, device=DEVICE)[50:]
    view.untyped_storage().resize_(left)
    with pytest.raises(TypeError, match="storage"):
        tailrace.to_host(view)
    with pytest.raises(TypeError, match="storage"):
        tailrace.copy(view, np.ones(50, "f4"))


def test_a_lazy_sign_is_applied_in_a_list_of_plain_tensors():
    plain = tensor_of((5,), "complex64").to(DEVICE)
    sources = [plain.imag, plain.conj().imag, torch.nn.Parameter(plain.real)]
    for found, source in zip(tailrace.to_host(sources, framework="torch"), sources, strict=True):
        assert_equal(found, source.detach().resolve_neg())


def test_a_transfer_keeps_the_memory_that_a_parameter_had():
    expected = tensor_of((MIB,))
    tailrace.to_device(expected[:1])
    parameter = torch.nn.Parameter(expected.clone())
    be_busy()
    transfer = tailrace.to_device_async(parameter, framework="torch")
    parameter.data = torch.zeros(MIB)
    torch.zeros(MIB)
    assert_equal(transfer.wait(), expected)


FLOATS = ["float64", "float32", "float16", "bfloat16"]


@pytest.mark.parametrize("name", [*FLOATS, "uint8", "int8", "int16", "uint16"])
def test_a_conversion_equals_pytorchs_on_the_cpu(name):
    torch.manual_seed(1)
    source = tensor_of((70001,), name)
    if source.itemsize == 2:
        source[: 1 << 16] = torch.arange(1 << 16).to(torch.int16).view(source.dtype)
    elif source.is_floating_point():  # half of them in the range of the narrower types
        source[::2] = torch.randn(35001, dtype=source.dtype) * 10 ** torch.linspace(-9, 6, 35001)
    for dtype in (getattr(torch, target) for target in FLOATS):
        # Only older versions of PyTorch narrow float64 through float32 by themselves.
        expected = (source.float() if dtype.itemsize == 2 < source.itemsize else source).to(dtype)
        for found in (
            tailrace.to_device(source, dtype=dtype, framework="torch").cpu(),
            tailrace.to_host(source.to(DEVICE), dtype=dtype, framework="torch"),
        ):
            assert torch.equal(found.isnan(), expected.isnan())
            assert_equal(found[~found.isnan()], expected[~expected.isnan()])


def test_packed_bfloat16_arrives_whole():
    weights = torch.randn(1000, 1000).mul(0.02).bfloat16()
    packed = tailrace.pack(weights)
    assert packed.stored_bytes < 0.75 * weights.nbytes
    assert_equal(tailrace.to_device(packed, framework="torch", non_blocking=True), weights)


@needs_gpu
@pytest.mark.parametrize("framework", ["torch", None])
def test_non_blocking_only_enqueues_and_keeps_a_pinned_source(side_stream, framework):
    expected = tensor_of((MIB,))
    tailrace.to_device(expected.pin_memory(), framework=framework)
    source = expected.pin_memory()
    be_busy()
    moved = tailrace.to_device(source, framework=framework, non_blocking=True)
    del source
    assert not side_stream.query()
    torch.empty(MIB, pin_memory=True).zero_()
    assert_equal(torch.from_dlpack(moved), expected)


def test_rows_are_chosen_by_tensors_in_the_current_stream(side_stream):
    table = tensor_of((100, 64))
    source = table.pin_memory() if ON_GPU else table
    rows, out = (
        torch.zeros(30, dtype=torch.int64, device=DEVICE),
        torch.empty(30, 64, device=DEVICE),
    )
    tailrace.copy_rows(out, source, src_rows=rows)
    be_busy()
    rows += torch.arange(-30, 60, 3, device=DEVICE)
    tailrace.copy_rows(out, source, src_rows=rows, non_blocking=True)
    assert_equal(out, table[torch.arange(-30, 60, 3)])


@needs_gpu
def test_pinned_memory_is_pinned_for_torch_from_the_first_call():
    program = """
        import torch
        print(torch.from_numpy(tailrace.empty(9, "f4", "pinned")).is_pinned())
        print(tailrace.empty(9, torch.bfloat16, "pinned", framework="torch").is_pinned())
    """
    assert run_python(program) == "True\nTrue"


@needs_gpu
def test_a_download_follows_the_current_stream(side_stream):
    array = tailrace.to_device(np.zeros(MIB, "f4"))
    own, shared = torch.zeros(MIB, device=DEVICE), torch.from_dlpack(array)
    for tensor, source in (own, own), (shared, array):
        be_busy()
        tensor.fill_(1)
        assert tailrace.to_host(source).all()
        be_busy()
        tensor.fill_(0)
        assert not tailrace.to_host_async(source).wait().any()


@needs_gpu
def test_a_download_follows_the_stream_that_it_is_given():
    tensor = torch.zeros(MIB, device=DEVICE)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        be_busy()
        tensor.fill_(1)
    assert tailrace.to_host(tensor, stream=stream).all()


@needs_gpu
@pytest.mark.parametrize("kind", ["device", "pinned"])
def test_a_temporary_is_not_reused_under_the_current_stream(side_stream, kind):
    def filled(value):
        array = tailrace.empty(MIB, "f4", kind)
        tailrace.copy(array, np.full(MIB, value, "f4"))
        return array

    seen = torch.zeros(MIB, device=DEVICE)
    with torch.cuda.stream(torch.cuda.default_stream()):
        temporary = torch.from_dlpack(filled(1))
    be_busy()
    seen.copy_(temporary, non_blocking=True)
    del temporary
    with torch.cuda.stream(torch.cuda.default_stream()):
        filled(2)
    assert (seen == 1).all()


@needs_gpu
def test_an_array_that_is_dropped_during_a_capture_leaves_the_graph_whole(no_leak):
    dropped = torch.from_dlpack(tailrace.to_device(numbers(9)))
    counter = torch.zeros(1, device=DEVICE)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        counter += 1
        del dropped
    graph.replay()
    assert counter.item() == 1
    tailrace.trim()


def model():
    layers = torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 8)
    return torch.nn.Sequential(*layers).to(DEVICE, torch.bfloat16)


def test_a_model_is_saved_and_loaded():
    library = pytest.importorskip("safetensors.torch")
    saved, by_dict, in_place = model(), model(), model()
    tailrace.save("model.safetensors", saved.state_dict())
    by_dict.load_state_dict(tailrace.load("model.safetensors", "torch"), assign=True)
    tailrace.load("model.safetensors", out=in_place.state_dict())
    theirs = library.load_file("model.safetensors")
    for name, expected in saved.state_dict().items():
        for found in by_dict.state_dict(), in_place.state_dict(), theirs:
            assert_equal(found[name], expected)
    assert by_dict[0].weight.device.type == DEVICE


@needs_gpu
def test_loaded_tensors_are_from_torchs_allocator():
    tailrace.save("a.safetensors", {"a": noise(MIB), "b": noise(MIB)})
    before = torch.cuda.memory_allocated()
    loaded = tailrace.load("a.safetensors", "torch")
    assert torch.cuda.memory_allocated() == before + 2 * MIB
    del loaded["a"]
    assert torch.cuda.memory_allocated() == before + MIB
    assert tailrace.load("a.safetensors", "torch", kind="pinned")["a"].is_pinned()
    assert not tailrace.load("a.safetensors", "torch", device="cpu")["a"].is_cuda


def test_map_runs_a_module(no_leak):
    layer = torch.nn.Linear(16, 4, bias=False, device=DEVICE, dtype=torch.float64)
    torch.nn.init.ones_(layer.weight)
    source = numbers((300_000, 16), "f8")
    result = tailrace.map(layer, source, framework="torch")
    assert_same(result, source @ np.ones((16, 4)))


def test_map_keeps_its_order_behind_slow_kernels(side_stream):
    source, total = torch.from_numpy(numbers((6000, 100), "i8")), torch.tensor(0, device=DEVICE)

    def slow(chunk):
        be_busy()
        total.add_(chunk.sum())
        return chunk.mul_(2)

    assert_equal(tailrace.map(slow, source, chunk_rows=1000), source * 2)
    assert total.item() == source.sum().item()


@pytest.mark.parametrize(("workers", "pinned"), [(0, False), (2, ON_GPU)])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_prefetch_wraps_a_data_loader(side_stream, workers, pinned):
    inputs = torch.from_numpy(numbers((48, 5000)))
    samples = [{"x": row, "y": i, "name": str(i)} for i, row in enumerate(inputs)]
    loader = torch.utils.data.DataLoader(
        samples, 8, num_workers=workers, persistent_workers=workers > 0, pin_memory=pinned
    )
    fed = tailrace.prefetch(loader)
    assert len(list(itertools.islice(fed, 2))) == 2
    copies = []
    for batch in fed:
        assert (batch["x"].device.type, batch["name"][0]) == (DEVICE, str(8 * len(copies)))
        be_busy()
        copies.append(batch["x"].clone())
    assert_equal(torch.cat(copies), inputs)


def test_a_packed_sequence_keeps_its_batch_sizes_on_the_host():
    packed = torch.nn.utils.rnn.pack_sequence([torch.ones(3, 2), torch.ones(1, 2)])
    (moved,) = tailrace.prefetch([packed])
    assert moved.batch_sizes is packed.batch_sizes
    assert moved.data.device.type == DEVICE
    assert_equal(moved.data, packed.data)


class Image(torch.Tensor):
    pass


class Graph(dict):
    def to(self, device):
        return Graph(self, nodes=self["nodes"].to(device), moved=True)


def test_prefetch_keeps_what_to_keeps():
    plain = torch.rand(2, 3, 4, 5)
    batch = {
        "image": plain.as_subclass(Image),
        "channels_last": plain.to(memory_format=torch.channels_last),
        "sparse": torch.eye(3).to_sparse(),
        "leaf": torch.ones(2, requires_grad=True),
    }
    others = Graph(nodes=plain, sizes=plain), plain.max(0), plain.shape
    ((found, (graph, largest, shape)),) = tailrace.prefetch([(batch, others)])
    for name, tensor in batch.items():
        expected = tensor.to(DEVICE)
        for quality in "__class__", "device", "layout", "requires_grad":
            assert getattr(found[name], quality) == getattr(expected, quality)
        assert torch.equal(found[name].to_dense(), expected.to_dense())
    assert found["channels_last"].stride() == batch["channels_last"].stride()
    assert found["image"].data_ptr() != plain.data_ptr()
    assert (graph["moved"], graph["nodes"].device.type) == (True, DEVICE)
    assert graph["sizes"] is plain
    assert torch.equal(largest.values.cpu(), plain.max(0).values)
    assert shape is others[2]


def test_a_stream_of_the_general_class():
    stream = torch.accelerator.current_stream() if ON_GPU else torch.Stream(device="cpu")
    assert_same(tailrace.to_device(source := noise(100), stream=stream), source)


def test_the_dlpack_declarations_agree_with_pytorchs(tmp_path):
    fields = {
        "DLPackVersion": "major minor",
        "DLDevice": "device_type device_id",
        "DLDataType": "code bits lanes",
        "DLTensor": "data device ndim dtype shape strides byte_offset",
        "DLManagedTensor": "dl_tensor manager_ctx deleter",
        "DLManagedTensorVersioned": "version manager_ctx deleter flags dl_tensor",
        "DLPackExchangeAPI": "header dltensor_from_py_object_no_sync current_work_stream",
    }
    facts = [
        "DLPACK_MAJOR_VERSION",
        "kDLCPU + 10 * kDLCUDA + 100 * kDLComplex",
        "DLPACK_FLAG_BITMASK_READ_ONLY",
        "DLPACK_FLAG_BITMASK_IS_COPIED",
    ]
    for struct, names in fields.items():
        facts.append(f"sizeof({struct})")
        for name in names.split():
            facts += [f"offsetof({struct}, {name})", f"sizeof((({struct} *)0)->{name})"]

    def evaluate(header, expressions):
        prints = "".join(f'printf("%zu ", (size_t)({e}));' for e in expressions)
        source = (
            f'#include <stddef.h>\n#include <stdio.h>\n#include "{header}"\nint main() {{{prints}}}'
        )
        subprocess.run(
            ["cc", "-xc", "-", "-o", tmp_path / "facts"], input=source, text=True, check=True
        )
        printed = subprocess.check_output(tmp_path / "facts").split()
        return dict(zip(expressions, map(int, printed), strict=True))

    ours = evaluate(ROOT / "python/native/dlpack_abi.h", facts)
    ours |= {
        "kDLCPU": _array.DL_CPU,
        "kDLCUDA": _array.DL_CUDA,
        "kDLCUDAHost": _array.DL_PINNED,
        "kDLCUDAManaged": _array.DL_MANAGED,
    }
    codes = {
        "Int": "int8",
        "UInt": "uint8",
        "Float": "float32",
        "Bfloat": "bfloat16",
        "Complex": "complex64",
        "Bool": "bool",
        "Float4_e2m1fn": _dtypes.FLOAT4_PAIR,
    }
    codes |= {f"Float8_{name}": f"float8_{name}" for name in _dtypes._FLOAT8}
    ours |= {f"kDL{code}": _dtypes.from_name(name).dlpack()[0] for code, name in codes.items()}
    assert evaluate(Path(torch.__file__).parent / "include/ATen/dlpack.h", list(ours)) == ours


@pytest.mark.parametrize("name", ["uint4", "int2"])
def test_a_narrow_integer_is_not_taken_for_a_byte(name):
    for byte in torch.uint8, torch.int8:
        assert tailrace.to_device(torch.ones(4, dtype=byte), framework="torch").dtype == byte
    with pytest.raises(TypeError, match=name):
        tailrace.to_device(torch.empty(4, dtype=getattr(torch, name)), framework="torch")


def test_a_list_may_be_emptied_while_it_is_described():
    tailrace.to_device(torch.ones(1))  # after which C describes tensors
    tensors = [torch.full((3,), n) for n in range(4)]

    class Emptying(torch.overrides.TorchFunctionMode):  # stands for another thread
        def __torch_function__(self, function, _, args=(), kwargs=None):
            if function is torch.Tensor.is_neg:
                tensors.clear()
            return function(*args, **(kwargs or {}))

    with Emptying():
        moved = tailrace.to_device(tensors, framework="torch")
    assert [tensor.tolist() for tensor in moved] == [[n] * 3 for n in range(4)]


def test_loaded_tensors_are_cut_from_few_blocks_yet_each_has_its_own_storage():
    saved = {f"large{n}": tensor_of((3 * MIB + n % 2,)) for n in range(24)}
    saved |= {f"small{n}": tensor_of((1 + n % 3, 5), "float16") for n in range(12)}
    tailrace.save("m.safetensors", saved)
    program = """
        found = tailrace.load("m.safetensors", "torch")
        import torch
        if torch.cuda.is_available():
            assert torch.cuda.memory_stats()["segment.large_pool.allocated"] == 1
            assert torch.cuda.max_memory_reserved() <= torch.cuda.memory_allocated() + (4 << 20)
            del found
            found = tailrace.load("m.safetensors", "torch")
            assert torch.cuda.memory_stats()["segment.large_pool.allocated"] == 1
        print(len(found))
    """
    assert run_python(program) == "36"
    for name, found in tailrace.load("m.safetensors", "torch").items():
        assert_equal(found, saved[name])
        assert (found.stride(), found.storage_offset()) == (saved[name].clone().stride(), 0)
        assert found.untyped_storage().resizable()
        assert found.untyped_storage().nbytes() == found.nbytes
