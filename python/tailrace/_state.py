"""The description of a nested state, which a safetensors file keeps in its metadata.

It is a stored format, which docs/formats.md defines. What a version means never changes.
"""

import base64
import collections
import contextlib
import dataclasses
import importlib
import inspect
import json
import re
import sys
from collections.abc import Container, Iterable, Mapping
from typing import Any, cast

from tailrace._errors import BadFileError, UnsupportedError
from tailrace._frameworks import FRAMEWORKS
from tailrace._protocols import is_array

METADATA_KEY = "tailrace.state"
VERSION = 2
MAX_DEPTH = 100

_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, Any] = {
    "dict": dict,
    "ordered_dict": collections.OrderedDict,
    "counter": collections.Counter,
}
_BYTES: dict[str, Any] = {"bytes": bytes, "bytearray": bytearray}

# Those of a defaultdict that can be stored.
FACTORIES: dict[str, Any] = _MAPPINGS | {
    kind.__name__: kind for kind in (list, tuple, set, bool, int, float, str)
}


@dataclasses.dataclass(frozen=True, slots=True)
class Leaf:
    """Stands for an array in a state that has been parsed."""

    array: str  # the tensor's name in the file
    library: str
    memory: str
    scalar: bool = False
    parameter: bool = False
    requires_grad: bool = False


class NamedItems(tuple[Any, ...]):
    """Stands for a named tuple in a state that has been parsed."""

    _fields: tuple[str, ...]
    class_name: str

    def rebuilt(self, items: Iterable[Any]) -> tuple[Any, ...]:
        """Of its own class if the program has that, with the same fields. Nothing is imported, and
        none of the code of the module or the class is run."""
        module, _, inner = self.class_name.partition(":")
        found: Any = sys.modules.get(module)
        for name in inner.split("."):
            found = inspect.getattr_static(found, name, None)
        fields = inspect.getattr_static(found, "_fields", None)
        if type(fields) is tuple and fields == self._fields:
            with contextlib.suppress(TypeError):  # it is no class of tuples
                return cast(tuple[Any, ...], tuple.__new__(found, items))
        return tuple(items)


def is_flat(data: Any) -> bool:
    """Whether safetensors holds it with no description."""
    return isinstance(data, Mapping) and all(
        isinstance(key, str) and is_array(value) for key, value in data.items()
    )


def is_container(data: Any) -> bool:
    return isinstance(data, Mapping | list | tuple)


def fields_of(value: Any) -> tuple[str, ...] | None:
    """None unless it is a named tuple."""
    fields = getattr(value, "_fields", None) if isinstance(value, tuple) else None
    return fields if isinstance(fields, tuple) and len(fields) == len(value) else None


