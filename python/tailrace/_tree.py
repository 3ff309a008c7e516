"""Arrays that are nested in dicts, lists, tuples and dataclasses."""

import copy
import dataclasses
import sys
from collections import UserDict
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

from tailrace._errors import InvalidArgumentError
from tailrace._protocols import is_array


def _children(node: Any) -> Mapping[Any, Any] | None:
    if isinstance(node, Mapping):
        return node
    if isinstance(node, list | tuple):
        return dict(enumerate(node))
    if dataclasses.is_dataclass(node) and not isinstance(node, type) and not is_array(node):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    return None


def _rebuilt_tuple(node: tuple[Any, ...], items: Iterable[Any]) -> Any:
    """Avoids the constructor of a subclass, which may take any arguments."""
    try:
        made = tuple.__new__(type(node), items)
    except TypeError:  # a class written in C, such as that of torch.max's result
        return type(node)(items)
    if hasattr(node, "__dict__"):
        vars(made).update(vars(node))
    return made


def _rebuilt(node: Any, children: dict[Any, Any]) -> Any:
    if isinstance(node, tuple):
        return _rebuilt_tuple(node, children.values())
    if isinstance(node, list):
        items = copy.copy(node)
        items[:] = children.values()
        return items
    if isinstance(node, Mapping) and not isinstance(node, dict | UserDict):
        return children  # a copy of it might share its items with the original
    made = copy.copy(node)  # a state dict has attributes too
    for key, child in children.items():
        if isinstance(made, MutableMapping):
            made[key] = child
        else:
            object.__setattr__(made, key, child)
    return made


def is_packed_sequence(node: object) -> bool:
    return isinstance(node, getattr(sys.modules.get("torch.nn.utils.rnn"), "PackedSequence", ()))


def transform(
    root: Any,
    name: str,
    change: Callable[[Any, str], Any],
    is_leaf: Callable[[Any], bool] = lambda _: False,
) -> Any:
    """The same structure, with each leaf changed. `change` also gets a name for the leaf.

    A container in which no leaf changes is passed on as it is. Plain dicts and lists are always
    copied, since their producer may reuse them.
    """
    return _transformed(root, name, change, is_leaf)[0]


def _transformed(
    node: Any, path: str, change: Callable[[Any, str], Any], is_leaf: Callable[[Any], bool]
) -> tuple[Any, bool]:
    """Also tells whether any leaf has changed."""
    children = None if is_leaf(node) else _children(node)
    if children is None:
        leaf = change(node, path)
        return leaf, leaf is not node
    items, changed = dict(children), False
    for key, child in items.items():
        # PyTorch needs the batch_sizes of a PackedSequence to stay on the host.
        if not (is_packed_sequence(node) and key == 1):
            items[key], differs = _transformed(child, f"{path}[{key!r}]", change, is_leaf)
            changed |= differs
    return _rebuilt(node, items) if changed or type(node) in (dict, list) else node, changed


def pair_leaves(dst: Any, src: Any, names: tuple[str, str]) -> Iterator[tuple[Any, Any, str]]:
    """The matching leaves of two structures, each pair with the path to it."""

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
                raise InvalidArgumentError(
                    f"{has}{path} has an item {key!r}, but {lacks}{path} has none"
                )
        for key, child in children.items():
            yield from walk(to_children[key], child, f"{path}[{key!r}]")

    return walk(dst, src, "")
