"""`tailrace.torch.offload`: on a GPU where there is one, and else on the host back end."""

import copy
import gc
import inspect
import os
import re
import sys
import threading
import weakref

import pytest
from support import ON_GPU

import tailrace

torch = pytest.importorskip("torch")
offload = pytest.importorskip("tailrace.torch").offload
nn = torch.nn

# On a busy host, PyTorch's threads wait for each other far longer than they compute.
torch.set_num_threads(1)

DEVICE = "cuda" if ON_GPU else "cpu"
WIDTH = 192
BLOCK = 4 * (WIDTH * WIDTH + 3 * WIDTH)
BUDGET = 5 * BLOCK
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs a GPU")


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.linear = nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        return x + self.linear(self.norm(x))


class Stack(nn.Module):
    def __init__(self, block=Block, count=12):
        super().__init__()
        self.blocks = nn.ModuleList(block() for _ in range(count))

    def forward(self, x, order=None):
        for i in range(len(self.blocks)) if order is None else order:
            x = self.blocks[i](x)
        return x


def pair(model):
    """The model, and a copy of it that is resident."""
    return model, copy.deepcopy(model).to(DEVICE)


def sample():
    return torch.randn(4, WIDTH, device=DEVICE)


def assert_agree(model, resident, *args, passes=2):
    args = args or (sample(),)
    for _ in range(passes):
        assert torch.equal(model(*args), resident(*args))


def assert_same_state(model, resident):
    found, expected = model.state_dict(), resident.state_dict()
    assert list(found) == list(expected)
    for name, tensor in found.items():
        assert type(tensor) is torch.Tensor
        assert torch.equal(tensor.cpu(), expected[name].cpu()), name


def streamed_block(model):
    return next(b for b in model.blocks if type(b.linear.weight) is not nn.Parameter)


def misses(handle):
    return int(re.search(r"of which (\d+)", handle.report())[1])


@pytest.mark.parametrize("pack", [False, True])
@pytest.mark.parametrize("budget", [BLOCK, 2 * BLOCK, BUDGET, 11 * BLOCK, None])
def test_results_are_the_resident_ones_and_the_model_comes_back(budget, pack):
    model, resident = pair(Stack())
    attributes = [set(vars(module)) for module in model.modules()]
    handle = offload(model, device_memory=budget, pack=pack)
    assert handle.device_bytes <= (budget or 12 * BLOCK)
    assert (handle.streamed_bytes > 0) == (budget is not None)
    assert {p.device.type for p in model.parameters()} == {DEVICE}
    assert_agree(model, resident)
    with torch.inference_mode():
        assert_agree(model, resident)
    assert_same_state(model, resident)
    assert "outside their blocks" not in handle.report()
    handle.remove()
    assert {(type(p), p.device.type) for p in model.parameters()} == {(nn.Parameter, "cpu")}
    assert [set(vars(module)) for module in model.modules()] == attributes
    assert_agree(model.to(DEVICE), resident)


@pytest.mark.parametrize("ending", ["remove", "drop"])
def test_the_memory_is_given_back(ending):
    """The library keeps the weights' host memory until it has unpinned and freed everything."""
    model = Stack()
    parameters = list(model.parameters())
    memory = weakref.ref(parameters[0].untyped_storage())
    handle = offload(model, device_memory=BUDGET)
    model(sample())
    if ending == "remove":
        handle.remove()
        assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
        assert not any(p.is_pinned() for p in parameters)
        assert torch._C._storage_Use_Count(memory()._cdata) == 2  # the parameter, and this
    del model, parameters, handle
    gc.collect()
    assert memory() is None


def test_a_model_on_the_device_goes_back_there():
    model, resident = pair(Stack().to(DEVICE))
    with offload(model, device_memory=BUDGET):
        assert_agree(model, resident)
    assert_agree(model, resident)


def test_any_order_is_right_and_one_that_repeats_is_learned():
    model, resident = pair(Stack())
    handle = offload(model, device_memory=BUDGET)
    for _ in range(20):
        assert_agree(model, resident, sample(), torch.randint(12, (9,)).tolist(), passes=1)
    order = [11, 3, 3, 7, 0, 9, 7, 1, 5, 10]
    assert_agree(model, resident, sample(), order, passes=3)
    learned = misses(handle)
    assert_agree(model, resident, sample(), order)
    assert misses(handle) == learned > 0


def test_experts_that_are_skipped():
    class Experts(Stack):
        def forward(self, x):
            for _ in range(3):
                x = self.blocks[int(x[0, :12].argmax())](x)
            return x

    model, resident = pair(Experts())
    offload(model, device_memory=BUDGET)
    for _ in range(10):
        assert_agree(model, resident, passes=1)


