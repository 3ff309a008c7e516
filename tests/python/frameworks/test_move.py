"""`move` leaves a module as `to` does."""

import copy
import threading
import weakref

import pytest
from support import ON_GPU, noise

torch = pytest.importorskip("torch")

from tailrace import _streams  # noqa: E402
from tailrace.torch import _move, move  # noqa: E402

DEVICE = "cuda" if ON_GPU else "cpu"
nn = torch.nn


@pytest.fixture(autouse=True)
def copied(monkeypatch):
    """The bytes of each batch that Tailrace copies. Without a GPU, it copies within the host."""
    if not ON_GPU:
        monkeypatch.setattr(_move, "crosses_the_link", lambda a, b: a.type == b.type == "cpu")
    batches = []
    stock = _streams.Stream.copy

    def counted(stream, pairs):
        stock(stream, pairs)
        batches.append(sum(source.nbytes for _, source in pairs))

    monkeypatch.setattr(_streams.Stream, "copy", counted)
    return batches


class Tagged(torch.Tensor):
    pass


def awkward():
    torch.manual_seed(0)
    model = nn.Module()
    model.embedding, model.head = nn.Embedding(50, 8), nn.Linear(8, 50)
    model.head.weight = model.embedding.weight
    model.convolution = nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)
    model.again = nn.Sequential(model.convolution, nn.BatchNorm2d(4))
    model.rnn = nn.LSTM(4, 4)
    model.lazy = nn.LazyLinear(3)
    model.transposed = nn.Parameter(torch.randn(5, 7).T, requires_grad=False)
    model.empty = nn.Parameter(torch.empty(0, 3))
    model.register_parameter("absent", None)
    model.register_buffer("mask", torch.rand(9) > 0.5, persistent=False)
    model.register_buffer("gaps", torch.randn(6, 6, dtype=torch.bfloat16)[1:, ::2])
    model.register_buffer("conjugate", torch.randn(3, dtype=torch.complex64).conj())
    model.register_buffer("sparse", torch.eye(3).to_sparse())
    model.register_buffer("tagged", torch.randn(3).as_subclass(Tagged))
    model.register_buffer("tracked", torch.randn(3, requires_grad=True))
    model.head(model.embedding(torch.arange(5))).sum().backward()
    return model


def tensors(model):
    found = dict(model.named_parameters(remove_duplicate=False))
    found |= {f"{name}.grad": p.grad for name, p in found.items() if p.grad is not None}
    found |= dict(model.named_buffers(remove_duplicate=False))
    return {name: tensor for name, tensor in found.items() if not name.startswith("lazy")}


def assert_alike(model, expected):
    found, expected = tensors(model), tensors(expected)
    assert list(found) == list(expected)
    for name, tensor in expected.items():
        torch.testing.assert_close(found[name], tensor, rtol=0, atol=0)
        assert type(found[name]) is type(tensor)
        assert found[name].requires_grad == tensor.requires_grad
        # On the host, `to` does not copy, and so leaves the gaps.
        if not tensor.is_sparse and (ON_GPU or name != "gaps"):
            assert found[name].stride() == tensor.stride(), name


@pytest.mark.parametrize("swap", [False, True])
def test_up_and_down_as_to(copied, swap, request):
    model, expected = awkward(), awkward()
    if swap:
        del model.rnn, expected.rnn, model.lazy, expected.lazy  # which PyTorch cannot swap
        torch.__future__.set_swap_module_params_on_conversion(True)
        request.addfinalizer(lambda: torch.__future__.set_swap_module_params_on_conversion(False))
    parameters = list(model.parameters())
    for device in DEVICE, "cpu":
        copied.clear()
        assert move(model, device) is model
        assert_alike(model, expected.to(device))
        assert model.head.weight is model.embedding.weight
        assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
        assert sum(copied) > 2 * model.head.weight.nbytes


def test_many_tensors_go_in_few_batches_and_once(copied):
    model = nn.Sequential(*(nn.Linear(16, 16) for _ in range(100)))
    model[99].weight = model[0].weight
    expected = copy.deepcopy(model).to(DEVICE)
    assert_alike(move(model, 0 if ON_GPU else "cpu"), expected)
    assert len(copied) == 2
    assert sum(copied) == sum(p.nbytes for p in model.parameters())


def test_an_optimizer_made_before_goes_on():
    model = nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    model(torch.ones(4)).sum().backward()
    expected = (model.weight - 1).detach()
    move(model, DEVICE)
    optimizer.step()
    assert torch.equal(model.weight.cpu(), expected)


def test_the_host_memory_of_a_large_module_is_freed(no_leak):
    model = nn.Module()
    array = noise(_move._FREE_LATER_BYTES)
    model.weight = nn.Parameter(torch.from_numpy(array), requires_grad=False)
    freed = threading.Event()
    weakref.finalize(array, freed.set)
    del array
    move(model, DEVICE)
    assert freed.wait(30)


def test_the_modules_own_to_decides(copied):
    class Stays(nn.Linear):
        def to(self, *_):
            raise ValueError("this model stays")

    with pytest.raises(ValueError, match="stays"):
        move(Stays(2, 2), DEVICE)
    assert not copied


def test_what_cannot_move(no_leak):
    with pytest.raises(NotImplementedError, match="meta tensor"):
        move(nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2, device="meta")), DEVICE)
    with pytest.raises(TypeError, match="not Tensor"):
        move(torch.ones(1), DEVICE)
    with pytest.raises(RuntimeError, match="gpu"):
        move(nn.Linear(2, 2), "gpu")
    assert move(nn.Linear(2, 2), "meta").weight.is_meta
