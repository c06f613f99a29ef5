"""What the manual says that can be compared with the package."""

import re

import pytest

import fbgemm_xpu_jit

from .processes import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def first_cells(page, heading):
    """Of each table that has this first heading."""
    tables = re.findall(rf"(?m)^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", (ROOT / page).read_text())
    return [row.split("|")[1] for table in tables for row in table.splitlines()]


def test_the_tables_list_each_operator_once():
    listed = re.findall(r"`(\w+)`", " ".join(first_cells("docs/operators.md", "Operator")))
    assert sorted(listed) == fbgemm_xpu_jit.operators()
    assert f"{len(listed)} operators" in (ROOT / "README.md").read_text()


def test_troubleshooting_quotes_messages_that_exist():
    sources = [*ROOT.glob("fbgemm_xpu_jit/**/*.py"), ROOT / "sycl_src/runtime/runtime.cpp"]
    code = " ".join(path.read_text() for path in sources)
    quoted = re.findall("`(.*?)`", " ".join(first_cells("docs/troubleshooting.md", "You see")))
    assert quoted and [message for message in quoted if message not in code] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / file if file else page).read_text().lower()
        headings = (re.sub(r"[^\w -]", "", each) for each in re.findall("(?m)^#+ (.*)", text))
        assert not anchor or anchor in [each.replace(" ", "-") for each in headings]
