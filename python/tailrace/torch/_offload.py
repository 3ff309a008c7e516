"""Running a model whose weights do not fit on the GPU. See docs/offload.md."""

import contextlib
import enum
import functools
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

import torch

from tailrace import _native
from tailrace._errors import InvalidArgumentError, UnsupportedError
from tailrace._load import Path, open_tensors
from tailrace._memory import bytes_in
from tailrace._streams import device_number, has_gpu
from tailrace.torch._offload_blocks import Grouping, can_stream, find_blocks
from tailrace.torch._offload_checkpoint import Found, find_in_checkpoint, members
from tailrace.torch._offload_weight import (
    Placeholder,
    Store,
    Weight,
    refuse_loading,
    without_views_of,
)

_ALIGNMENT = 256  # of each weight on the device

# Below this share of the copies' time spent waiting for them, they count as hidden.
_HIDDEN = 0.1


class _Holding(enum.IntEnum):
    RESIDENT = 0
    IN_PLACE = 1
    PINNED = 2
    PACKED = 3
    STAGED = 4
    FILE = 5


class _Info(NamedTuple):
    plan: str
    holdings: list[int]
    device_bytes: int
    streamed_bytes: int
    pinned_bytes: int
    packed_bytes: int
    fetches: int
    misses: int
    timed_bytes: int
    copy_seconds: float
    wait_seconds: float


class _Group(NamedTuple):
    number: int
    weights: list[Weight]
    holds: set[object]  # a token for each call of a block that holds it


def _size(value: int | str | None, name: str) -> int | None:
    return None if value is None else bytes_in(value, name, or_zero=True)


def _mib(size: int) -> str:
    return f"{size / (1 << 20):.1f} MiB"


def _padded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _bytes_of(tensor: Any) -> int:
    """A quantised subclass takes what the tensors inside it take."""
    if hasattr(tensor, "__tensor_flatten__"):
        return sum(_bytes_of(getattr(tensor, name)) for name in tensor.__tensor_flatten__()[0])
    return int(tensor.numel() * tensor.element_size())


def _choose_device(device: Any) -> Any:
    number = device_number(device)
    if not has_gpu():
        return torch.device("cpu")
    return torch.device("cuda", torch.cuda.current_device() if number is None else number)


def _limit(info: _Info) -> str:
    if info.wait_seconds < _HIDDEN * info.copy_seconds:
        return "the model's own work, which hides the copies"
    if info.misses > _HIDDEN * info.fetches:
        return "an order of use that changes, so that blocks are fetched late"
    if _Holding.FILE in info.holdings:
        return "reading the files; more pinned memory would help"
    if _Holding.STAGED in info.holdings:
        return "staging on the CPU; more pinned memory would help"
    packing = "" if info.packed_bytes else ", or pack=True,"
    return f"the link; more device memory{packing} would help"


