"""Loading a model of transformers or diffusers."""

import warnings
from typing import Any

from tailrace._streams import has_gpu
from tailrace.torch._loader_hooks import Hooks, LoaderChangedError

# The libraries place the model themselves when they get one of these, and refuse a `device_map`.
_DISTRIBUTED = ("device_mesh", "distributed_config", "parallel_config", "tp_plan", "tp_size")


def from_pretrained(cls: Any, name_or_folder: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What `cls.from_pretrained(name_or_folder, device_map="cuda", ...)` gives, sooner.

    `cls` is a model class of transformers or diffusers, or a pipeline class of diffusers. Its own
    loader runs, with all the arguments, and Tailrace brings the weights to the GPU for it. Where
    Tailrace cannot, as when quantising, the loader does that too, and there is one warning.
    Without a GPU, `device_map` is "cpu" by default.

    It needs transformers 5 or diffusers, and accelerate. Those libraries have no public way to
    choose how tensors are read, so a few of their inner functions are wrapped during the call, and
    calls from several threads take turns. GPU memory peaks at the model's size plus at most 1 GiB,
    and whatever transformers needs to merge weights, as for a mixture of experts.
    """
    if not callable(getattr(cls, "from_pretrained", None)):
        raise TypeError(
            "from_pretrained takes a class such as transformers.AutoModelForCausalLM first, "
            f"and then the model's name or folder; not {cls!r}"
        )
    if all(kwargs.get(name) is None for name in _DISTRIBUTED):
        kwargs.setdefault("device_map", "cuda" if has_gpu() else "cpu")

    def load() -> Any:
        return cls.from_pretrained(name_or_folder, *args, **kwargs)

    def warn(reason: str) -> None:
        message = f"Tailrace leaves loading {name_or_folder} to the library, because {reason}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)

    try:
        with Hooks(cls, kwargs) as hooks:
            loaded = load()
    except LoaderChangedError as error:
        warn(str(error))
    else:
        if reason := hooks.why_not_used():
            warn(reason)
        return loaded
    return load()  # outside the handler, whose traceback holds the half-loaded model
