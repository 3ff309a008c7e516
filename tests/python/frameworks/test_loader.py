"""`tailrace.torch.DataLoader`, against PyTorch's and `.to(device)`."""

import collections
import copy
import dataclasses
import gc
import io
import itertools
import mmap
import multiprocessing
import os
import pickle
import random
import signal
import threading
import time
import types
import weakref
from functools import partial

import numpy as np
import pytest
from support import ON_GPU, noise

import tailrace

torch = pytest.importorskip("torch")

from tailrace.torch import DataLoader, _loader  # noqa: E402

torch.set_num_threads(1)  # its idle threads would spin against the workers

DEVICE = "cuda" if ON_GPU else "cpu"
SMALL, SHARED, LARGE = 4, 15_000, 70_000  # floats in a sample, for each way that a batch takes
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes in total)")


def as_it_is(batch):
    return batch


def delivered(*batches, **options):
    return list(DataLoader(batches, None, collate_fn=as_it_is, **options))


def tensor_of(shape, dtype=torch.float32):
    data = noise((*shape, dtype.itemsize)) % (2 if dtype == torch.bool else 255)
    return torch.from_numpy(data).view(dtype).squeeze(-1)


def bits(tensor):
    dense = tensor.detach().to_dense().resolve_conj().resolve_neg().cpu()
    return dense.flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8)


def assert_like_to(found, source):
    expected = source.to(DEVICE, copy=True)
    for quality in "__class__", "device", "layout", "dtype", "shape", "requires_grad":
        assert getattr(found, quality) == getattr(expected, quality)
    assert torch.equal(bits(found), bits(expected))
    if found.layout == torch.strided and found.numel():
        assert found.stride() == expected.stride()
        assert found.data_ptr() != source.data_ptr()


def what_runs():
    threads = [t for t in threading.enumerate() if t.name.startswith("tailrace")]
    return threads + multiprocessing.active_children()


@pytest.fixture
def leaves_nothing(no_leak):
    """Without the garbage collector, which a training loop may call rarely."""
    before = torch.cuda.memory_allocated() if ON_GPU else 0
    gc.disable()
    yield
    running, after = what_runs(), torch.cuda.memory_allocated() if ON_GPU else 0
    gc.enable()
    assert (running, after) == ([], before)


class Image(torch.Tensor):
    pass


class Graph:
    def __init__(self, nodes, sizes):
        self.nodes, self.sizes = nodes, sizes

    def to(self, device):
        return Graph(self.nodes.to(device, copy=True), self.sizes)


Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Record:
    value: object


@pytest.mark.parametrize("workers", [0, 1])
def test_tensors_arrive_as_to_gives_them(workers):
    names = "bool uint8 int8 int16 int32 int64 uint16 float16 bfloat16 float32 float64 complex64"
    batch = {name: tensor_of((3, 1, 501), getattr(torch, name)) for name in names.split()}
    plain = torch.rand(2, 3, 4, 5)
    batch |= {
        "scalar": torch.tensor(7),
        "empty": torch.ones(0, 3),
        "inner": plain[1, 1:],
        "stepped": plain[..., ::2],
        "expanded": plain[:1].expand(7, 3, 4, 5),
        "channels_last": plain.to(memory_format=torch.channels_last),
        "image": plain.as_subclass(Image),
        "sparse": torch.eye(3).to_sparse(),
        "leaf": torch.ones(2, requires_grad=True),
        "large": tensor_of((300, 1000)),
    }
    if not workers:  # PyTorch's own workers lose this bit
        batch["negated"] = torch.tensor([1j]).conj().imag
    for found in delivered(batch, batch, batch, num_workers=workers):
        assert list(found) == list(batch)
        for name, source in batch.items():
            assert_like_to(found[name], source)


@pytest.mark.parametrize("workers", [0, 1])
def test_containers_are_kept_and_only_tensors_move(workers):
    a, b, c, d = (tensor_of((size,)) for size in (3, 5, 7, 9))
    batch = (a, Pair(b, "text"), [Record(c), None], Graph(d, a), np.arange(3))
    ((first, pair, (record, none), graph, array),) = delivered(batch, num_workers=workers)
    for found, source in (first, a), (pair.first, b), (record.value, c), (graph.nodes, d):
        assert_like_to(found, source)
    assert (pair.second, none, graph.sizes.device.type) == ("text", None, "cpu")
    assert (type(array), array.tolist()) == (np.ndarray, [0, 1, 2])


