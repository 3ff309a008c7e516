"""One offloaded weight, and the two tensors that stand for it.

While its block runs, a module has a plain parameter over the weight's slot. At all other times it
has a `Placeholder`, which fetches the values for each operation. Neither can give stale values.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from tailrace import _native
from tailrace._array import DL_CPU, DL_CUDA
from tailrace._errors import BadFileError, UnsupportedError
from tailrace.torch._offload_checkpoint import InFile, same_bytes

_DL_BYTES = (1, 8, 1)

# A placeholder's attributes. Any others are those that the user gave the parameter.
_OWN = ("_weight", "_like", "_fetch", "_is_param")


@dataclasses.dataclass(slots=True)
class Store:
    """The library's weights. Their memory lasts as long as the handle, which each view keeps."""

    device: Any
    handle: object = None
    stray_reads: int = 0  # of weights outside their blocks

    @property
    def number(self) -> int:
        return int(self.device.index or 0)

    def stream(self) -> int:
        on_gpu = self.device.type == "cuda"
        return int(torch.cuda.current_stream(self.device).cuda_stream) if on_gpu else 0

    def storage_at(self, address: int, size: int) -> Any:
        where = (DL_CUDA if self.device.type == "cuda" else DL_CPU, self.number)
        capsule = _native.dlpack_export(
            self.handle, address, where, _DL_BYTES, (size,), (1,), False, False
        )
        return torch.from_dlpack(capsule).untyped_storage()


class _View:
    """A tensor over device memory, with a storage of its own whose users can be counted."""

    def __init__(self, store: Store, address: int, like: Any) -> None:
        with torch.inference_mode(False):
            self._storage = store.storage_at(address, like.nbytes)
            self.tensor = torch.empty(0, dtype=like.dtype, device=store.device)
            self.tensor.set_(self._storage, 0, like.shape, like.stride())
        self.identity = self._storage._cdata
        self._own_users = torch._C._storage_Use_Count(self.identity)

    def has_other_users(self) -> bool:
        return bool(torch._C._storage_Use_Count(self.identity) > self._own_users)

    def forbid(self, message: str) -> None:
        """From now on, using any tensor over this storage raises the message."""
        torch._C._set_storage_data_ptr_access_error_msg(self.identity, message)


def _refuse_backward(name: str, _: Any) -> NoReturn:
    raise UnsupportedError(f"a backward pass cannot reach {name}, which is a streamed weight")


def _refuse_change(name: str) -> NoReturn:
    raise UnsupportedError(f"{name} is a streamed weight, and cannot change until remove()")


