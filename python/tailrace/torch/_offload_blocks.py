"""Finding the blocks of a model, and the groups of weights that they use."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from tailrace._protocols import is_plain_tensor

# A block is at most this fraction of the budget, which then has room for three slots.
_BUDGET_SHARE = 4
# It is also a small part of the model, since whatever the slots take must be copied in each pass.
_MODEL_SHARE = 32
# Splitting below this size would cost more in calls than it saves in copies.
_SMALL_BLOCK = 32 << 20


class Grouping(NamedTuple):
    groups: list[list[int]]  # of parameters' ids, in the order in which the model lists them
    blocks: list[tuple[Any, list[int]]]  # each module whose `forward` holds groups, and those


def can_stream(module: Any, parameter: Any) -> bool:
    """Whether the parameter is no more than dense bytes, which its module only reads."""
    if type(parameter) is not torch.nn.Parameter or not is_plain_tensor(parameter):
        return False
    if parameter.is_conj() or parameter.is_neg():
        return False
    # cuDNN moves a recurrent layer's weights, and an embedding with a largest norm scales its own.
    if isinstance(module, torch.nn.RNNBase) or getattr(module, "max_norm", None) is not None:
        return False
    by_stride = sorted(range(parameter.ndim), key=parameter.stride, reverse=True)
    return bool(parameter.numel() > 0 and parameter.detach().permute(by_stride).is_contiguous())


def find_blocks(model: Any, sizes: Mapping[int, int], budget: int) -> Grouping:
    """`sizes` has the bytes of each parameter that can be streamed, by its id.

    Parameters that the same blocks use form a group, so tied ones get a group of their own.
    """
    limit = min(budget // _BUDGET_SHARE, max(sum(sizes.values()) // _MODEL_SHARE, _SMALL_BLOCK))
    users: dict[int, dict[object, None]] = {}
    visited = set()

    def visit(module: Any) -> None:
        if module in visited:
            return
        visited.add(module)
        has_forward = type(module).forward is not torch.nn.Module.forward
        # Models often run the members of a Sequential themselves, and never call it.
        whole = has_forward and not isinstance(module, torch.nn.Sequential)
        whole = whole and sum(sizes.get(id(p), 0) for p in module.parameters()) <= limit
        for key in map(id, module.parameters(recurse=whole)):
            if key in sizes:
                users.setdefault(key, {})[module if has_forward else key] = None
        for child in () if whole else module.children():
            visit(child)

    visit(model)
    groups: dict[tuple[object, ...], list[int]] = {}
    for key, modules in users.items():
        groups.setdefault(tuple(modules), []).append(key)
    blocks: dict[object, list[int]] = {}
    for number, members in enumerate(groups):
        for module in members:
            if isinstance(module, torch.nn.Module):
                blocks.setdefault(module, []).append(number)
    return Grouping(list(groups.values()), list(blocks.items()))
