import dataclasses
import re

import pytest

import asrtrain
from asrtrain.steps import COMMANDS
from tests.compatibility import surface
from tests.docs.blocks import PAGES


def test_all_that_was_public_still_is():
    facts = surface.recorded()
    assert facts
    assert surface.broken(facts) == []


@pytest.mark.parametrize(
    ("limits", "breaks"), [({"at least": 0}, False), ({"at least": 1, "at most": 5}, True)]
)
def test_a_range_may_widen_and_not_narrow(monkeypatch, limits, breaks):
    options = surface.OPTIONS["train-lm"]
    monkeypatch.setitem(options, "order", dataclasses.replace(options["order"], limits=limits))
    assert bool(surface.broken({"option train-lm --order takes 1 10"})) == breaks


def test_a_lost_name_or_a_changed_call_is_noticed():
    lost = {
        "option decode --gone takes true false",
        "option score --unit takes word syllable",
        "python Transcript.gone",
        "python fit(loss, model, optimiser, train)",
        "python fit(model, loss)",
        "recipe demo --gone",
    }
    assert surface.broken(lost) == sorted(lost)


def test_each_public_name_is_what_it_says():
    assert [getattr(asrtrain, name).__name__ for name in asrtrain.__all__] == asrtrain.__all__


def test_the_api_page_lists_the_public_names_and_no_others():
    classes = surface.documented_attributes()
    functions = {"fit", *(command.function for command in COMMANDS.values())}
    assert {*classes, *functions} == set(asrtrain.__all__)
    listed = {f"python {name}.{each}" for name in classes for each in classes[name]}
    assert surface.broken(listed) == []


def test_the_docs_examples_use_only_public_names():
    for page in PAGES.values():
        text = page.read_text("utf-8")
        assert not re.search(r"(from|import) asrtrain\.", text), page
        assert set(re.findall(r"\basrtrain\.([\w.]+)\(", text)) <= set(asrtrain.__all__), page