@pytest.mark.parametrize("workers", [0, 1])
def test_fields_of_changing_number_and_size(workers):
    choose = random.Random(1)
    dtypes = torch.uint8, torch.bfloat16, torch.int64
    batches = [
        [tensor_of((choose.randrange(1, most),), choose.choice(dtypes)) for _ in range(count)]
        for count, most in [(0, 9), (1, 9), (30, 9), (200, 9000), (3, 9), (9, 60_000), (2, 2)]
    ]
    for found, batch in zip(delivered(*batches, num_workers=workers), batches, strict=True):
        for tensor, source in zip(found, batch, strict=True):
            assert_like_to(tensor, source)


def test_small_fields_are_one_copy(monkeypatch):
    ranges, copy_ranges = [], tailrace._streams.Stream.copy

    def counted(stream, pairs, *args, **kwargs):
        ranges.extend(pairs)
        copy_ranges(stream, pairs, *args, **kwargs)

    monkeypatch.setattr(tailrace._streams.Stream, "copy", counted)
    delivered({str(i): torch.ones(9, dtype=torch.int64 if i % 2 else None) for i in range(22)})
    assert len(ranges) == 1


def test_small_fields_share_nothing():
    sources = [[torch.full((100,), 10.0 * i + k) for k in range(3)] for i in range(2)]
    (x, y, z), later = delivered(*sources)
    weight = torch.ones(100, device=DEVICE, requires_grad=True)
    loss = (weight * y).sum()
    x.add_(1)  # autograd would object if this counted as a change of y
    loss.backward()
    assert torch.equal(weight.grad.cpu(), sources[0][1])

    assert (z._base, z.storage_offset(), z.untyped_storage().nbytes()) == (None, 0, 400)
    torch.save(y, file := io.BytesIO())
    assert torch.load(io.BytesIO(file.getvalue())).untyped_storage().nbytes() == 400
    y.resize_(5000).zero_()
    for found, source in zip([z, *later], [sources[0][2], *sources[1]], strict=True):
        assert_like_to(found, source)


def test_a_tensor_without_its_storage_is_refused():
    shrunk = torch.ones(100)
    shrunk.untyped_storage().resize_(8)
    with pytest.raises(TypeError, match=r"batch\['x'\].*too little"):
        delivered({"x": shrunk})


class Augmented(torch.utils.data.Dataset):
    def __init__(self, width, bad=None):
        self.width, self.bad = width, bad

    def __len__(self):
        return 14

    def __getitem__(self, index):
        if index == self.bad:
            raise KeyError(f"no sample {index}")
        return torch.rand(self.width) + index, random.random()


class Stream(torch.utils.data.IterableDataset):
    """Its workers end at different times."""

    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        return (Augmented(LARGE)[i] for i in range(3 + 8 * (worker.id if worker else 1)))


class DrawsLate(torch.utils.data.Sampler):
    def __iter__(self):
        return (int(torch.randint(14, ())) for _ in range(14))


def epochs_of(kind, dataset, options):
    """The loop draws random numbers too, and leaves its first epoch early.

    A persistent worker's later numbers show how many batches it was asked for by then.
    """
    torch.manual_seed(1)
    random.seed(1)
    loader, seen = kind(dataset, 2, **options), []
    for limit in 2, None, None:
        for x, y in itertools.islice(loader, limit):
            time.sleep(0.002)  # so that another thread would draw first
            seen.append((x[:, -3:].tolist(), y.tolist(), torch.rand(1).item(), random.random()))

    return seen


PERSISTENT = {"num_workers": 2, "persistent_workers": True}


@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        (Augmented(LARGE), {"shuffle": True}),
        (Augmented(SMALL), {"shuffle": True, "num_workers": 2, "pin_memory": ON_GPU}),
        (Augmented(SHARED), {"shuffle": True, **PERSISTENT, "prefetch_factor": 4}),
        (Augmented(LARGE), {"sampler": DrawsLate(), **PERSISTENT}),
        (Augmented(LARGE), {"sampler": DrawsLate(), "num_workers": 1, "prefetch_factor": 1}),
        (Stream(), {}),
        (Stream(), {"num_workers": 2}),
    ],
)
def test_seeded_results_are_pytorchs(leaves_nothing, dataset, options):
    expected = epochs_of(torch.utils.data.DataLoader, dataset, options)
    assert epochs_of(DataLoader, dataset, options) == expected


