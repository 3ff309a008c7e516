"""All that Tailrace knows of the insides of transformers and diffusers.

Neither has a public way to say how a checkpoint's tensors reach the GPU. So four of their
functions are wrapped, for the length of one call and for its thread alone. The wrappers change only
where tensors come from. Finding files, renaming, converting, casting and tying stay the library's.
"""

import contextlib
import functools
import importlib
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from tailrace._streams import has_gpu
from tailrace.torch._pretrained_weights import Checkpoint, Uploaded

Arguments = dict[str, Any]
Wrapper = Callable[[Callable[[], Any], Arguments], Any]  # may change the arguments before it calls

# How much is read while transformers builds the model, before it is known what the model wants.
# The first stays under the 1 GiB by which the peak may exceed the model's size. The second is for a
# model that is known to be about as large as its checkpoint, and lasts until it has been built.
EARLY_BYTES = 768 << 20
MOST_EARLY_BYTES = 4 << 30

_wrapping = threading.RLock()


class LoaderChangedError(Exception):
    """The library did not use its tensors as the hooks expect."""


def _is_the_device(place: Any) -> bool:
    kind: str = place if place == "disk" else torch.device(place).type
    return kind == ("cuda" if has_gpu() else "cpu")


def _why_not(quantizer: Any, device_map: Any) -> str | None:
    if quantizer is not None:
        return "the model is quantised"
    if not device_map or not all(map(_is_the_device, device_map.values())):
        return "its device_map does not put all of the model on GPUs"
    return None


def _sole_device(device_map: Any) -> torch.device | None:
    """Where transformers will put the whole model, if that is known before it is built."""
    if isinstance(device_map, dict):
        device_map = device_map.get("") if len(device_map) == 1 else None
    elif device_map == "cuda":
        device_map = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    with contextlib.suppress(RuntimeError, TypeError):  # "auto" and its like, or None
        if _is_the_device(device_map):
            return torch.device(device_map)
    return None


