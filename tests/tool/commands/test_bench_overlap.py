"""The overlap suite checks its own bytes. Its times mean nothing on the simulated driver."""

import os
from xml.etree import ElementTree

import pytest
from command import refuse, report, succeed

SVG = "{http://www.w3.org/2000/svg}"


@pytest.mark.backend
def test_every_way_runs_and_is_drawn():
    if os.environ.get("SIMCUDA_PROFILE") != "discrete":
        pytest.skip("one simulated GPU is enough")
    rows = report("bench", "overlap", "--quick", "--svg", "out.svg")["overlap"]
    assert {row["kernel"] for row in rows} == {"light", "balanced", "heavy"}
    by_hand = {row["schedule"] for row in rows if row["way"] == "by-hand"}
    assert by_hand == {"sequential", "depth-first", "breadth-first", "per-engine", "zero-copy"}

    picture = ElementTree.parse("out.svg")
    texts = [text.text for text in picture.iter(f"{SVG}text")]
    assert {"upload", "kernel", "download"} <= set(texts)
    assert sum(text.endswith("GB/s") for text in texts) == len(rows)
    assert len(list(picture.iter(f"{SVG}rect"))) > len(rows) + 3


def test_the_host_says_that_it_has_nothing_to_overlap():
    assert b"skipped the overlap suite" in succeed("bench", "overlap").stderr


def test_a_picture_that_cannot_be_written_is_refused_first():
    assert "missing/out.svg" in refuse("bench", "--svg", "missing/out.svg")