def test_a_large_batch_is_moved_before_it_is_asked_for(monkeypatch, leaves_nothing):
    sent, send = threading.Semaphore(0), _loader.BatchMover.send
    monkeypatch.setattr(_loader.BatchMover, "send", lambda *a: (send(*a), sent.release())[0])
    batches = iter(DataLoader(Augmented(LARGE), 2, num_workers=1))
    assert len(batches) == 7
    next(batches)
    assert [sent.acquire(timeout=seconds) for seconds in (30, 30, 0.05)] == [True, True, False]


@dataclasses.dataclass
class Reopened:
    """Its tensor arrives as a mapping of a file, for which PyTorch keeps no descriptor."""

    value: object

    def __setstate__(self, _):
        self.value = torch.from_file("values", shared=True, size=1 << 19)


@pytest.mark.parametrize("strategy", ["file_descriptor", "file_system"])
def test_a_workers_large_tensors_are_read_from_our_own_mappings(monkeypatch, request, strategy):
    sharing = torch.multiprocessing
    request.addfinalizer(partial(sharing.set_sharing_strategy, sharing.get_sharing_strategy()))
    sharing.set_sharing_strategy(strategy)
    mappings, make = [], mmap.mmap

    def noting(*arguments):
        mappings.append(weakref.ref(made := make(*arguments)))
        return made

    monkeypatch.setattr(_loader, "mmap", types.SimpleNamespace(mmap=noting))
    tokens, values = tensor_of((600, 1001), torch.bfloat16), tensor_of((1 << 19,))
    values.numpy().tofile("values")
    views = [tokens[1:, :-1], tokens[3:, 1:].T, tokens[5].expand(600, 1001)]
    for *found, reopened in delivered(*[[*views, Reopened(None)]] * 3, num_workers=1):
        for tensor, source in zip([*found, reopened.value], [*views, values], strict=True):
            assert_like_to(tensor, source)
    # A mapping holds a descriptor, so a batch's views of one storage must share theirs.
    assert [mapping() for mapping in mappings] == [None] * (3 * (strategy == "file_descriptor"))


@dataclasses.dataclass
class Scene:
    """Only its own `.to` knows which of its fields there are, and which lead back to it."""

    image: object
    root: object = None
    cache: object = dataclasses.field(init=False)

    def to(self, device):
        return Scene(self.image.to(device, copy=True))


@pytest.mark.parametrize("holds_itself", [False, True])
def test_a_workers_object_that_moves_itself_is_not_looked_into(holds_itself):
    scene = Scene(tensor_of((1 << 19,)))
    if holds_itself:
        scene.root, scene.cache = scene, None
    [found] = delivered(scene, num_workers=1)
    assert_like_to(found.image, scene.image)


def test_a_new_loop_takes_over_the_persistent_workers():
    loader = DataLoader(torch.arange(8.0)[:, None].repeat(1, LARGE), 1, **PERSISTENT)
    earlier = iter(loader)
    next(earlier)
    workers = set(multiprocessing.active_children())
    later = iter(loader)
    assert next(later)[0, 0] == 0
    del earlier
    assert [batch[0, 0].item() for batch in later] == list(range(1, 8))
    assert set(multiprocessing.active_children()) == workers


@pytest.mark.parametrize(("workers", "width"), [(0, SMALL), (2, SMALL), (2, LARGE)])
def test_a_workers_exception_reaches_the_loop_in_its_turn(no_leak, workers, width):
    batches = iter(DataLoader(Augmented(width, bad=2), 1, num_workers=workers))
    assert [int(next(batches)[0].min()) for _ in range(2)] == [0, 1]
    with pytest.raises(KeyError, match="no sample 2"):
        next(batches)
    assert [int(x.min()) for x, _ in batches] == list(range(3, 14))  # as PyTorch's goes on
    del batches
    assert what_runs() == []


def fail_in_a_loop(loader, error):
    try:
        for _ in loader:
            pass
    except error as caught:
        return str(caught)
    pytest.fail("the loop ended well")


def test_a_loop_that_a_workers_exception_ends_leaves_nothing(leaves_nothing):
    loader = DataLoader(Augmented(LARGE, bad=5), 1, num_workers=2)
    assert "no sample 5" in fail_in_a_loop(loader, KeyError)


