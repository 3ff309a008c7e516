"""./dev figures, from the recorded results and at tiny sizes. No test looks at a speed."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["BUILD_UNDER_TEST"])


def figures(folder, *arguments, build=BUILD):
    script = SOURCE / "bench/figures/figures.py"
    command = [sys.executable, "-B", script, "--build", build, "--into", folder, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


def section(folder, name):
    page = (folder / "performance.md").read_text()
    return re.search(f"<!-- figures: {name} -->(.*?)<!-- end -->", page, re.DOTALL)[1]


def recorded(folder, part):
    lines = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    return [line for line in lines if line["part"] == part]


def test_the_page_and_the_chart_are_those_of_the_recorded_results(tmp_path):
    assert figures(tmp_path, "--redraw").returncode == 0
    for path in "docs/performance.md", "docs/speed.svg", "bench/figures/results.jsonl":
        assert (tmp_path / Path(path).name).read_text() == (SOURCE / path).read_text()
    ElementTree.parse(tmp_path / "speed.svg")


def test_a_section_is_measured_alone_and_names_its_machine(tmp_path):
    done = figures(tmp_path, "--tiny", "sort", "transpose")
    assert done.returncode == 0, done.stderr
    assert re.findall(r"== (\S+) ended", done.stdout) == ["transpose", "sort"]
    ways = {line.get("way"): line.get("seconds") for line in recorded(tmp_path, "transpose")}
    row = re.search(r"\| Transpose, pageable .* \| ([\d.]+) \|", section(tmp_path, "transpose"))
    assert float(row[1]) == pytest.approx(ways["driver"] / ways["auto"], rel=0.03, abs=0.006)
    assert "| The best bands by hand | not measured |" in section(tmp_path, "transpose")
    assert "No GPU" in section(tmp_path, "machine")
    assert section(tmp_path, "copies") == section(SOURCE / "docs", "copies")


def test_a_script_hands_over_its_results(tmp_path):
    pytest.importorskip("torch")
    done = figures(tmp_path, "--tiny", "--part", "small")
    assert done.returncode == 0, done.stderr
    row = re.search(
        r"\| `to_device` of 1 KiB .*", section(tmp_path, "small-and-scattered-transfers")
    )
    assert "not measured" not in row[0]


def test_a_failure_is_named_leaves_no_old_figure_and_stops_nothing_else(tmp_path):
    command = tmp_path / "bin/tailrace"
    command.parent.mkdir()
    command.write_text(f'#!/bin/sh\n[ "$3" != transpose ] && exec "{BUILD}/bin/tailrace" "$@"\n')
    command.chmod(0o755)
    done = figures(tmp_path, "--tiny", "sort", "transpose", build=tmp_path)
    assert (done.returncode, done.stderr) == (1, "transpose failed\n")
    text = section(tmp_path, "transpose")
    assert "The benchmark `transpose` failed." in text
    assert "| Transpose, pageable | not measured |" in text
    assert re.search(r"\| A cached file \| \d", section(tmp_path, "sort"))