class Hooks(contextlib.ExitStack):
    """While this is entered, whichever of the libraries is imported loads through Tailrace."""

    def __init__(self, cls: Any, options: Arguments) -> None:
        """They are what `from_pretrained` was called with."""
        super().__init__()
        self._class_name = getattr(cls, "__name__", "")
        self._options = options
        self._early_device = _sole_device(options.get("device_map"))
        self._early: Checkpoint | None = None
        self._used = False
        self._reasons: list[str] = []

    def __enter__(self) -> "Hooks":
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self.enter_context(_wrapping)
            if "transformers" in sys.modules:
                self._wrap_transformers()
            if "diffusers" in sys.modules:
                self._wrap(
                    "diffusers.models.model_loading_utils:load_model_dict_into_meta",
                    ("model", "state_dict", "hf_quantizer", "device_map"),
                    self._as_diffusers_loads,
                )
            undo.pop_all()
        return self

    def why_not_used(self) -> str | None:
        """Why the library has loaded some or all of the weights by itself, if it has."""
        if self._reasons:
            return self._reasons[0]
        return None if self._used else "it does not know this loader, or this version of it"

    def _wrap_transformers(self) -> None:
        """Each wrapper is of use only with those before it."""
        for name, needs, wrapper in (
            (
                "PreTrainedModel._load_pretrained_model",
                ("state_dict", "checkpoint_files", "load_config"),
                self._as_transformers_loads,
            ),
            (
                "caching_allocator_warmup",
                ("model", "expanded_device_map"),
                self._as_transformers_reserves,
            ),
            (
                "_get_dtype",
                ("checkpoint_files", "config", "hf_quantizer"),
                self._before_transformers_builds,
            ),
        ):
            if not self._wrap(f"transformers.modeling_utils:{name}", needs, wrapper):
                return

    def _wrap(self, path: str, needs: tuple[str, ...], wrapper: Wrapper) -> bool:
        """Leaves alone a function that is gone, or that lacks one of the parameters."""
        module, _, names = path.partition(":")
        *classes, name = names.split(".")
        try:
            owner = functools.reduce(getattr, classes, importlib.import_module(module))
            stored, function = vars(owner)[name], getattr(owner, name)
        except (ImportError, AttributeError, KeyError):
            return False
        signature = inspect.signature(function)
        is_static = isinstance(stored, staticmethod)
        if is_static != bool(classes) or not signature.parameters.keys() >= set(needs):
            return False
        thread = threading.get_ident()

        @functools.wraps(function)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() != thread:
                return function(*args, **kwargs)
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return wrapper(lambda: function(*bound.args, **bound.kwargs), bound.arguments)

        self.callback(setattr, owner, name, stored)
        setattr(owner, name, staticmethod(wrapped) if is_static else wrapped)
        return True

    def _open(self, files: list[str]) -> Checkpoint:
        from transformers.core_model_loading import dot_natural_key
        from transformers.modeling_utils import load_state_dict

        checkpoint = Checkpoint(files, dot_natural_key, load_state_dict)
        self.callback(checkpoint.close)
        return checkpoint

    def _before_transformers_builds(self, call: Callable[[], Any], given: Arguments) -> Any:
        result = call()  # which settles the config's dtype
        files, config = given["checkpoint_files"], given["config"]
        if self._early_device and files and given["hf_quantizer"] is None:
            with _as_expected():
                self._early = self._open(files)
                room = EARLY_BYTES
                if self._is_as_saved(config):
                    size = self._early.count_elements() * config.dtype.itemsize
                    room = max(room, min(size * 3 // 4, MOST_EARLY_BYTES))
                self._early.begin(self._early_device, room)
        return result

    def _is_as_saved(self, config: Any) -> bool:
        """Whether the model is of the class that saved the checkpoint, with the same config."""
        task = self._class_name.removeprefix("AutoModel") or "Model"
        changes = self._options.keys() & {"config", *vars(config), *config.attribute_map}
        saved_by_it = any(name.endswith(task) for name in config.architectures or ())
        return saved_by_it and changes <= {"dtype"}

    def _as_transformers_reserves(self, call: Callable[[], Any], given: Arguments) -> Any:
        """It reserves memory for the tensors that it is told of, and some is held already."""
        held = self._early.early_bytes if self._early else 0
        model, places = given["model"], dict(given["expanded_device_map"])
        for name, tensor in model.named_parameters():
            if name in places and tensor.nbytes <= held:
                held -= tensor.nbytes
                del places[name]
        given["expanded_device_map"] = places
        return call()

    def _as_transformers_loads(self, call: Callable[[], Any], given: Arguments) -> Any:
        files, config = given["checkpoint_files"], given["load_config"]
        early = self._early
        with _as_expected():
            reason = _why_not(config.hf_quantizer, config.device_map)
            if config.device_mesh is not None:
                reason = "the model is spread over several ranks"
            elif given["state_dict"] is not None or not files:
                reason = reason or "its weights do not come from files"
            if not reason:
                checkpoint = early if early and early.files == files else self._open(files)
                given["state_dict"] = checkpoint.state_dict()
                with contextlib.closing(checkpoint):
                    result = call()
                self._early = None
                self._used = True
                return result
        if early:
            early.close()
            self._early = None
        self._reasons.append(reason)
        return call()

    def _as_diffusers_loads(self, call: Callable[[], Any], given: Arguments) -> Any:
        with _as_expected():
            reason = _why_not(given["hf_quantizer"], given["device_map"])
            if not reason and len(places := set(given["device_map"].values())) > 1:
                reason = "the model is spread over several GPUs"
            if not reason:
                wanted = given["model"].state_dict()
                uploaded = Uploaded(given["state_dict"], wanted, torch.device(places.pop()))
                given["state_dict"] = uploaded
                with contextlib.closing(uploaded):
                    result = call()
                self._used |= uploaded.was_listed
                return result
        self._reasons.append(reason)
        return call()


@contextlib.contextmanager
def _as_expected() -> Iterator[None]:
    """An error of the library's own comes again when it loads by itself."""
    try:
        yield
    except (AttributeError, ImportError, TypeError) as error:
        raise LoaderChangedError(f"its loader is not as expected ({error})") from error
