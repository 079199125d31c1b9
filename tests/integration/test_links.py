"""Every link to a file or a heading of the manual resolves."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
MANUAL_PAGES = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [README, ROOT / "CHANGELOG.md", *MANUAL_PAGES]
SOURCE_DIRECTORIES = ["benchmarks", "config", "deploy", "engine", "streamer"]
SOURCE_SUFFIXES = {".conf", ".js", ".json", ".py", ".service", ".toml", ".yaml", ".yml"}


def read_prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page).lower(), re.M)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def is_resolvable(path, anchor):
    return path.exists() and (not anchor or anchor in list_anchors(path))


def get_page_id(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_links_resolve_to_files_and_headings(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_prose(page))
    broken_links = [
        (path, anchor)
        for path, anchor in links
        if not is_resolvable(page.parent / path if path else page, anchor)
    ]
    assert broken_links == []


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=get_page_id)
def test_anchors_are_unique(page):
    anchors = list_anchors(page)
    assert sorted(anchors) == sorted(set(anchors))


def test_references_in_source_and_deployment_files_resolve():
    references = {
        reference
        for directory in SOURCE_DIRECTORIES
        for path in (ROOT / directory).rglob("*")
        if path.suffix in SOURCE_SUFFIXES
        for reference in re.findall(
            r"\b(docs/[\w/-]+\.md)#?([\w-]*)", path.read_text(encoding="utf-8")
        )
    }
    assert ("docs/reference/alerts.md", "streamerdown") in references
    broken_references = [
        (path, anchor) for path, anchor in references if not is_resolvable(ROOT / path, anchor)
    ]
    assert broken_references == []


def test_the_readme_lists_every_page():
    readme = read_prose(README)
    assert [page for page in MANUAL_PAGES if f"({get_page_id(page)})" not in readme] == []
