"""The manual's examples run and print what its pages show, and its links lead somewhere."""

import re
import runpy

import pytest
from support import ROOT

tool = runpy.run_path(str(ROOT / "tools" / "pages.py"))
each_page = pytest.mark.parametrize("page", tool["PAGES"], ids=lambda page: page.stem)


@each_page
def test_outputs_are_fresh(page):
    stale = list(tool["differences"](page.read_text(encoding="utf-8"), tool["refreshed"](page)))
    assert stale[:5] == [], f"Run: python tools/pages.py {page.relative_to(ROOT)}"


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_outputs_are_written_into_a_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 6\n```\n\n```python\nprint(x * 7)\n```\n\n```output\n41\n```\nMore.\n")
    assert tool["refreshed"](page) == page.read_text().replace("41", "42")


@pytest.mark.parametrize(
    ("old", "new", "stale"),
    [
        ("age  0.962  1.2e-05", "age 0.963 1.3e-05", False),
        ("-0.000", "0.000", False),
        ("in 5 iterations", "in 6 iterations", False),
        ("age 0.962", "age 0.965", True),
        ("age 0.962", "age -0.962", True),
        ("age 0.962", "lwt 0.962", True),
        ("189 rows", "188 rows", True),
        ("one line", "one line\nand another", True),
    ],
)
def test_what_counts_as_stale(old, new, stale):
    assert bool(list(tool["differences"](old, new))) == stale
