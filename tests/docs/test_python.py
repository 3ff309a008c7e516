"""Runs each block of Python in the manual as a script.

They share this process, so that the frameworks are imported only once.
"""

import importlib
import re
import runpy
from pathlib import Path

import pytest
from pages import PAGES, blocks, name_of

tailrace = pytest.importorskip("tailrace")

IMPORT = re.compile(r"^(?:import|from) ([\w.]+)", re.MULTILINE)
FRAMEWORK = re.compile(r'framework="(\w+)"')
HUB_MODEL = re.compile(r'"(HuggingFaceTB/[\w.-]+)"')
NAME = re.compile(r"(?<![\w./-])tailrace((?:\.\w+)+)")
NOT_PYTHON = {".h", ".map", ".abi", ".pc", ".state"}  # files, and a key of a checkpoint's metadata


def skip_unless_installed(code):
    for module in IMPORT.findall(code) + FRAMEWORK.findall(code):
        if "torch" in module.split("."):
            pytest.importorskip("torch")
        elif module != "tailrace":
            pytest.importorskip(module)


def skip_unless_cached(model):
    hub = importlib.import_module("huggingface_hub")
    if not isinstance(hub.try_to_load_from_cache(model, "model.safetensors"), str):
        pytest.skip(f"needs {model} in the cache of huggingface_hub")


@pytest.mark.parametrize(("language", "code"), blocks(lambda language: language == "python"))
def test_block(language, code):
    skip_unless_installed(code)
    if tailrace.has_gpu():  # such a machine may be offline
        for model in HUB_MODEL.findall(code):
            skip_unless_cached(model)
    Path("block.py").write_text(code)
    runpy.run_path("block.py", run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_names_in_a_page_exist(page):
    for name in sorted(set(NAME.findall(page.read_text())) - NOT_PYTHON):
        if name.startswith(".torch"):
            pytest.importorskip("torch")
            importlib.import_module("tailrace.torch")
        found = tailrace
        for part in name.split(".")[1:]:
            found = getattr(found, part)
