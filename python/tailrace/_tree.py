"""Arrays that are nested in dicts, lists, tuples and dataclasses."""

import copy
import dataclasses
import sys
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

from tailrace._protocols import is_array


def _children(node: Any) -> Mapping[Any, Any] | None:
    if isinstance(node, Mapping):
        return node
    if isinstance(node, list | tuple):
        return dict(enumerate(node))
    if dataclasses.is_dataclass(node) and not isinstance(node, type) and not is_array(node):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    return None


def _rebuilt(node: Any, children: dict[Any, Any]) -> Any:
    if isinstance(node, list | tuple):
        return getattr(node, "_make", type(node))(children.values())
    if isinstance(node, Mapping) and not isinstance(node, dict | UserDict):
        return children  # a copy of it might share its items with the original
    made = copy.copy(node)  # a state dict has attributes too
    for key, child in children.items():
        if isinstance(made, MutableMapping):
            made[key] = child
        else:
            object.__setattr__(made, key, child)
    return made


def transform(node: Any, name: str, change: Callable[[Any, str], Any]) -> Any:
    """The same structure, with each leaf changed. `change` also gets a name for the leaf."""
    children = _children(node)
    if children is None:
        return change(node, name)
    # PyTorch needs the batch_sizes of a packed sequence to stay on the host.
    packed = isinstance(node, getattr(sys.modules.get("torch.nn.utils.rnn"), "PackedSequence", ()))
    changed = {
        key: child if packed and key == 1 else transform(child, f"{name}[{key!r}]", change)
        for key, child in children.items()
    }
    return _rebuilt(node, changed)


def pair_leaves(dst: Any, src: Any, names: tuple[str, str]) -> Iterator[tuple[Any, Any, str]]:
    """Each with the path to it."""

    def walk(to: Any, source: Any, path: str) -> Iterator[tuple[Any, Any, str]]:
        to_children, children = _children(to), _children(source)
        if to_children is None and children is None:
            yield to, source, path
            return
        if to_children is None or children is None:
            raise TypeError(
                f"{names[0]}{path} is of type {type(to).__name__}, "
                f"but {names[1]}{path} is of type {type(source).__name__}"
            )
        for key in (*to_children, *children):
            if key not in to_children or key not in children:
                has, lacks = names if key in to_children else names[::-1]
                raise ValueError(f"{has}{path} has an item {key!r}, but {lacks}{path} has none")
        for key, child in children.items():
            yield from walk(to_children[key], child, f"{path}[{key!r}]")

    return walk(dst, src, "")