class Offload:
    """An offloaded model's weights. It comes from `offload`, and need not be kept."""

    __module__ = "tailrace.torch"

    def __init__(self, model: Any, device: Any) -> None:
        self._model = model
        self._store = Store(device)
        self._groups: list[_Group] = []
        self._fixed_bytes = 0  # of the buffers, and of the parameters that cannot be streamed
        self._lock = threading.RLock()
        self._undo = contextlib.ExitStack()
        self._home = next((p.device for p in model.parameters() if not p.is_meta), "cpu")

    def _set_up(
        self, path: Path | None, budget: int | None, pinned: int | None, pack: bool
    ) -> None:
        """Whatever fails, the model is left as it was."""
        files = contextlib.ExitStack()
        found: dict[int, Found] = {}
        with contextlib.ExitStack() as on_failure, torch.inference_mode(False):
            if path is not None:
                file = files.enter_context(open_tensors(path))
                found = find_in_checkpoint(self._model, file, path)
            grouping, room = self._divide(found, budget)
            self._gather(grouping, found, on_failure)
            on_failure.callback(self._undo.close)
            self._create(room, pinned, pack, files)
            self._attach(grouping)
            on_failure.pop_all()

    def _divide(self, found: Mapping[int, Found], budget: int | None) -> tuple[Grouping, int]:
        """Gives the groups, and the part of the budget that is left for them."""
        sizes, fixed = {}, {}
        for kind in ("_parameters", "_buffers"):
            for name, module, _, tensor in members(self._model, kind):
                if isinstance(tensor, Placeholder) or "_tailrace_offloaded" in vars(module):
                    raise InvalidArgumentError(f"{name} is offloaded already")
                if tensor.is_meta and id(tensor) not in found:
                    raise InvalidArgumentError(f"{name} is on the meta device: give weights=")
                if kind == "_parameters" and can_stream(module, tensor):
                    sizes[id(tensor)] = _padded(tensor.nbytes)
                else:
                    fixed[id(tensor)] = _bytes_of(tensor)
        sizes = {key: size for key, size in sizes.items() if key not in fixed}
        self._fixed_bytes = sum(fixed.values())
        if budget is None:
            torch.cuda.empty_cache()
            budget = _native.weights_default_budget(self._store.number)
        room = budget - self._fixed_bytes
        grouping = find_blocks(self._model, sizes, room)
        largest = max((sum(sizes[key] for key in group) for group in grouping.groups), default=0)
        if largest > room:
            least = self._fixed_bytes + largest
            raise MemoryError(
                f"{_mib(budget)} of device memory is too little for this model: "
                f"the least that would do is {least} bytes ({_mib(least)})"
            )
        return grouping, room

    def _gather(self, grouping: Grouping, found: Mapping[int, Found], on_failure: Any) -> None:
        """Gives the model its checkpoint's values, and brings the weights to the CPU."""
        streamable = {key for group in grouping.groups for key in group}
        weights: dict[int, Weight] = {}
        replacements: dict[int, Any] = {}
        for kind in ("_parameters", "_buffers"):
            for name, module, key, tensor in list(members(self._model, kind)):
                table, identity = getattr(module, kind), id(tensor)
                values, in_file = found.get(identity) or Found(tensor)
                if identity in streamable:
                    values = values.cpu()
                if values is not tensor and identity not in replacements:
                    if kind == "_parameters":
                        values = torch.nn.Parameter(values.detach(), tensor.requires_grad)
                        vars(values).update(vars(tensor))
                    replacements[identity] = values
                table[key] = replacements.get(identity, tensor)
                on_failure.callback(table.__setitem__, key, tensor)
                if identity in streamable:
                    if identity not in weights:
                        weights[identity] = Weight(name, self._store, table[key], in_file)
                    weights[identity].places.append((table, key))
        for number, keys in enumerate(grouping.groups):
            self._groups.append(_Group(number, [weights[key] for key in keys], set()))
            for index, weight in enumerate(self._groups[number].weights):
                weight.group, weight.index = number, index

    def _create(self, room: int, pinned: int | None, pack: bool, files: object) -> None:
        def range_of(weight: Weight) -> "_native.WeightRange":
            size, dtype = weight.like.nbytes, str(weight.like.dtype).removeprefix("torch.")
            if weight.in_file:
                stored = weight.in_file.stored
                return 0, size, stored.source.handle, stored.offset, dtype
            return weight.original.data_ptr(), size, None, 0, dtype

        store = self._store
        ranges = [list(map(range_of, group.weights)) for group in self._groups]
        memory = [[weight.original.detach() for weight in group.weights] for group in self._groups]
        # To the library, 0 stands for the default.
        budgets = max(room, 1), 0 if pinned is None else max(pinned, 1)
        store.handle = _native.weights_create(store.number, ranges, *budgets, pack, (memory, files))
        self._undo.callback(setattr, store, "handle", None)

        for group, holding in zip(self._groups, self._info().holdings, strict=True):
            if holding in (_Holding.RESIDENT, _Holding.IN_PLACE):
                addresses = _native.weights_acquire(*self._hold(group, None, store.stream()))
                for weight, address in zip(group.weights, addresses, strict=True):
                    weight.stay_at(address)
            else:
                for weight in group.weights:
                    weight.start_streaming()
            if pack and holding in (_Holding.RESIDENT, _Holding.PACKED):
                memory[group.number].clear()
                for weight in group.weights:
                    weight.original = weight.original if weight.in_file else None

    def _override(self, module: Any, name: str, value: Any) -> None:
        """Sets an attribute until `remove`. What someone has wrapped around it since stays."""
        earlier = vars(module).get(name)

        def undo() -> None:
            if vars(module).get(name) is value:
                del vars(module)[name]
                vars(module).update({} if earlier is None else {name: earlier})

        vars(module)[name] = value
        self._undo.callback(undo)

    def _attach(self, grouping: Grouping) -> None:
        model = self._model
        self._undo.callback(torch.nn.Module.to, model, self._home)
        self._undo.callback(self._restore)
        torch.nn.Module.to(model, self._store.device)
        for module, numbers in grouping.blocks:
            groups = [self._groups[n] for n in numbers if self._groups[n].weights[0].streams]
            if groups:
                self._override(module, "forward", self._wrap(module.forward, groups))
        for module in model.modules():
            self._undo.callback(module.register_load_state_dict_pre_hook(refuse_loading).remove)
            if module._parameters:
                self._override(module, "_tailrace_offloaded", True)
                self._undo.callback(module.register_state_dict_post_hook(_real_weights).remove)
        self._override(model, "_apply", functools.partial(self._apply, model._apply))

    def _restore(self) -> None:
        for group in self._groups:
            for weight in group.weights:
                weight.restore()

    def _apply(self, apply: Callable[..., Any], convert: Any, *args: Any, **kwargs: Any) -> Any:
        """Refuses what `to` and its like would do to a weight, before any tensor has changed."""
        for dtype in {weight.like.dtype for group in self._groups for weight in group.weights}:
            sample = torch.empty(0, dtype=dtype, device=self._store.device)
            converted = convert(sample)
            if (converted.dtype, converted.device) != (dtype, sample.device):
                raise UnsupportedError(
                    "an offloaded model keeps its device and dtype until remove()"
                )
        return apply(convert, *args, **kwargs)

    def _hold(self, group: _Group, token: object, stream: int) -> Any:
        """The arguments of both an acquire and a release."""
        store, ranges = self._store, len(group.weights)
        return store.number, stream, store.handle, group.number, ranges, group.holds, token

    @torch._disable_dynamo  # type: ignore[untyped-decorator]
    def _enter(self, groups: list[_Group], token: list[int]) -> list[int]:
        """A group that finds no slot keeps its placeholders, which are slower but as right."""
        storages: list[int] = []
        token.append(self._store.stream())
        for group in groups if self._store.handle else ():
            try:
                addresses = _native.weights_acquire(*self._hold(group, id(token), token[0]))
            except MemoryError:
                continue
            storages += map(Weight.open, group.weights, addresses)
        return storages

    @torch._disable_dynamo  # type: ignore[untyped-decorator]
    def _leave(self, groups: list[_Group], token: list[int]) -> None:
        """It may be called again, and then does what is left."""
        for group in groups:
            if id(token) in group.holds:
                for weight in group.weights if len(group.holds) == 1 else ():
                    weight.close()
                _native.weights_release(*self._hold(group, id(token), token[0]))
        # Autocast would keep a converted copy of each weight until its region ends.
        if torch.is_autocast_enabled(self._store.device.type):
            torch.clear_autocast_cache()

    @torch._disable_dynamo  # type: ignore[untyped-decorator]
    def _finish(self, groups: list[_Group], storages: list[int], result: Any) -> Any:
        for group in groups:
            for weight in group.weights:
                weight.check_unchanged()
                weight.check_not_replaced()
        return without_views_of(storages, result)

    def _wrap(self, forward: Callable[..., Any], groups: list[_Group]) -> Any:
        """A forward hook would not do, as none runs after KeyboardInterrupt."""

        def run(*args: Any, **kwargs: Any) -> Any:
            token: list[int] = []  # gets the stream
            with self._lock:
                try:
                    storages = self._enter(groups, token)
                    return self._finish(groups, storages, forward(*args, **kwargs))
                finally:
                    try:
                        self._leave(groups, token)
                    except KeyboardInterrupt:
                        self._leave(groups, token)
                        raise

        # The compiler leaves this frame alone, and takes up the block's own code below it.
        skipped = torch._disable_dynamo(run, recursive=False)
        return functools.update_wrapper(skipped, forward, updated=())

    def _info(self) -> _Info:
        if self._store.handle is None:
            raise InvalidArgumentError("the offload has been removed")
        return _Info(*_native.weights_describe(self._store.handle, len(self._groups)))

    @property
    def device_bytes(self) -> int:
        """What the model's parameters and buffers take on the device, the slots included."""
        return self._info().device_bytes + self._fixed_bytes

    @property
    def streamed_bytes(self) -> int:
        """Of the weights that do not stay on the device."""
        return self._info().streamed_bytes

    def report(self) -> str:
        """The plan, and of the latest pass the rate of the copies and what limits it."""
        if self._store.device.type == "cuda":
            torch.cuda.synchronize(self._store.device)
        info = self._info()
        lines = info.plan.splitlines()
        lines.append(f"buffers and other tensors that stay: {_mib(self._fixed_bytes)}")
        packed = f", packed: {_mib(info.packed_bytes)}" if info.packed_bytes else ""
        lines.append(
            f"on the device: {_mib(self.device_bytes)}, pinned: {_mib(info.pinned_bytes)}{packed}"
        )
        if info.copy_seconds > 0:
            lines.append(f"fetches: {info.fetches}, of which {info.misses} were not foreseen")
            lines.append(f"rate: {info.timed_bytes / info.copy_seconds / 1e9:.1f} GB/s")
            lines.append(f"limited by: {_limit(info)}")
        if self._store.stray_reads:
            lines.append(f"slow reads of weights outside their blocks: {self._store.stray_reads}")
        return "\n".join(lines)

    def remove(self) -> None:
        """Makes the model an ordinary one again, where it was, and gives back all the memory.

        A model that was on the meta device ends up on the CPU, over a mapping of its checkpoint.
        """
        with self._lock, torch.inference_mode(False):
            self._undo.close()
            self._groups = []

    def __reduce__(self) -> NoReturn:
        raise UnsupportedError("an offloaded model cannot be saved or copied: use its state_dict()")

    def __enter__(self) -> "Offload":
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def _real_weights(module: Any, state: dict[str, Any], prefix: str, _: object) -> None:
    for key, parameter in module._parameters.items():
        if isinstance(parameter, Placeholder) and prefix + key in state:
            state[prefix + key] = parameter._weight.on_host()


