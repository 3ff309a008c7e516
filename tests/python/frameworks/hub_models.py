"""Real models, for the tests that need one."""

import pytest
from support import ON_GPU


def on_the_hub(name):
    """Gives the name back. A machine with a GPU may be offline, so nothing is downloaded there."""
    hub = pytest.importorskip("huggingface_hub")
    if ON_GPU and not isinstance(hub.try_to_load_from_cache(name, "model.safetensors"), str):
        pytest.skip(f"needs {name} in the cache of huggingface_hub")
    return name