def test_tied_weights_stay_tied():
    model = Stack()
    for i in (4, 11):
        model.blocks[i].linear.weight = model.blocks[0].linear.weight
    model.blocks[7] = model.blocks[2]
    model, resident = pair(model)
    for budget in (BLOCK, BUDGET):
        with offload(model, device_memory=budget):
            assert model.blocks[11].linear.weight is model.blocks[0].linear.weight
            assert_agree(model, resident)
        assert model.blocks[11].linear.weight is model.blocks[0].linear.weight


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_parent_reads_its_childrens_weights(mode):
    class Parent(Stack):
        def forward(self, x):
            for block in self.blocks:
                weight = block.linear.weight
                x = nn.functional.linear(block(x), weight.to(x.dtype)) + weight.T.chunk(2)[1][3]
                x = x * weight.data.reshape(-1)[5].item() + weight.cpu().double().sum().to(x)
            return x

    model, resident = pair(Parent())
    handle = offload(model, device_memory=BUDGET)
    with mode():
        assert_agree(model, resident)
    assert "outside their blocks" in handle.report()


def test_a_block_that_is_too_large_is_split():
    model, resident = pair(nn.TransformerEncoderLayer(WIDTH, 4, 3 * WIDTH, batch_first=True).eval())
    assert offload(model, device_memory=4 * BLOCK).streamed_bytes > 0
    assert_agree(model, resident, sample()[None])


def test_a_weight_that_leaves_its_block_is_right_or_refused():
    class Table(Block):
        def forward(self, x):
            self.kept = self.linear.weight[0], self.linear.bias
            return {"rows": self.linear.weight[:4], "bias": self.linear.bias}

    model, resident = pair(Stack(Table))
    offload(model, device_memory=BUDGET)
    results = [block(None) for block in model.blocks]
    for result, block in zip(results, resident.blocks, strict=True):
        assert torch.equal(result["rows"], block.linear.weight[:4])
        assert torch.equal(result["bias"], block.linear.bias)
    for kept in streamed_block(model).kept:
        with pytest.raises(RuntimeError, match=r"linear\.\w+ is a streamed weight"):
            kept + 1


def test_buffers_that_change_keep_their_changes():
    def block():
        return nn.Sequential(Block(), nn.BatchNorm1d(WIDTH))

    model, resident = pair(Stack(block))
    with offload(model, device_memory=BUDGET):
        assert_agree(model, resident, passes=3)
        assert_same_state(model, resident)
    assert_same_state(model, resident)
    assert model.blocks[0][1].num_batches_tracked == 3


def test_odd_parameters_work():
    class Quantised(nn.Parameter):
        pass

    class Odd(Block):
        def __init__(self):
            super().__init__()
            self.codes = Quantised(torch.randint(9, (WIDTH,), dtype=torch.int8), False)
            self.turned = nn.Parameter(torch.randn(8, WIDTH).T)
            self.spaced = nn.Parameter(torch.randn(2 * WIDTH)[::2])
            self.none = nn.Parameter(torch.empty(0))
            self.scale = nn.Parameter(torch.tensor(0.5, dtype=torch.bfloat16))
            self.listed = nn.ParameterList([torch.randn(WIDTH)])
            self.table = nn.Embedding(2, WIDTH, max_norm=1)
            self.cell = nn.GRU(8, 8)

        def forward(self, x):
            x = super().forward(x) + self.codes + self.spaced + self.listed[0] + self.none.sum()
            x = x + self.table(torch.ones(4, dtype=torch.long, device=x.device))
            return x * self.scale + self.cell(x @ self.turned)[0].sum()

    model, resident = pair(Stack(Odd))
    assert offload(model, device_memory=BUDGET).streamed_bytes > 0
    assert type(model.blocks[0].codes) is Quantised
    assert_agree(model, resident)


def test_a_lora_or_a_new_weight_may_come_later():
    class Lora(nn.Module):
        def __init__(self, base, down):
            super().__init__()
            self.base = base
            self.down = nn.Parameter(down.to(base.weight.device))

        def forward(self, x):
            return self.base(x) + x @ self.down @ self.down.T

    model, resident = pair(Stack())
    handle = offload(model, device_memory=BUDGET)
    assert_agree(model, resident)
    for blocks in zip(model.blocks, resident.blocks, strict=True):
        down, bias = torch.randn(WIDTH, 2) / WIDTH, torch.randn(WIDTH, device=DEVICE)
        for block in blocks:
            block.linear = Lora(block.linear, down)
            block.norm.bias = nn.Parameter(bias.clone())
    assert_agree(model, resident)
    handle.remove()
    assert_same_state(model, resident)


