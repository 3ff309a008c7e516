"""The description of a nested state, which a safetensors file keeps in its metadata.

It is a stored format, which docs/formats.md defines. What a version means never changes.
"""

import base64
import collections
import dataclasses
import importlib
import json
import math
import re
import sys
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from tailrace._array import GPU_KINDS, Array
from tailrace._errors import BadFileError, UnsupportedError, UnsupportedTypeError
from tailrace._frameworks import FRAMEWORKS
from tailrace._protocols import framework_of, is_array, views_of
from tailrace._view import View

METADATA_KEY = "tailrace.state"
VERSION = 1
MAX_DEPTH = 100

_MAX_EXACT_INTEGER = 1 << 53  # in every reader of JSON
_MAX_NAME = 1000

_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, Any] = {
    "dict": dict,
    "ordered_dict": collections.OrderedDict,
    "counter": collections.Counter,
}
_BYTES: dict[str, Any] = {"bytes": bytes, "bytearray": bytearray}
_TAGS = {kind: tag for tag, kind in (_COLLECTIONS | _MAPPINGS | _BYTES).items()}

# JSON would read these two code points back as one.
_SURROGATE_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")


@dataclasses.dataclass(frozen=True, slots=True)
class Leaf:
    """Stands for an array in a state that has been parsed."""

    array: str  # the tensor's name in the file
    library: str
    memory: str
    scalar: bool = False
    parameter: bool = False
    requires_grad: bool = False


def is_flat(data: Any) -> bool:
    """Whether safetensors holds it with no description."""
    return isinstance(data, Mapping) and all(
        isinstance(key, str) and is_array(value) for key, value in data.items()
    )


def is_container(data: Any) -> bool:
    return isinstance(data, Mapping | list | tuple)


def _refuse(path: str, what: str) -> UnsupportedTypeError:
    return UnsupportedTypeError(f"{path} cannot be stored, as it {what}")


class _Describer:
    """A `path` is for messages, and a `name` is what a tensor there would be called.

    The name is None where there may be no array, as in a key.
    """

    def __init__(self) -> None:
        self.views: dict[str, View] = {}
        self._found: list[tuple[Any, str, str, dict[str, Any]]] = []  # arrays, with their nodes
        self._repeats = collections.Counter[str]()

    def node(self, value: Any, path: str, name: str | None, depth: int) -> Any:
        kind = type(value)
        if value is None or kind is bool:
            return value
        if kind is str:
            if _SURROGATE_PAIR.search(value):
                raise _refuse(path, "has a pair of surrogates")
            return value
        if kind is int:
            return value if abs(value) <= _MAX_EXACT_INTEGER else {"int": f"{value:x}"}
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is complex:
            return {"complex": [self.node(x, path, None, depth) for x in (value.real, value.imag)]}
        if kind in (bytes, bytearray):
            return {_TAGS[kind]: base64.b64encode(value).decode()}
        if kind is list or kind in _TAGS:
            return self._container(value, path, name, depth + 1)
        if is_array(value):
            return self._array(value, path, name)
        return self._torch_value(value, path)

    def _container(self, value: Any, path: str, name: str | None, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise UnsupportedError(
                f"{path[:200]} holds itself, or is nested past the limit of {MAX_DEPTH}"
            )
        if isinstance(value, set | frozenset):
            return {_TAGS[type(value)]: [self.node(item, path, None, depth) for item in value]}

        def child(key: Any, item: Any) -> Any:
            inner = None if name is None else f"{name}.{key}" if depth > 1 else str(key)
            return self.node(item, f"{path}[{key!r}]", inner, depth)

        if not isinstance(value, dict):
            items = [child(index, item) for index, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        in_key = f"a key of {path}"
        pairs = [[self.node(k, in_key, None, depth), child(k, item)] for k, item in value.items()]
        node = {_TAGS[type(value)]: pairs}
        if type(value) is collections.OrderedDict and hasattr(value, "_metadata"):
            node["metadata"] = self.node(value._metadata, f"{path}._metadata", None, depth)
        return node

    def _torch_value(self, value: Any, path: str) -> Any:
        kind, torch = type(value), sys.modules.get("torch")
        if torch and kind is torch.Size:
            return {"torch.Size": list(value)}
        if torch and kind in (torch.dtype, torch.device):
            return {f"torch.{kind.__name__}": str(value).removeprefix("torch.")}
        hint = ": pass its state_dict()" if hasattr(value, "state_dict") else ""
        raise _refuse(path, f"is of type {kind.__name__}{hint}")

    def _array(self, array: Any, path: str, name: str | None) -> Any:
        if name is None:
            raise _refuse(path, f"has a {type(array).__name__} where no array may be")
        node: dict[str, Any] = {}
        self._found.append((array, path, name, node))
        return node

    def fill_in_arrays(self, stream: int | None) -> None:
        """Describing them all at once is much faster, and the GPU may be idle meanwhile."""
        arrays = [found[0] for found in self._found]
        views = views_of(arrays, stream, lambda: [found[1] for found in self._found])
        names: dict[object, str] = {}
        for (array, path, name, node), view in zip(self._found, views, strict=True):
            if view.dtype.layout is not None:
                raise _refuse(path, f"has the dtype {view.dtype}, which safetensors lacks")
            ours = isinstance(array, Array)
            on_device = array.kind in GPU_KINDS if ours else view.device is not None
            library = framework_of(array) or ("tailrace" if on_device else "numpy")
            # Empty arrays may all have one address.
            identity = (view.layout if all(view.shape) else id(array), library)
            if (stored := names.get(identity)) is None:
                stored = names[identity] = self._unused(name)
                self.views[stored] = view
            node.update(array=stored, library=library, memory="device" if on_device else "host")
            if isinstance(array, np.generic):
                node["scalar"] = True
            elif library == "torch":
                if issubclass(type(array), sys.modules["torch"].nn.Parameter):
                    node["parameter"] = True
                if array.requires_grad:
                    node["requires_grad"] = True

    def _unused(self, name: str) -> str:
        """Keys such as 1 and "1" give the same name."""
        name = found = name[:_MAX_NAME].replace("\0", "?").encode(errors="replace").decode()
        while found in self.views or found == "__metadata__":
            self._repeats[name] = max(self._repeats[name], 1) + 1
            found = f"{name}#{self._repeats[name]}"
        return found


def describe_state(state: Any, stream: int | None) -> tuple[dict[str, View], str]:
    """The tensors to store, and the description."""
    describer = _Describer()
    top = dict(state) if isinstance(state, Mapping) and not isinstance(state, dict) else state
    description = {"version": VERSION, "state": describer.node(top, "data", "", 0)}
    describer.fill_in_arrays(stream)
    return describer.views, json.dumps(description, separators=(",", ":"), check_circular=False)


class _Parser:
    """Raises ValueError for what is malformed, and RecursionError past the limit."""

    def __init__(self, names: Container[str]) -> None:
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
                    return _Parser(names).value(rest["state"], 0, True)
            case _:
                raise ValueError("it has no version")
    except RecursionError:
        raise UnsupportedError(f"{what} is nested past the limit of {MAX_DEPTH}") from None
    except (TypeError, ValueError) as error:  # a TypeError is a key that has no hash
        raise BadFileError(f"{what} is malformed: {error}") from None
    raise UnsupportedError(
        f"{what} is of version {_short(version)}, and this Tailrace reads up to version {VERSION}"
    )
