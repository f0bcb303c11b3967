"""Links between the pages, and the pages that other files name."""

import re

import pytest

from tests.conftest import ROOT
from tests.docs.blocks import PAGES

FOLDERS_THAT_NAME_PAGES = ["asrtrain", "benchmarks", "conf", "recipes", "utils"]


def prose(path):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", path.read_text("utf-8"))


def anchors(path):
    """The headings' anchors, as GitHub spells them."""
    headings = re.findall(r"(?m)^#+ (.*)$", prose(path))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(path):
    """The file and the anchor of each link that stays in the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(path))
    return [((path.parent / name).resolve() if name else path, anchor) for name, anchor in found]


@pytest.mark.parametrize("page", PAGES)
def test_each_link_leads_to_one_place(page):
    for target, anchor in links(PAGES[page]):
        assert target.exists(), target
        assert not anchor or anchors(target).count(anchor) == 1, f"{target.name}#{anchor}"


def test_the_readme_lists_every_page():
    linked = {target.name for target, _ in links(PAGES["README"])}
    assert {path.name for path in PAGES.values()} - linked == {"README.md"}


@pytest.mark.parametrize("folder", FOLDERS_THAT_NAME_PAGES)
def test_code_and_confs_name_only_pages_that_exist(folder):
    for path in (ROOT / folder).rglob("*"):
        if path.suffix in (".py", ".sh", ".pl", ".conf") and path.is_file():
            named = re.findall(r"\bdocs/([\w-]+)\.md", path.read_text("utf-8"))
            assert set(named) <= PAGES.keys(), path