class Weight:
    def __init__(self, name: str, store: Store, parameter: Any, in_file: InFile | None) -> None:
        self.name = name
        self.store = store
        self.in_file = in_file
        self.places: list[tuple[dict[str, Any], str]] = []  # modules' tables of parameters
        self.group = self.index = 0
        self.like = torch.empty_like(parameter, device="meta", requires_grad=False)
        # The model's own parameter, on the CPU. It is dropped if the weight is packed.
        self.original: Any = parameter
        self.public: Any = parameter  # what the modules have while no block runs

        self._version = 0
        self._views: dict[int, _View] = {}  # by address
        self._open: _View | None = None
        self._forbidden: _View | None = None
        self._in_slot: Any = None  # the parameter that the modules have while the block runs
        self._slot_version = 0

    def _as_parameter(self, tensor: Any) -> Any:
        parameter = torch.nn.Parameter(tensor, self.public.requires_grad)
        vars(parameter).update(item for item in vars(self.public).items() if item[0] not in _OWN)
        return parameter

    def _refusing_backward(self, parameter: Any) -> Any:
        if parameter.is_floating_point() or parameter.is_complex():
            wanted = parameter.requires_grad
            parameter.requires_grad_().register_hook(functools.partial(_refuse_backward, self.name))
            parameter.requires_grad_(wanted)
        return parameter

    def _swap(self, old: Any, new: Any) -> None:
        """A parameter that the user has put in the place of ours is left there."""
        for table, key in self.places:
            if table.get(key) is old:
                table[key] = new

    def _publish(self, parameter: Any) -> None:
        self._swap(self.public, parameter)
        self.public = parameter

    def stay_at(self, address: int) -> None:
        self._publish(self._as_parameter(_View(self.store, address, self.like).tensor))

    def start_streaming(self) -> None:
        self._version = _version_of(self.original)
        placeholder = Placeholder(self, self.like, self.on_device)
        placeholder.__dict__.update(vars(self.public), _is_param=True)
        self._publish(
            self._refusing_backward(placeholder.requires_grad_(self.public.requires_grad))
        )

    @property
    def streams(self) -> bool:
        return isinstance(self.public, Placeholder)

    def check_unchanged(self) -> None:
        if self.store.handle is None:
            return
        if self.original is not None and _version_of(self.original) != self._version:
            _refuse_change(self.name)
        if self._in_slot is not None and self._in_slot._version != self._slot_version:
            _refuse_change(self.name)

    def check_not_replaced(self) -> None:
        """Assigning to `.data` counts as no write. A mere cast is made again in the next pass."""
        if self._open is None or self._in_slot.untyped_storage()._cdata == self._open.identity:
            return
        if not same_bytes(self._in_slot.detach(), self._open.tensor.to(self._in_slot)):
            _refuse_change(self.name)

    def _kept_message(self) -> str:
        return (
            f"{self.name} is a streamed weight, and was kept past the end of its block: "
            "for a backward pass, or by the model's own code"
        )

    def open(self, address: int) -> int:
        """Puts the weight's slot into its modules, and gives the identity of that storage."""
        self.check_unchanged()
        if address not in self._views:
            self._views[address] = _View(self.store, address, self.like)
        view = self._views[address]
        if self._in_slot is None:
            self._forbidden = _View(self.store, address, self.like)
            self._forbidden.forbid(self._kept_message())
            with torch.inference_mode(False):
                parameter = self._as_parameter(view.tensor.data)
                self._slot_version = parameter._version
                self._in_slot = self._refusing_backward(parameter)
        self._open = view
        self._in_slot.data = view.tensor
        if self._in_slot.requires_grad != self.public.requires_grad:
            self._in_slot.requires_grad_(self.public.requires_grad)
        self._swap(self.public, self._in_slot)
        return int(view.identity)

    def close(self) -> None:
        """Whatever still refers to the slot afterwards raises an error when it is used."""
        if self._open is None or self._forbidden is None:
            return
        self._swap(self._in_slot, self.public)
        self._in_slot.data = self._forbidden.tensor
        if self._open.has_other_users():
            self._views = {at: view for at, view in self._views.items() if view is not self._open}
            self._open.forbid(self._kept_message())
        self._open = None

    def _read(self, device: Any) -> Any:
        store = self.store
        values = torch.empty_like(self.like, device=device)
        place = self.group, self.index
        _native.weights_read(store.number, store.stream(), store.handle, *place, values.data_ptr())
        return values

    def on_device(self) -> Any:
        if self.store.handle is None:
            return self.original.detach().to(self.store.device)
        self.check_unchanged()
        if self._open is not None:
            return self._open.tensor
        self.store.stray_reads += 1
        return self._read(self.store.device)

    def on_host(self) -> Any:
        """Of a weight that is streamed."""
        if self.in_file and self.in_file.is_cut_short():
            raise BadFileError(f"{self.in_file.stored.source.path} has been cut short")
        return self._read("cpu") if self.original is None else self.original.detach()

    def restore(self) -> None:
        """Gives the modules a parameter on the CPU: the original, unless the values changed."""
        self.close()
        if self.public is self.original:
            return
        if not self.streams:
            values = self.public.detach().to("cpu", copy=True)
            lost = self.original is None or (self.in_file and self.in_file.is_cut_short())
            if lost or not same_bytes(values, self.original.detach()):
                self.original = self._as_parameter(values)
        elif self.original is None:
            self.original = self._as_parameter(self._read("cpu"))
        self._publish(self.original.requires_grad_(self.public.requires_grad))
        self._views, self._in_slot, self._forbidden = {}, None, None


