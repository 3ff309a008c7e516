"""Making the description of a nested state, and finding its arrays.

The GPU may be idle meanwhile, so the text is written in one pass, and a path is spelt out only for
a message.
"""

import base64
import collections
import math
import re
import sys
from collections.abc import Iterable, Mapping
from json.encoder import encode_basestring_ascii as quoted
from typing import Any

import numpy as np

from tailrace._array import GPU_KINDS, Array
from tailrace._errors import UnsupportedError, UnsupportedTypeError
from tailrace._protocols import framework_of, is_array, views_of
from tailrace._state import FACTORIES, MAX_DEPTH, fields_of
from tailrace._view import View

_MAX_EXACT_INTEGER = 1 << 53  # in every reader of JSON
_MAX_NAME = 1000

# JSON would read these two code points back as one.
_SURROGATE_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")

# Each gives the plain value of an instance of a subclass, whatever that overrides.
_PLAIN: dict[type, Any] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    complex: complex.__pos__,
    bytes: lambda value: memoryview(value).tobytes(),
    bytearray: lambda value: bytearray(memoryview(value)),
}

# The path of the container, a format for that and the key, and the key. None is the whole state.
_Path = tuple["_Path", str, Any] | None
_ITEM, _FIELD, _KEY = "{}[{!r}]", "{}.{}", "a key of {}"


def _spelt(path: _Path) -> str:
    return "data" if path is None else path[1].format(_spelt(path[0]), path[2])


def _refuse(path: _Path, what: str) -> UnsupportedTypeError:
    return UnsupportedTypeError(f"{_spelt(path)} cannot be stored, as it {what}")


def _float_text(value: float) -> str:
    return repr(value) if math.isfinite(value) else f'{{"float":"{value}"}}'


def _simple_text(value: Any, path: _Path) -> str | None:
    """None unless the value is of a built-in type that holds no others."""
    kind = type(value)
    if kind is str:
        if not value.isascii() and _SURROGATE_PAIR.search(value):
            raise _refuse(path, "has a pair of surrogates")
        return quoted(value)
    if kind is int:
        return str(value) if abs(value) <= _MAX_EXACT_INTEGER else f'{{"int":"{value:x}"}}'
    if kind is float:
        return _float_text(value)
    if kind is bool:
        return "true" if value else "false"
    if kind is complex:
        return f'{{"complex":[{_float_text(value.real)},{_float_text(value.imag)}]}}'
    if kind is bytes or kind is bytearray:
        return f'{{"{kind.__name__}":"{base64.b64encode(value).decode()}"}}'
    return "null" if value is None else None


def _torch_text(value: Any) -> str | None:
    kind, torch = type(value), sys.modules.get("torch")
    if torch and kind is torch.Size:
        return f'{{"torch.Size":[{",".join(map(str, value))}]}}'
    if torch and kind in (torch.dtype, torch.device):
        return f'{{"torch.{kind.__name__}":{quoted(str(value).removeprefix("torch."))}}}'
    return None


def _plain(value: Any, may_be_array: bool) -> Any:
    """The built-in number or string that stands for the value, or else the value itself."""
    if isinstance(value, np.generic):
        kind = value.dtype.kind
        return value.item() if kind in "SU" or (kind in "biufc" and not may_be_array) else value
    return next((of(value) for kind, of in _PLAIN.items() if isinstance(value, kind)), value)


