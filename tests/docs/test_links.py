"""What the manual refers to exists, and so do the pages that the sources refer to."""

import re

import pytest
from pages import FENCE, PAGES, SOURCE, name_of

LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
C_FUNCTION = re.compile(r"`(tailrace_\w+)[`(]")


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = HEADING.findall(prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for path, anchor in LINK.findall(prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}" if anchor else path)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    assert broken_links(page) == []


def test_broken_links_are_caught(folder):
    page = folder / "a.md"
    page.write_text("# A `page`\n[good](#a-page) [bad](a.md#other) [bad](b.md)\n")
    assert broken_links(page) == ["a.md#other", "b.md"]


def test_the_readme_leads_to_every_page():
    linked = {SOURCE / path for path, _ in LINK.findall(prose(SOURCE / "README.md"))}
    assert set(SOURCE.glob("docs/*.md")) - linked == set()


def test_the_c_functions_in_the_manual_exist():
    headers = "".join(header.read_text() for header in SOURCE.glob("include/tailrace/*.h"))
    named = {name for page in PAGES for name in C_FUNCTION.findall(prose(page))}
    assert named
    assert named - set(re.findall(r"\w+", headers)) == set()


def test_every_option_is_listed():
    table = (SOURCE / "src/base/options.c").read_text()
    listed = re.findall(r"^\| `TAILRACE_(\w+)`", prose(SOURCE / "docs/options.md"), re.MULTILINE)
    assert listed == re.findall(r'\{PREFIX "(\w+)"', table)


def test_the_pages_that_the_sources_name_exist():
    named = {
        page
        for top in ("bench", "examples", "include", "preload", "python", "src", "tool")
        for file in (SOURCE / top).rglob("*")
        if file.suffix in (".c", ".h", ".cu", ".py")
        for page in re.findall(r"docs/[\w-]+\.md", file.read_text())
    }
    assert named
    assert {page for page in named if not (SOURCE / page).exists()} == set()
