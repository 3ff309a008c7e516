"""Arrays that are nested in dicts, lists, tuples and dataclasses."""

import copy
import dataclasses
import functools
import sys
from collections import UserDict
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

from tailrace._errors import InvalidArgumentError
from tailrace._protocols import is_array

Filler = Callable[[Iterator[Any]], Any]


def _is_container(kind: type) -> bool:
    return issubclass(kind, Mapping | list | tuple) or dataclasses.is_dataclass(kind)


_may_have_children: Callable[[type], bool] = functools.lru_cache(maxsize=256)(_is_container)


def _are_leaves(nodes: Iterable[Any]) -> bool:
    return not any(map(_may_have_children, set(map(type, nodes))))


def _children(node: Any) -> Mapping[Any, Any] | None:
    if not _may_have_children(type(node)):
        return None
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


def _staying(node: object) -> tuple[int, ...]:
    """PyTorch needs the batch_sizes of a PackedSequence to stay on the host."""
    return (1,) if is_packed_sequence(node) else ()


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
    items, changed, staying = dict(children), False, _staying(node)
    for key, child in items.items():
        if key not in staying:
            items[key], differs = _transformed(child, f"{path}[{key!r}]", change, is_leaf)
            changed |= differs
    return _rebuilt(node, items) if changed or type(node) in (dict, list) else node, changed


def take(node: Any, wanted: Callable[[Any], bool], taken: list[Any]) -> Filler | None:
    """Appends the wanted leaves to `taken`, in the order of `transform`.

    The result holds none of them. It rebuilds the structure as `transform` would, with the items of
    an iterator in their places. None stands for a node that is passed on as it is.
    """
    if not _may_have_children(type(node)) or (children := _children(node)) is None:
        if not wanted(node):
            return None
        taken.append(node)
        return next
    items, fillers, before = dict(children), {}, len(taken)
    staying = _staying(node)
    for key, child in items.items():
        if key not in staying and (filler := take(child, wanted, taken)):
            items[key], fillers[key] = 0, filler
    if len(taken) == before and type(node) not in (dict, list):
        return None
    outline = _rebuilt(node, items)

    def fill(leaves: Iterator[Any]) -> Any:
        return _rebuilt(outline, items | {key: filler(leaves) for key, filler in fillers.items()})

    return fill


def paths(root: Any, name: str, wanted: Callable[[Any], bool]) -> list[tuple[Any, str]]:
    """The leaves that `take` takes, each with a name."""
    found = []

    def note(leaf: Any, path: str) -> Any:
        if wanted(leaf):
            found.append((leaf, path))
        return leaf

    transform(root, name, note)
    return found


@dataclasses.dataclass(slots=True)
class Leaves:
    """The matching leaves of two structures."""

    dst: list[Any]
    src: list[Any]
    runs: list[tuple[str, Iterable[Any] | None]]  # a leaf's path, or a container's and its keys

    def paths(self) -> list[str]:
        return [
            each
            for path, keys in self.runs
            for each in ([path] if keys is None else (f"{path}[{key!r}]" for key in keys))
        ]


def pair_leaves(dst: Any, src: Any, names: tuple[str, str]) -> Leaves:
    leaves = Leaves([], [], [])
    _pair(dst, src, names, "", leaves)
    return leaves


def _pair(to: Any, source: Any, names: tuple[str, str], path: str, leaves: Leaves) -> None:
    is_list = type(to) is list and type(source) is list and len(to) == len(source)
    if is_list and _are_leaves(to) and _are_leaves(source):  # which needs no dicts
        leaves.dst += to
        leaves.src += source
        leaves.runs.append((path, range(len(to))))
        return
    to_children, children = _children(to), _children(source)
    if to_children is None and children is None:
        leaves.dst.append(to)
        leaves.src.append(source)
        leaves.runs.append((path, None))
        return
    if to_children is None or children is None:
        raise TypeError(
            f"{names[0]}{path} is of type {type(to).__name__}, "
            f"but {names[1]}{path} is of type {type(source).__name__}"
        )
    keys = list(children)
    for key in (*to_children, *keys) if list(to_children) != keys else ():
        if key not in to_children or key not in children:
            has, lacks = names if key in to_children else names[::-1]
            raise InvalidArgumentError(
                f"{has}{path} has an item {key!r}, but {lacks}{path} has none"
            )
    targets, sources = list(map(to_children.__getitem__, keys)), list(children.values())
    if _are_leaves(targets) and _are_leaves(sources):
        leaves.dst += targets
        leaves.src += sources
        leaves.runs.append((path, keys))
        return
    for key, target, child in zip(keys, targets, sources, strict=True):
        _pair(target, child, names, f"{path}[{key!r}]", leaves)
