"""The manual's links lead to files and headings that exist."""

import re

from helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    """Return a page's text without its blocks of code, whose comments look like headings."""
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """Return the anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yield the file and the anchor of each link in a page, except those to the web."""
    for target in re.findall(r"\]\((?!https?://)([^)]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def broken_links(page):
    return [
        f"{page.name} links to {file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


def test_every_link_and_anchor_resolves():
    assert [link for page in PAGES for link in broken_links(page)] == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# `In`: use\n```\n# code\n```\n[a](#in-use) [b](a.md#code) [c](gone.md)")
    assert broken_links(page) == ["a.md links to a.md#code", "a.md links to gone.md#"]


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert set(others) - {file for file, _ in links(readme)} == set()