class _Describer:
    """A `name` is what a tensor there would be called. It is None where there may be no array, as
    in a key."""

    def __init__(self) -> None:
        self.version = 1  # the lowest that has all that was written
        self.texts: list[str] = []
        self.views: dict[str, View] = {}
        self._found: list[tuple[Any, _Path, str, int]] = []  # arrays, and which text is theirs
        self._libraries: dict[type, str | None] = {}  # of the classes of those arrays
        self._repeats = collections.Counter[str]()

    def add(self, value: Any, path: _Path, name: str | None, depth: int) -> None:
        kind = type(value)
        if name is not None and kind in self._libraries:
            self._found.append((value, path, name, len(self.texts)))
            self.texts.append("")
        elif kind is dict or kind is list:
            self._add_container(value, path, name, depth + 1)
        elif text := _simple_text(value, path) or _torch_text(value):
            self.texts.append(text)
        elif isinstance(value, Mapping | list | tuple | set | frozenset):
            self._add_container(value, path, name, depth + 1)
        elif type(plain := _plain(value, name is not None)) is not kind:
            self.add(plain, path, name, depth)
        elif not is_array(value):
            ways = (f"its {way}()" for way in ("state_dict", "to_dict") if hasattr(value, way))
            way = next(ways, "a dict, a string or an array instead")
            raise _refuse(path, f"is of type {kind.__name__}: pass {way}")
        elif name is None:
            raise _refuse(path, f"has a {kind.__name__} where no array may be")
        else:
            self._libraries[kind] = framework_of(value)
            self.add(value, path, name, depth)

    def _add_container(self, value: Any, path: _Path, name: str | None, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise UnsupportedError(
                f"{_spelt(path)[:200]} holds itself, or is nested past the limit of {MAX_DEPTH}"
            )
        prefix = name if name is None or depth == 1 else f"{name}."
        if isinstance(value, dict | Mapping):
            self._add_mapping(value, path, prefix, depth)
        elif isinstance(value, list):
            self._add_items(value, path, prefix, depth)
        elif name is not None and (fields := fields_of(value)) is not None:
            self.version = 2
            self.texts.append('{"named_tuple":')
            self._add_pairs(zip(fields, value, strict=True), path, _FIELD, prefix, depth)
            kind = type(value)
            self.texts.append(f',"class":{quoted(f"{kind.__module__}:{kind.__qualname__}")}}}')
        else:
            kind = next(kind for kind in (tuple, set, frozenset) if isinstance(value, kind))
            self.texts.append(f'{{"{kind.__name__}":')
            self._add_items(value, path, prefix if kind is tuple else None, depth)
            self.texts.append("}")

    def _add_mapping(self, value: Any, path: _Path, prefix: str | None, depth: int) -> None:
        tag, end = "dict", "}"
        if isinstance(value, collections.OrderedDict):
            tag = "ordered_dict"
        elif isinstance(value, collections.Counter):
            tag = "counter"
        elif isinstance(value, collections.defaultdict):
            for word, factory in FACTORIES.items():
                if factory is value.default_factory:
                    self.version, tag, end = 2, "default_dict", f',"factory":"{word}"}}'
        self.texts.append(f'{{"{tag}":')
        self._add_pairs(value.items(), path, _ITEM, prefix, depth)
        if tag == "ordered_dict" and "_metadata" in vars(value):
            self.texts.append(',"metadata":')
            self.add(value._metadata, (path, _FIELD, "_metadata"), None, depth)
        self.texts.append(end)

    def _add_items(self, items: Iterable[Any], path: _Path, prefix: str | None, depth: int) -> None:
        self.texts.append("[")
        for index, item in enumerate(items):
            if index:
                self.texts.append(",")
            name = None if prefix is None else f"{prefix}{index}"
            self.add(item, (path, _ITEM, index), name, depth)
        self.texts.append("]")

    def _add_pairs(
        self, pairs: Iterable[Any], path: _Path, step: str, prefix: str | None, depth: int
    ) -> None:
        in_key = path, _KEY, None
        keys: set[str] = set()
        for key, item in pairs:
            text = _simple_text(key, in_key) or self._key_text(key, in_key, depth)
            if text in keys:
                raise _refuse(path, f"has two keys that would both come back as {key!r}")
            self.texts.append(f"],[{text}," if keys else f"[[{text},")
            keys.add(text)
            self.add(item, (path, step, key), None if prefix is None else f"{prefix}{key}", depth)
        self.texts.append("]]" if keys else "[]")

    def _key_text(self, key: Any, path: _Path, depth: int) -> str:
        first = len(self.texts)
        self.add(key, path, None, depth)
        text = "".join(self.texts[first:])
        del self.texts[first:]
        return text

    def fill_in_arrays(self, stream: int | None) -> None:
        """Describing them all at once is much faster."""
        arrays = [found[0] for found in self._found]
        views = views_of(arrays, stream, lambda: [_spelt(found[1]) for found in self._found])
        names: dict[object, str] = {}
        for (array, path, name, index), view in zip(self._found, views, strict=True):
            if view.dtype.layout is not None:
                raise _refuse(path, f"has the dtype {view.dtype}, which safetensors lacks")
            kind, on_device, flags = type(array), view.device is not None, ""
            library = self._libraries[kind]
            if library == "torch":
                if issubclass(kind, sys.modules["torch"].nn.Parameter):
                    flags = ',"parameter":true'
                if array.requires_grad:
                    flags += ',"requires_grad":true'
            elif library is None:
                on_device = array.kind in GPU_KINDS if isinstance(array, Array) else on_device
                library = "tailrace" if on_device else "numpy"
                flags = ',"scalar":true' if isinstance(array, np.generic) else ""
            name = self._unused(name)
            # Empty arrays may all have one address.
            stored = names.setdefault(
                (id(array) if 0 in view.shape else view.layout, library), name
            )
            self.views.setdefault(stored, view)
            memory = "device" if on_device else "host"
            self.texts[index] = (
                f'{{"array":{quoted(stored)},"library":"{library}","memory":"{memory}"{flags}}}'
            )

    def _unused(self, name: str) -> str:
        """Keys such as 1 and "1" give the same name."""
        if len(name) > _MAX_NAME or not name.isprintable():
            name = name[:_MAX_NAME].replace("\0", "?").encode(errors="replace").decode()
        found = name
        while found in self.views or found == "__metadata__":
            self._repeats[name] = max(self._repeats[name], 1) + 1
            found = f"{name}#{self._repeats[name]}"
        return found


def describe_state(state: Any, stream: int | None) -> tuple[dict[str, View], str]:
    """The tensors to store, and the description."""
    describer = _Describer()
    describer.add(state, None, "", 0)
    describer.fill_in_arrays(stream)
    return describer.views, f'{{"version":{describer.version},"state":{"".join(describer.texts)}}}'