def test_a_change_to_a_streamed_weight_is_refused():
    model, resident = pair(Stack())
    offload(model, device_memory=BUDGET)
    block = streamed_block(model)
    weight = block.linear.weight
    for change in (
        weight.zero_,
        weight.data.zero_,
        weight[0].zero_,
        lambda: torch.add(sample()[0], 1, out=weight[1]),
        block.half,
        model.half,
        lambda: model.to("meta"),
        lambda: copy.deepcopy(model),
    ):
        with pytest.raises(tailrace.UnsupportedError, match=r"remove\(\)|state_dict"):
            change()
    assert_agree(model.to(DEVICE), resident)
    block.state_dict()["linear.weight"].zero_()
    with pytest.raises(tailrace.UnsupportedError, match=r"linear\.weight is a streamed weight"):
        model(sample())


def test_loading_a_state_is_refused_before_any_weight_changes():
    model, resident = pair(Stack())
    offload(model, device_memory=BUDGET)
    with pytest.raises(tailrace.UnsupportedError, match="is a streamed weight"):
        model.load_state_dict(Stack().state_dict())
    assert_agree(model, resident)
    model.extra = nn.Parameter(torch.zeros(1))
    model.load_state_dict({"extra": torch.ones(1)}, strict=False)
    assert model.extra == 1


def test_a_block_may_cast_its_weight_in_place():
    class Casting(Block):
        def forward(self, x):
            self.linear.bias.data = self.linear.bias.data.half()
            return x + self.linear.bias

    model, resident = pair(Stack(Casting))
    offload(model, device_memory=BUDGET)
    assert_agree(model, resident)


