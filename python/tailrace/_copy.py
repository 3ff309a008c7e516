"""Copies of one array, or of all the arrays in a structure as one job."""

import functools
from collections.abc import Callable
from typing import Any

from tailrace import _dtypes, _native, _tree
from tailrace._array import HOST_KINDS
from tailrace._dtypes import DType
from tailrace._errors import InvalidArgumentError, UnsupportedTypeError
from tailrace._frameworks import Maker, check_framework
from tailrace._overlap import in_steps, require_agreement, sharing_memory, unpacking_first
from tailrace._packed import is_source, view_of_source
from tailrace._protocols import view_of, views_of
from tailrace._streams import choose_device, handle_of
from tailrace._transfer import Job, Transfer
from tailrace._view import View

_converts = functools.lru_cache(maxsize=256)(_native.converts)


def _refusal(name: str, source: DType, target: DType) -> Exception:
    return UnsupportedTypeError(f"{name}: a conversion from {source} to {target} is not offered")


def _views_to_pair(
    leaves: _tree.Leaves, stream: int | None, names: tuple[str, str]
) -> tuple[list[View], list[View], Callable[[], list[str]]]:
    """Those of the destinations and of the sources, and what gives the path to each pair."""
    (dsts, all_dsts), (srcs, all_srcs) = _native.describe(leaves.dst), _native.describe(leaves.src)
    if all_dsts and all_srcs:
        return dsts, srcs, leaves.paths
    paths = leaves.paths()
    numbers = [n for n in range(len(paths)) if is_source(leaves.dst[n]) or is_source(leaves.src[n])]
    for n in numbers or [0]:  # with no array at all, the first leaf is refused
        dsts[n] = dsts[n] or view_of(leaves.dst[n], stream, names[0] + paths[n])
        srcs[n] = srcs[n] or view_of_source(leaves.src[n], stream, names[1] + paths[n])
    return (
        [dsts[n] for n in numbers],
        [srcs[n] for n in numbers],
        lambda: [paths[n] for n in numbers],
    )


def _job_into(
    dst: Any,
    src: Any,
    stream: int | None,
    names: tuple[str, str],
    result: Any,
    cast: bool | DType,
) -> Job:
    """`cast` allows conversions to any dtype, or to that one."""
    dsts, srcs, paths = _views_to_pair(_tree.pair_leaves(dst, src, names), stream, names)
    pairs = list(zip(dsts, srcs, strict=True))
    for number, (to, source) in enumerate(pairs):
        if to.writable and to.shape == source.shape and to.dtype == source.dtype:
            continue
        converted = to.dtype != source.dtype and cast in (True, to.dtype)
        if to.writable and to.shape == source.shape and converted:
            if _converts(to.dtype, source.dtype):
                continue
            raise _refusal(names[1] + paths()[number], source.dtype, to.dtype)
        dst_name, src_name = (name + paths()[number] for name in names)
        to.require_writable(dst_name)
        to.require_like(source.shape, source.dtype, dst_name, src_name)

    steps = [pairs]
    if clusters := _native.overlapping(dsts + srcs):
        shared = sharing_memory(dsts)
        dst_names = [names[0] + path for path in paths()] if shared else []
        for a, b in shared:
            both = f"{dst_names[a]} and {dst_names[b]}"
            require_agreement(pairs[a], pairs[b], both, stream, bool(cast))
        steps = in_steps(pairs, clusters)
    return Job(unpacking_first(steps), lambda: result, stream, None, bool(cast))


def _converted(source: DType, wanted: DType, alone: bool) -> DType:
    """In a structure, floats become only other floats, and signed integers only other such."""
    return wanted if alone or source.family == wanted.family else source


def job_into_new(
    src: Any,
    name: str,
    stream: int | None,
    device: Any,
    maker_for: Callable[[Any, int], Maker],
    moves: Callable[[Any], bool] | None = None,
    dtype: DType | None = None,
) -> Job:
    """A job that copies the arrays of `src` into new ones, made by `maker_for(array, device)`.

    Leaves that `moves` rejects are passed on. By default all arrays move, and there must be one.
    """
    arrays: list[Any] = []
    wanted = moves or is_source
    fill = _tree.take(src, wanted, arrays)
    if not arrays and not moves:
        for leaf, path in _tree.paths(src, name, lambda _: True)[:1]:
            view_of(leaf, stream, path)  # which says what is wrong with it

    def names() -> list[str]:
        return [path for _, path in _tree.paths(src, name, wanted)]

    views = views_of(arrays, stream, names, view_of_source)
    target = choose_device(device, stream, views)
    makers, made, pairs = [], [], []
    for number, view in enumerate(views):
        element = view.dtype if dtype is None else _converted(view.dtype, dtype, fill is next)
        if element != view.dtype and not _converts(element, view.dtype):
            raise _refusal(names()[number], view.dtype, element)
        makers.append(maker := maker_for(arrays[number], target))
        made.append(new := maker.empty(view.shape, element))
        pairs.append((new, view))
    unchanged = None if fill else src

    def finish() -> Any:
        return fill(map(Maker.finish, makers, made)) if fill else unchanged

    steps = [pairs] if dtype is None else unpacking_first([pairs])
    return Job(steps, finish, stream, target, dtype is not None, made)