class Stuck:
    """Its third sample takes until `freed` is set, and may first send Ctrl-C to the loop."""

    def __init__(self, interrupts):
        self.interrupts, self.freed = interrupts, multiprocessing.Event()

    def __len__(self):
        return 4

    def __getitem__(self, index):
        if index == 2:
            time.sleep(0.3)
            if self.interrupts:
                os.kill(os.getppid(), signal.SIGINT)
            self.freed.wait(1)
        return torch.full((LARGE,), float(index))


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_reaches_the_loop_and_leaves_nothing(ctrl_c, leaves_nothing):
    fail_in_a_loop(DataLoader(Stuck(True), num_workers=1), KeyboardInterrupt)


def test_no_batch_is_lost_to_ctrl_c(ctrl_c, leaves_nothing):
    dataset, seen = Stuck(True), []
    batches = iter(DataLoader(dataset, num_workers=1))
    try:
        seen.extend(batch[0, 0].item() for batch in batches)
    except KeyboardInterrupt:
        seen.append("interrupted")
    dataset.freed.set()
    seen.extend(batch[0, 0].item() for batch in batches)
    assert [x for x in seen if x != "interrupted"] == [0, 1, 2, 3]
    assert "interrupted" in seen


@pytest.mark.parametrize("width", [10_000, 30_000])
def test_workers_that_get_ctrl_c_are_not_held_by_their_unread_batches(ctrl_c, width):
    batches = iter(DataLoader(torch.ones(99, width), num_workers=2, prefetch_factor=8))
    next(batches), next(batches)
    time.sleep(0.2)
    for worker in multiprocessing.active_children():
        os.kill(worker.pid, signal.SIGINT)
        worker.join(20)
        assert worker.exitcode == 0


def test_it_pickles_also_with_running_workers():
    loader = DataLoader(torch.arange(6), 2, device=0, num_workers=1, persistent_workers=True)
    expected = [batch.tolist() for batch in loader]
    for same in pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader):
        assert (type(same), same.device) == (DataLoader, 0)
        assert [batch.tolist() for batch in same] == expected
    assert isinstance(loader, torch.utils.data.DataLoader)
    assert loader.collate_fn is torch.utils.data.default_collate


@pytest.mark.skipif(ON_GPU, reason="the host back end's test covers it")
def test_spawned_workers():
    loader = DataLoader(torch.arange(4), 2, num_workers=1, multiprocessing_context="spawn")
    assert [batch.tolist() for batch in loader] == [[0, 1], [2, 3]]


def test_a_pytorch_with_other_private_parts_gives_a_warning(monkeypatch):
    monkeypatch.setattr(_loader._Workers, "fits_pytorch", lambda: False)
    with pytest.warns(RuntimeWarning, match="cannot take batches ahead"):
        (found,) = delivered(source := tensor_of((9,)), num_workers=1)
    assert_like_to(found, source)


def test_devices():
    source = torch.ones(3)
    for device in 0, DEVICE, torch.device(DEVICE):
        assert_like_to(*delivered(source, device=device), source)
    assert delivered(source, device="cpu", num_workers=1)[0].device.type == "cpu"
    with pytest.raises(ValueError, match="a device is"):
        delivered(source, device="gpu")


def test_prefetch_copies_small_fields_out_of_a_reused_buffer():
    buffer = torch.empty(9)
    batches = list(tailrace.prefetch(({"x": buffer.fill_(i)} for i in range(9)), depth=4))
    for i, batch in enumerate(batches):
        assert_like_to(batch["x"], torch.full((9,), float(i)))


@needs_gpu
@pytest.mark.parametrize("workers", [0, 1])
def test_batches_pass_earlier_kernels_and_outlast_later_ones(workers):
    sources = [[tensor_of((size,), torch.int32) for size in (9, 900, LARGE)] for _ in range(6)]
    loader = DataLoader(sources, None, num_workers=workers)
    copies = [[tensor.to(DEVICE) for tensor in batch] for batch in sources]
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        for _round in range(2):  # the first loads the kernels, which waits for the GPU
            torch.cuda.synchronize()
            batches = iter(loader)
            torch.cuda._sleep(2_000_000_000)
            for places, batch in zip(copies, batches, strict=False):
                for place, tensor in zip(places, batch, strict=True):
                    place.zero_().copy_(tensor)  # which runs after the tensor was dropped
            was_busy = not stream.query()
    torch.cuda.synchronize()
    assert was_busy
    for found, source in zip(itertools.chain(*copies), itertools.chain(*sources), strict=True):
        assert torch.equal(found.cpu(), source)
