"""Loading a nested state: into new arrays, or into those of a live state."""

import dataclasses
import sys
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from tailrace._array import HOST_KINDS
from tailrace._dtypes import DType, from_numpy
from tailrace._errors import BadFileError, InvalidArgumentError
from tailrace._frameworks import Maker
from tailrace._new_arrays import read_new
from tailrace._protocols import framework_of, is_array, view_of
from tailrace._state import Leaf, NamedItems, fields_of, is_container, parse_state
from tailrace._stored import Progress, Stored, Target
from tailrace._streams import Stream
from tailrace._view import View


def _children(node: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(node, Mapping):
        return iter(node.items())
    return enumerate(node if is_container(node) else ())


def _is_sequence(node: Any) -> bool:
    return isinstance(node, list | tuple)


def _kind_of(node: Any) -> str:
    return "named tuple" if isinstance(node, NamedItems) else type(node).__name__


def _is_fillable(node: Any) -> bool:
    """Bytes and NumPy's scalars speak the protocols of arrays, but are values."""
    return not isinstance(node, bytes | bytearray | np.generic) and is_array(node)


def _holds_place(node: Any) -> bool:
    """Whether a live value has an array to fill, or a named tuple whose class is to be kept."""
    if _is_fillable(node) or fields_of(node) is not None:
        return True
    return any(_holds_place(child) for _, child in _children(node))


def _as_jax(leaf: Leaf) -> Leaf:
    return Leaf(leaf.array, "jax", leaf.memory)


def _names_in(node: Any) -> Iterator[str]:
    if isinstance(node, Leaf):
        yield node.array
    for _, child in _children(node):
        yield from _names_in(child)


def _as_saved(array: Any, leaf: Leaf, framework: str | None) -> Any:
    if leaf.scalar:
        return array[()]
    if framework == "torch" and leaf.parameter:
        return sys.modules["torch"].nn.Parameter(array, leaf.requires_grad)
    if framework == "torch" and leaf.requires_grad:
        return array.detach().requires_grad_()
    return array


@dataclasses.dataclass
class StateLoader:
    """The functions are those that `load` uses for a flat file, with its options."""

    path: str
    tensors: Mapping[str, tuple[Stored, DType]]  # each with the dtype that it is to have
    stream: int | None
    framework: str | None
    progress: Progress
    # Takes a framework, and whether to use the host's memory whatever `load` was asked for.
    maker_for: Callable[[str | None, bool], Maker]
    fill: Callable[[list[Target]], None]

    def load(self, description: str, out: Any) -> Any:
        """No container of `out` changes before every array has been read."""
        state = parse_state(description, self.tensors, self.path)
        # A tool that adds tensors may have carried the old metadata over.
        if unplaced := self.tensors.keys() - set(_names_in(state)):
            raise BadFileError(
                f"{self.path}: the description of the state has no place for tensor "
                f"{min(unplaced)!r}; `keys` still reads the tensors"
            )
        if isinstance(out, Mapping) and isinstance(state, dict):
            state = {key: item for key, item in state.items() if key in out}
        elif out is not None and not (_is_sequence(out) and _is_sequence(state)):
            raise TypeError(f"out must be a {_kind_of(state)}, as the state in {self.path} is")
        self._out = out
        self._targets: dict[object, Target] = {}
        self._makers: dict[Leaf, Maker] = {}
        self._plan(state, out, "out")
        if self._targets:
            self.fill(list(self._targets.values()))
        self._arrays = self._read_leaves()
        return self._build(state, out)

    def _is_live(self, live: Any) -> bool:
        return live is not None and (live is self._out or _holds_place(live))

    def _plan(self, node: Any, live: Any, where: str) -> None:
        if isinstance(node, Leaf) and framework_of(live) == "jax":
            tensor, dtype = self.tensors[node.array]
            like = View(None, 0, live.shape, (), from_numpy(np.dtype(live.dtype)))
            like.require_like(tensor.shape, dtype, where, "the file's")
            self._plan_new(_as_jax(node))
            return
        if isinstance(node, Leaf) and _is_fillable(live):
            tensor, dtype = self.tensors[node.array]
            view = view_of(live, self.stream, where)
            view.require_writable(where)
            view.require_like(tensor.shape, dtype, where, "the file's")
            self._targets[node.array, view.layout] = tensor, view
            return
        kept = self._matching(node, live, where) if self._is_live(live) else {}
        if isinstance(node, Leaf):
            self._plan_new(node)
        for key, child in _children(node):
            self._plan(child, kept.get(key), f"{where}[{key!r}]")

    def _matching(self, node: Any, live: Any, where: str) -> dict[Any, Any]:
        """The live container's items. Each of them must be in the file."""
        kept = dict(_children(live))
        if isinstance(node, dict) and isinstance(live, Mapping):
            for key in kept.keys() - node.keys():
                raise KeyError(f"{self.path} has nothing for {where}[{key!r}]")
        elif not (_is_sequence(node) and _is_sequence(live)):
            found = "an array" if isinstance(node, Leaf) else f"a {_kind_of(node)}"
            raise TypeError(f"{where} is a {type(live).__name__}, but {self.path} has {found}")
        elif len(node) != len(live):
            raise InvalidArgumentError(
                f"{where} has {len(live)} items, but {self.path} has {len(node)}"
            )
        elif (stored := fields_of(node)) and (fields := fields_of(live)) and stored != fields:
            raise InvalidArgumentError(
                f"{where} has the fields {fields}, but {self.path} has {stored}"
            )
        return kept

    def _plan_new(self, leaf: Leaf) -> None:
        tensor, dtype = self.tensors[leaf.array]
        has_gradient = dtype.name.startswith(("float", "bfloat", "complex"))
        if (leaf.scalar and tensor.shape) or (leaf.requires_grad and not has_gradient):
            raise BadFileError(f"{self.path}: tensor {leaf.array!r} is not what its state says")
        library = "numpy" if leaf.scalar else self.framework or leaf.library
        on_host = leaf.scalar or leaf.memory == "host"
        if library == "cupy" and (on_host or self.maker_for(None, False).kind in HOST_KINDS):
            library = "numpy"  # CuPy has no arrays on the host
        self._makers[leaf] = self.maker_for(None if library == "tailrace" else library, on_host)

    def _read_leaves(self) -> dict[Leaf, Any]:
        """Tied arrays are one object, or where only one is a parameter, share their memory."""
        wanted: dict[Maker, dict[str, tuple[Stored, DType]]] = {}
        for leaf, maker in self._makers.items():
            tensor, dtype = self.tensors[leaf.array]
            wanted.setdefault(maker, {})[leaf.array] = (
                tensor,
                tensor.dtype if leaf.scalar else dtype,
            )
        read = {
            maker: dict(zip(parts, self._read_new(maker, list(parts.values())), strict=True))
            for maker, parts in wanted.items()
        }
        return {
            leaf: _as_saved(read[maker][leaf.array], leaf, maker.framework)
            for leaf, maker in self._makers.items()
        }

    def _read_new(self, maker: Maker, parts: list[tuple[Stored, DType]]) -> list[Any]:
        def stream_for(views: list[View]) -> Stream | None:
            on_host = maker.kind == "pageable"
            return None if on_host else Stream.behind(views, self.stream, maker.device)

        return read_new(parts, maker, stream_for, True, self.progress)

    def _build(self, node: Any, live: Any) -> Any:
        """What cannot change, such as a tuple or JAX's array, is made anew like the live one."""
        if isinstance(node, Leaf):
            if framework_of(live) == "jax":
                return sys.modules["jax"].device_put(self._arrays[_as_jax(node)], live.sharding)
            return live if _is_fillable(live) else self._arrays[node]
        if not (isinstance(node, dict | list | NamedItems) or type(node) is tuple):
            return node
        is_live = self._is_live(live)
        kept = dict(_children(live)) if is_live else {}
        items = {key: self._build(child, kept.get(key)) for key, child in _children(node)}
        into = live if is_live else node
        if isinstance(into, NamedItems):
            return into.rebuilt(items.values())
        if isinstance(into, tuple):
            return tuple.__new__(tuple if fields_of(into) is None else type(into), items.values())
        if not isinstance(into, MutableMapping | list):
            return type(into)(items)
        for key, item in items.items():
            into[key] = item
        return into