@functools.cache
def _makers(framework: str | None, kind: str) -> Callable[[Any, int], Maker]:
    on_device = functools.cache(functools.partial(Maker, framework, kind))
    return lambda _, device: on_device(device)


def _to_device(array: Any, device: Any, framework: str | None, stream: Any, dtype: Any) -> Job:
    check_framework(framework)
    element = None if dtype is None else _dtypes.from_user(dtype)
    makers = _makers(framework, "device")
    return job_into_new(array, "array", handle_of(stream), device, makers, None, element)


def _to_host(
    array: Any, out: Any, kind: str, framework: str | None, stream: Any, dtype: Any
) -> Job:
    check_framework(framework)
    if kind not in HOST_KINDS:
        raise InvalidArgumentError(f"the host's kinds are {', '.join(HOST_KINDS)}; not {kind!r}")
    element = None if dtype is None else _dtypes.from_user(dtype)
    handle = handle_of(stream)
    if out is None:
        return job_into_new(array, "array", handle, None, _makers(framework, kind), None, element)
    job = _job_into(out, array, handle, ("out", "array"), out, element or False)
    if element and is_source(out) and (found := job.steps[-1][0][0].dtype) != element:
        raise TypeError(f"out has the dtype {found}, but {element} was asked for")
    return job


def _copy(dst: Any, src: Any, stream: Any, cast: bool) -> Job:
    return _job_into(dst, src, handle_of(stream), ("dst", "src"), None, bool(cast))


def copy(
    dst: Any, src: Any, *, stream: Any = None, cast: bool = False, non_blocking: bool = False
) -> None:
    """Copies `src` into `dst`, wherever each is. They have one shape, and any strides.

    They may also be dicts, lists or tuples of one structure, and may overlap. Their dtypes may
    differ only with `cast`. The copy follows the work so far of `stream`, and of the streams that
    the arrays name. With `non_blocking`, a copy between pinned and device memory is only enqueued,
    and both sides are kept alive until it is done.
    """
    job = _copy(dst, src, stream, cast)
    if non_blocking:
        job.enqueue(stream)
    else:
        job.run()


def to_device(
    array: Any,
    *,
    device: Any = None,
    framework: str | None = None,
    stream: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
) -> Any:
    """A new array in C order on the device; for a dict, list or tuple, the same structure of them.

    It is an `Array`, unless `framework` is "torch", "cupy" or "jax". In a structure, a float
    `dtype` converts only the floats, and an integer one only the signed integers. `non_blocking` is
    as for `copy`.
    """
    job = _to_device(array, device, framework, stream, dtype)
    return job.enqueue(stream) if non_blocking else job.run()


def to_host(
    array: Any,
    out: Any = None,
    *,
    kind: str = "pageable",
    framework: str | None = None,
    stream: Any = None,
    dtype: Any = None,
) -> Any:
    """A new NumPy array in C order, or else `out`; for a structure, the same structure of them."""
    return _to_host(array, out, kind, framework, stream, dtype).run()


def copy_async(dst: Any, src: Any, *, stream: Any = None, cast: bool = False) -> Transfer[None]:
    """Starts a `copy`, and returns at once."""
    return Transfer(_copy(dst, src, stream, cast))


def to_device_async(
    array: Any,
    *,
    device: Any = None,
    framework: str | None = None,
    stream: Any = None,
    dtype: Any = None,
) -> Transfer[Any]:
    """Starts a `to_device`, and returns at once."""
    return Transfer(_to_device(array, device, framework, stream, dtype))


def to_host_async(
    array: Any,
    out: Any = None,
    *,
    kind: str = "pageable",
    framework: str | None = None,
    stream: Any = None,
    dtype: Any = None,
) -> Transfer[Any]:
    """Starts a `to_host`, and returns at once."""
    return Transfer(_to_host(array, out, kind, framework, stream, dtype))