def offload(
    model: Any,
    *,
    device: Any = None,
    device_memory: int | str | None = None,
    pinned_memory: int | str | None = None,
    weights: Path | None = None,
    pack: bool = False,
) -> Offload:
    """Makes `model` run on the GPU, with weights that are streamed there block by block.

    Call the model as if it were on the GPU: the results are the same, bit for bit. Its parameters
    and buffers take at most `device_memory`, such as "8G"; by default four fifths of what is free.
    `pinned_memory` bounds what is pinned for them. With `weights`, a safetensors file, index or
    folder, the values come from there, so the model may be on the meta device and larger than RAM.
    With `pack`, streamed weights are kept losslessly packed, and take less RAM and less time.

    A budget that is too small is refused, with the least that would do. Buffers, subclasses of
    parameters and recurrent layers stay on the GPU. Modules and parameters that are added later are
    outside the budget, and so is a little memory for unpacking.

    A streamed weight either has the right values, or using it raises an error that names it. One
    that is read outside its block is fetched for each operation, outside the budget, and `report`
    counts that. A view of one cannot be used after its block has returned, unless it is in the
    block's result. `state_dict()` has the real weights at any time. Calls from several threads take
    turns, and the model stays usable after an exception. To compile with `fullgraph=True`, compile
    a block's `forward` before offloading.

    A weight that `weights` lacks, or has in another shape, is an error at once; one of another
    dtype is converted in RAM. Buffers that checkpoints leave out are computed by the model's own
    `_init_weights` or `reset_parameters`. The checkpoint may be replaced or deleted meanwhile, but
    writing into it is an error.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(
            f"offload takes a torch.nn.Module, such as a pipeline's largest part, "
            f"not {type(model).__name__}"
        )
    if not hasattr(torch._C, "_set_storage_data_ptr_access_error_msg"):
        raise UnsupportedError("offload needs a PyTorch that was built for CUDA")
    sizes = _size(device_memory, "device_memory"), _size(pinned_memory, "pinned_memory")
    result = Offload(model, _choose_device(device))
    result._set_up(weights, *sizes, pack)
    return result
