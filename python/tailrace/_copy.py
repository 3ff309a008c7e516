"""Copies of one array, or of all the arrays in a structure as one job."""

import dataclasses
from collections.abc import Callable
from typing import Any

from tailrace import _tree
from tailrace._array import HOST_KINDS
from tailrace._errors import InvalidArgumentError
from tailrace._frameworks import Maker, check_framework
from tailrace._overlap import in_steps, require_agreement, sharing_memory
from tailrace._protocols import is_array, view_of
from tailrace._streams import choose_device, handle_of
from tailrace._transfer import Job, Transfer
from tailrace._view import View


def _job_into(dst: Any, src: Any, stream: int | None, names: tuple[str, str]) -> Job:
    pairs, dst_names = [], []
    leaves = list(_tree.pair_leaves(dst, src, names))
    arrays = [leaf for leaf in leaves if is_array(leaf[0]) or is_array(leaf[1])]
    for to, source, path in arrays or leaves:  # with no array at all, the first leaf is refused
        dst_name, src_name = names[0] + path, names[1] + path
        dst_view, src_view = view_of(to, stream, dst_name), view_of(source, stream, src_name)
        dst_view.require_writable(dst_name)
        dst_view.require_like(src_view.shape, src_view.dtype, dst_name, src_name)
        pairs.append((dst_view, src_view))
        dst_names.append(dst_name)
    for a, b in sharing_memory([view for view, _ in pairs]):
        require_agreement(pairs[a], pairs[b], f"{dst_names[a]} and {dst_names[b]}", stream)
    device = choose_device(None, stream, (view for pair in pairs for view in pair))
    return Job(in_steps(pairs, device), lambda: dst, stream)


class _Place(int):
    """Stands in a structure for the array of this number, which is still to be filled."""


def job_into_new(
    src: Any,
    name: str,
    stream: int | None,
    device: Any,
    maker_for: Callable[[Any, int], Maker],
    moves: Callable[[Any], bool] | None = None,
) -> Job:
    """A job that copies the arrays of `src` into new ones, made by `maker_for(array, device)`.

    Leaves that `moves` rejects are passed on. By default all arrays move, and there must be one.
    """
    sources: list[tuple[Any, View]] = []
    others: list[tuple[Any, str]] = []

    def take(leaf: Any, path: str) -> Any:
        if not (moves or is_array)(leaf):
            others.append((leaf, path))
            return leaf
        sources.append((leaf, view_of(leaf, stream, path)))
        return _Place(len(sources) - 1)

    outline = _tree.transform(src, name, take)
    if not moves and others and not sources:
        view_of(others[0][0], stream, others[0][1])
    target = choose_device(device, stream, (view for _, view in sources))
    makers = [maker_for(array, target) for array, _ in sources]
    pairs = [
        (maker.empty(view.shape, view.dtype), view)
        for maker, (_, view) in zip(makers, sources, strict=True)
    ]
    made = [dst for dst, _ in pairs]

    def give(leaf: Any, _: str) -> Any:
        return makers[leaf].finish(made[leaf]) if type(leaf) is _Place else leaf

    return Job([pairs], lambda: _tree.transform(outline, name, give), stream, target)


def _copy(dst: Any, src: Any, stream: Any) -> Job:
    job = _job_into(dst, src, handle_of(stream), ("dst", "src"))
    return dataclasses.replace(job, finish=lambda: None)


def _to_device(array: Any, device: Any, framework: str | None, stream: Any) -> Job:
    check_framework(framework)
    return job_into_new(
        array, "array", handle_of(stream), device, lambda _, at: Maker(framework, "device", at)
    )


def _to_host(array: Any, out: Any, kind: str, framework: str | None, stream: Any) -> Job:
    check_framework(framework)
    if kind not in HOST_KINDS:
        raise InvalidArgumentError(f"the host's kinds are {', '.join(HOST_KINDS)}; not {kind!r}")
    if out is not None:
        return _job_into(out, array, handle_of(stream), ("out", "array"))
    return job_into_new(
        array, "array", handle_of(stream), None, lambda _, at: Maker(framework, kind, at)
    )


def copy(dst: Any, src: Any, *, stream: Any = None) -> None:
    """Copies `src` into `dst`, wherever each is. They have one shape and dtype, and any strides.

    They may also be dicts, lists or tuples of one structure, and may overlap. The copy follows the
    work so far of `stream`, and of the streams that the arrays name.
    """
    _copy(dst, src, stream).run()


def to_device(
    array: Any, *, device: Any = None, framework: str | None = None, stream: Any = None
) -> Any:
    """A new array in C order on the device; for a dict, list or tuple, the same structure of them.

    It is an `Array`, unless `framework` is "torch", "cupy" or "jax".
    """
    return _to_device(array, device, framework, stream).run()


def to_host(
    array: Any,
    out: Any = None,
    *,
    kind: str = "pageable",
    framework: str | None = None,
    stream: Any = None,
) -> Any:
    """A new NumPy array in C order, or else `out`; for a structure, the same structure of them."""
    return _to_host(array, out, kind, framework, stream).run()


def copy_async(dst: Any, src: Any, *, stream: Any = None) -> Transfer[None]:
    """Starts a `copy`, and returns at once."""
    return Transfer(_copy(dst, src, stream))


def to_device_async(
    array: Any, *, device: Any = None, framework: str | None = None, stream: Any = None
) -> Transfer[Any]:
    """Starts a `to_device`, and returns at once."""
    return Transfer(_to_device(array, device, framework, stream))


def to_host_async(
    array: Any,
    out: Any = None,
    *,
    kind: str = "pageable",
    framework: str | None = None,
    stream: Any = None,
) -> Transfer[Any]:
    """Starts a `to_host`, and returns at once."""
    return Transfer(_to_host(array, out, kind, framework, stream))