def refuse_loading(module: Any, state: Any, prefix: str, metadata: Any, *_: object) -> None:
    """`load_state_dict` would fill the resident weights before it reported the streamed ones."""
    if metadata.get("assign_to_params_buffers"):
        return
    for name, parameter in module.named_parameters(remove_duplicate=False):
        if isinstance(parameter, Placeholder) and prefix + name in state:
            _refuse_change(parameter._weight.name)


def _version_of(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


class Placeholder(torch.Tensor):  # type: ignore[misc]
    """A streamed weight, or a view of one, outside its block. It takes no memory."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, weight: Weight, like: Any, fetch: Callable[[], Any]) -> Any:
        with torch.inference_mode(False):
            return torch.Tensor._make_wrapper_subclass(
                cls,
                like.shape,
                like.stride(),
                like.storage_offset(),
                dtype=like.dtype,
                device=weight.store.device,
            )

    def __init__(self, weight: Weight, like: Any, fetch: Callable[[], Any]) -> None:
        self._weight = weight
        self._like = like  # on the meta device
        self._fetch = fetch

    def __repr__(self) -> str:
        return f"<streamed {self._weight.name}, {tuple(self.shape)} {self.dtype} on {self.device}>"

    def __reduce_ex__(self, _: object) -> NoReturn:
        raise UnsupportedError(
            f"{self._weight.name} is a streamed weight: save or copy the model's state_dict()"
        )

    __deepcopy__ = __reduce_ex__

    @property
    def data(self) -> Any:
        return self.detach()

    @data.setter
    def data(self, value: Any) -> None:
        if value is not self:
            _refuse_change(self._weight.name)

    def tolist(self) -> Any:
        return self._fetch().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        return self._fetch().clone().numpy(force=force)

    def _view(self, make: Callable[[Any], Any]) -> Any:
        """A view is a placeholder too, so that a write to it is refused and not lost."""
        like = make(self._like)
        if isinstance(like, torch.Tensor):
            return Placeholder(self._weight, like, lambda: make(self._fetch()))
        return [
            Placeholder(self._weight, part, lambda i=i: make(self._fetch())[i])  # type: ignore[misc]
            for i, part in enumerate(like)
        ]

    @classmethod
    @torch._disable_dynamo  # type: ignore[untyped-decorator]
    def __torch_dispatch__(cls, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op.is_view and isinstance(args[0], cls):
            # Such as `to` and `reshape`, which may turn out to be copies.
            if (result := op.decompose(*args, **kwargs)) is not NotImplemented:
                return result
            return args[0]._view(lambda tensor: op(tensor, *args[1:], **kwargs))
        for position, argument in enumerate(op._schema.arguments):
            if argument.alias_info and argument.alias_info.is_write:
                given = args[position] if position < len(args) else kwargs.get(argument.name)
                for tensor in tree_leaves(given):
                    if isinstance(tensor, cls):
                        _refuse_change(tensor._weight.name)
        args, kwargs = tree_map_only(cls, lambda tensor: tensor._fetch(), (args, kwargs))
        return op(*args, **kwargs)


def without_views_of(storages: list[int], result: Any) -> Any:
    """A block's result, with copies in the place of its weights, such as a position table."""

    def is_view(item: Any) -> bool:
        plain = type(item) in (torch.Tensor, torch.nn.Parameter) and torch._C._has_storage(item)
        return plain and item.untyped_storage()._cdata in storages

    if not any(map(is_view, [result] if type(result) is torch.Tensor else tree_leaves(result))):
        return result
    return tree_map(lambda item: item.clone() if is_view(item) else item, result)