class _Parser:
    """Raises ValueError for what is malformed, and RecursionError past the limit."""

    def __init__(self, names: Container[str], version: int) -> None:
        self._version = version
        self._names = names

    def value(self, node: Any, depth: int, may_be_array: bool) -> Any:
        match node:
            case list():
                return self._items(node, depth + 1, may_be_array)
            case {"array": _} if may_be_array:
                return self._leaf(node)
            case {"ordered_dict": list(pairs), "metadata": metadata} if len(node) == 2:
                made = self._mapping(collections.OrderedDict, pairs, depth + 1, may_be_array)
                made._metadata = self.value(metadata, depth + 1, False)
                return made
            case {"default_dict": list(pairs), "factory": str(factory)} if (
                len(node) == 2 and self._version >= 2 and factory in FACTORIES
            ):
                made = self._mapping(dict, pairs, depth + 1, may_be_array)
                return collections.defaultdict(FACTORIES[factory], made)
            case {"named_tuple": list(pairs), "class": str(name)} if (
                len(node) == 2 and self._version >= 2 and may_be_array
            ):
                made = self._mapping(dict, pairs, depth + 1, True)
                named = NamedItems(made.values())
                named._fields, named.class_name = tuple(made), name
                return named
            case dict():
                if len(node) != 1:
                    raise ValueError(f"an object has the fields {_short(list(node))}")
                [(tag, content)] = node.items()
                return self._tagged(tag, content, depth + 1, may_be_array)
        return node

    def _items(self, nodes: list[Any], depth: int, may_be_array: bool) -> list[Any]:
        if depth > MAX_DEPTH:
            raise RecursionError
        return [self.value(node, depth, may_be_array) for node in nodes]

    def _mapping(self, kind: Any, pairs: list[Any], depth: int, may_be_array: bool) -> Any:
        if not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
            raise ValueError("an entry of a dict is not a key and a value")
        keys = self._items([key for key, _ in pairs], depth, False)
        values = self._items([value for _, value in pairs], depth, may_be_array)
        made = dict(zip(keys, values, strict=True))
        if len(made) < len(pairs):
            raise ValueError("a dict has a key twice")
        return kind(made)

    def _tagged(self, tag: str, content: Any, depth: int, may_be_array: bool) -> Any:
        match tag, content:
            case _, list() if tag in _MAPPINGS:
                return self._mapping(_MAPPINGS[tag], content, depth, may_be_array)
            case _, list() if tag in _COLLECTIONS:
                items = self._items(content, depth, may_be_array and tag == "tuple")
                return _COLLECTIONS[tag](items)
            case _, str() if tag in _BYTES:
                return _BYTES[tag](base64.b64decode(content, validate=True))
            case "int", str() if re.fullmatch("-?[0-9a-f]+", content):
                return int(content, 16)
            case "float", "inf" | "-inf" | "nan":
                return float(content)
            case "complex", [float() | {"float": _}, float() | {"float": _}]:
                return complex(*(self.value(part, depth, False) for part in content))
            case "torch.Size", list() if all(type(n) is int and abs(n) < 1 << 63 for n in content):
                return importlib.import_module("torch").Size(content)
            case "torch.dtype", str():
                torch = importlib.import_module("torch")
                if isinstance(dtype := vars(torch).get(content), torch.dtype):
                    return dtype
            case "torch.device", str():
                try:
                    return importlib.import_module("torch").device(content)
                except RuntimeError:
                    pass
        raise ValueError(f"{_short({tag: content})} is no value")

    def _leaf(self, node: dict[str, Any]) -> Leaf:
        match node:
            case {"array": str(name), "library": str(library), "memory": "host" | "device", **rest}:
                allowed = {"numpy": ("scalar",), "torch": ("parameter", "requires_grad")}
                flags = all(k in allowed.get(library, ()) and v is True for k, v in rest.items())
                if name not in self._names:
                    raise ValueError(f"the file has no tensor {_short(name)}")
                if flags and library in (*FRAMEWORKS, "tailrace"):
                    return Leaf(**node)
        raise ValueError(f"{_short(node)} is no array")


def _short(value: Any) -> str:
    return ascii(value)[:200]


def _refuse_constant(word: str) -> None:
    raise ValueError(f"{word} is not JSON")


def parse_state(description: str, names: Container[str], path: str) -> Any:
    """The state, with a `Leaf` for each array. `names` are the file's tensors."""
    what = f"{path}: the description of the state ({METADATA_KEY})"
    try:
        match json.loads(description, parse_constant=_refuse_constant):
            case {"version": version, **rest} if type(version) is int and version > 0:
                if version <= VERSION:
                    if list(rest) != ["state"]:
                        raise ValueError(f"it has the fields {_short(list(rest))}")
                    return _Parser(names, version).value(rest["state"], 0, True)
            case _:
                raise ValueError("it has no version")
    except RecursionError:
        raise UnsupportedError(f"{what} is nested past the limit of {MAX_DEPTH}") from None
    except (TypeError, ValueError) as error:  # a TypeError is a key that has no hash
        raise BadFileError(f"{what} is malformed: {error}") from None
    raise UnsupportedError(
        f"{what} is of version {_short(version)}, and this Tailrace reads up to version {VERSION}"
    )