@pytest.mark.skipif(ON_GPU, reason="CUDA does not survive a fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_is_forked_amid_fetches_gets_the_right_weights():
    model, resident = pair(Stack())
    offload(model, device_memory=BUDGET)
    x = sample()
    expected = resident(x)
    for _ in range(5):
        model(x)
        if (child := os.fork()) == 0:
            try:
                os._exit(not torch.equal(model(x), expected))
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("assigns", [False, True])
def test_a_block_that_writes_its_weight_is_refused(assigns):
    class Decaying(Block):
        def forward(self, x):
            if assigns:
                self.linear.bias.data = self.linear.bias * 0.5
                return x
            return x * self.linear.bias.mul_(0.5)

    model = Stack(Decaying)
    offload(model, device_memory=BUDGET)
    with pytest.raises(tailrace.UnsupportedError, match=r"linear\.bias is a streamed weight"):
        model(sample())


def test_a_change_to_a_resident_weight_is_kept():
    model = Block()
    with offload(model):
        model.linear.bias.data.fill_(3)
    assert model.linear.bias.tolist() == [3] * WIDTH


@pytest.mark.parametrize("frozen", [False, True])
def test_a_backward_pass_is_refused_by_name(frozen):
    model, resident = pair(Stack().requires_grad_(not frozen))
    offload(model, device_memory=BUDGET)
    x = sample().requires_grad_()
    with torch.enable_grad():
        result = model(x)
        assert torch.equal(result, resident(x))
        with pytest.raises((RuntimeError, ValueError), match="backward pass"):
            result.sum().backward()
    assert_agree(model, resident)


def test_autocast():
    model, resident = pair(Stack())
    offload(model, device_memory=BUDGET)
    with torch.autocast(DEVICE, torch.bfloat16):
        assert_agree(model, resident)


@pytest.mark.parametrize("when", ["before", "after", "whole"])
def test_compiled_blocks(when):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    model, resident = pair(Stack())
    for block in model.blocks if when == "before" else ():
        block.forward = torch.compile(block.forward, backend=backend, fullgraph=True)
    offload(model, device_memory=BUDGET)
    for block in model.blocks if when == "after" else ():
        block.compile(backend=backend)
    assert_agree(torch.compile(model, backend=backend) if when == "whole" else model, resident)
    assert 1 <= len(graphs) <= 2


@needs_gpu
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_graph_capture_is_refused_by_name():
    model, resident = pair(Stack())
    offload(model, device_memory=BUDGET)
    x = sample()
    assert_agree(model, resident, x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), pytest.raises(tailrace.UnsupportedError, match="graph"):
        streamed_block(model)(x)
    assert_agree(model, resident)


@needs_gpu
@pytest.mark.parametrize("pinned", [0, None])
def test_a_slot_is_reused_only_behind_slow_kernels(pinned):
    class Slow(Block):
        def forward(self, x):
            torch.cuda._sleep(3_000_000)
            return super().forward(x)

    model, resident = pair(Stack(Slow))
    offload(model, device_memory=BUDGET, pinned_memory=pinned)
    for _ in range(2):
        with torch.cuda.stream(torch.cuda.Stream()):
            assert_agree(model, resident)


def test_threads_take_turns():
    model, resident = pair(Stack())
    offload(model, device_memory=BUDGET)
    x = sample()
    results = []

    def run():
        with torch.no_grad():
            results.extend(model(x) for _ in range(5))

    threads = [threading.Thread(target=run) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [torch.equal(result, resident(x)) for result in results] == [True] * 15


def test_ctrl_c_at_any_line_leaves_it_usable():
    model, resident = pair(Stack(count=3))
    handle = offload(model, device_memory=BLOCK)
    x = sample()
    assert_agree(model, resident, x)
    lines_left = 0

    def trace(frame, event, _):
        nonlocal lines_left
        if frame.f_code.co_name == "run":  # no signal arrives between its `try` and the next call
            return None
        lines_left -= event == "line"
        if lines_left == 0:
            raise KeyboardInterrupt
        return trace if re.search("offload", frame.f_code.co_filename) else None

    for line in range(1, 200):
        lines_left = line
        sys.settrace(trace)
        try:
            with pytest.raises(KeyboardInterrupt):
                model(x)
        finally:
            sys.settrace(None)
        assert_agree(model, resident, x, passes=1)
    assert "outside their blocks" not in handle.report()


def test_a_budget_that_is_too_small_names_the_least():
    model = Stack()
    model.register_buffer("table", torch.ones(1000))
    model, resident = pair(model)
    parameters = list(model.parameters())
    with pytest.raises(MemoryError) as refusal:
        offload(model, device_memory="1K")
    least = int(re.search(r"least that would do is (\d+) bytes", str(refusal.value))[1])
    with pytest.raises(MemoryError, match=f"{least} bytes"):
        offload(model, device_memory=least - 1)
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    assert offload(model, device_memory=least).device_bytes == least
    assert_agree(model, resident)
    with pytest.raises(tailrace.InvalidArgumentError, match="offloaded already"):
        offload(model.blocks[0])


def on_meta(make):
    with torch.device("meta"):
        return make()


@pytest.mark.parametrize("pack", [False, True])
@pytest.mark.parametrize("pinned", [0, None])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_meta_model_runs_from_its_checkpoint(dtype, pinned, pack, no_leak):
    resident = Stack().to(DEVICE, dtype)
    tailrace.save("model.safetensors", resident.state_dict())
    model, resident = on_meta(Stack), resident.float()
    arguments = {"device_memory": BUDGET, "pinned_memory": pinned, "pack": pack}
    with offload(model, weights="model.safetensors", **arguments):
        assert_agree(model, resident)
        assert_same_state(model, resident)
    assert_agree(model.to(DEVICE), resident)


def test_a_wrong_checkpoint_is_named_before_the_first_pass():
    state = Stack().state_dict()
    model = on_meta(Stack)
    model.blocks[1].norm.bias = model.blocks[0].norm.bias
    with pytest.raises(tailrace.InvalidArgumentError, match="meta device: give weights="):
        offload(model)
    for words, wrong in {
        "lacks blocks.5.linear.bias": {"blocks.5.linear.bias": None},
        "blocks.2.norm.bias has the shape": {"blocks.2.norm.bias": torch.ones(3)},
        "ties blocks.0.norm.bias to blocks.1.norm.bias": {"blocks.1.norm.bias": torch.ones(WIDTH)},
    }.items():
        tailrace.save("a.safetensors", {k: v for k, v in (state | wrong).items() if v is not None})
        with pytest.raises((KeyError, ValueError), match=words):
            offload(model, weights="a.safetensors")
        assert all(p.is_meta for p in model.parameters())


def test_a_checkpoint_whose_tensors_may_have_strides_is_refused():
    state = Stack().state_dict()
    state["blocks.0.linear.weight"] = state["blocks.0.linear.weight"].T.contiguous().T
    torch.save(state, "pytorch_model.bin")
    with pytest.raises(tailrace.UnsupportedError, match="is no safetensors file"):
        offload(on_meta(Stack), weights="pytorch_model.bin")


def test_a_checkpoint_may_be_replaced_but_not_rewritten():
    resident = Stack().to(DEVICE)
    for name in "ab":
        tailrace.save(f"{name}.safetensors", resident.state_dict())
    replaced, rewritten = on_meta(Stack), on_meta(Stack)
    offload(replaced, weights="a.safetensors", device_memory=BUDGET)
    handle = offload(rewritten, weights="b.safetensors", device_memory=BUDGET)
    tailrace.save("a.safetensors", Stack().state_dict())
    os.truncate("b.safetensors", 100)
    assert_agree(replaced, resident)
    with pytest.raises(tailrace.BadFileError, match=r"b\.safetensors has changed"):
        rewritten(sample())
    with pytest.raises(tailrace.BadFileError, match="cut short"):
        rewritten.state_dict()
    handle.remove()


def test_forward_keeps_its_signature():
    model = Stack()
    offload(model, device_memory=BUDGET)
    assert list(inspect.signature(streamed_block(model).forward).parameters) == ["x"]
