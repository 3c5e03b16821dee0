"""Every relative link in a Markdown file, and every page that the code names, leads somewhere."""

import re

from harness import ROOT

FOLDERS = [
    "bench",
    "cli",
    "cmake",
    "docs",
    "examples",
    "include",
    "integrations",
    "python",
    "scripts",
    "src",
    "tests",
]
SOURCE_SUFFIXES = {".c", ".cmake", ".cpp", ".cu", ".cuh", ".h", ".in", ".py", ".sh", ".txt"}
FILES = [*ROOT.iterdir(), *(path for name in FOLDERS for path in (ROOT / name).rglob("*"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them. A heading that comes again gets a number."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {*names, *(f"{name}-{n}" for name in names for n in range(1, names.count(name)))}


def broken_links(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The C++ API\n[a](#the-c-api) [b](page.md) [c](https://example.com) `f[0](x)`\n"
        "[`d`](gone.md) [e](page.md#comment)\n```sh\n# comment\n```\n"
    )
    assert list(broken_links(page)) == ["gone.md", "page.md#comment"]


def test_no_page_has_a_broken_link():
    pages = [path for path in FILES if path.suffix == ".md"]
    assert ROOT / "docs/getting-started.md" in pages
    assert [f"{page}: {link}" for page in pages for link in broken_links(page)] == []


def test_the_pages_that_the_code_names_exist():
    missing = [
        f"{path}: {page}"
        for path in FILES
        if path.suffix in SOURCE_SUFFIXES
        for page in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text("utf-8"))
        if not (ROOT / page).exists()
    ]
    assert missing == []
