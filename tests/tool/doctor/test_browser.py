"""The page in headless Chromium, driven by drive_page.js."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from command import succeed
from samples import events_of, save

BROWSER = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
MARKUP = "</script><!--<script><img src=x onerror=\"document.title='ran'\">"


@pytest.mark.skipif(not BROWSER, reason="no Chromium is installed")
def test_the_page_shows_highlights_and_zooms(folder):
    events = events_of("default-stream.fault")
    for event in events:
        if event.get("cat") == "kernel":
            event["name"] = MARKUP
    crowded = events_of("profiler.healthy")
    call = next(event for event in crowded if event.get("cat") == "cuda_runtime")
    crowded += [
        {**call, "name": "cudaEventRecord", "tid": 10**6 + i, "args": {}} for i in range(600)
    ]
    other = save(crowded).rename("other.json")
    succeed("doctor", "--html", "page.html", other, save(events))
    page = Path("page.html").read_text()
    assert not re.search(r"https?:|\b(src|href)=[\"']", page)

    driver = (Path(__file__).parent / "drive_page.js").read_text()
    Path("page.html").write_text(f"{page}<script>{driver}</script>")
    # The sandbox cannot start as root, nor in most containers.
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        f"--user-data-dir={folder}/profile",
        "--window-size=1400,900",
    ]
    command = [BROWSER, *flags, "--dump-dom", (folder / "page.html").as_uri()]
    shown = subprocess.run(
        command,
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
        env={"HOME": str(folder), "PATH": "/usr/bin:/bin"},
    )
    seen = json.loads(html.unescape(re.findall(r'<pre id="seen">(.*?)</pre>', shown.stdout)[-1]))

    opened, chosen = seen["opened"], seen["chosen"]
    assert (seen["title"], seen["images"]) == ("tailrace doctor", 0)
    assert "legacy default stream" in opened["findings"]
    assert MARKUP in opened["findings"]
    assert len(re.findall("Thread|stream", opened["tracks"])) == 1 + 5
    assert opened["kernelPixels"] > 1000
    assert opened["highlightPixels"] == 0 < chosen["highlightPixels"]
    assert chosen["detail"] == "128 events are highlighted."
    assert seen["hovered"]["detail"].endswith(MARKUP)
    assert seen["zoomed"]["span"] == pytest.approx(chosen["span"] / 2)
    assert seen["wheeled"]["span"] < seen["zoomed"]["span"]
    assert seen["panned"]["start"] > seen["wheeled"]["start"]
    assert seen["released"]["highlightPixels"] == 0
    assert seen["other"]["summary"].endswith("nothing found")
    assert seen["other"]["findings"] == ""
    assert "operators" in seen["other"]["tracks"]
    assert "GPU 0 stream 7" in seen["other"]["tracks"]
