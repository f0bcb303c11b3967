import pytest

from asrtrain.lang.borrowed_words import borrow
from tests.lang.builders import data_dir, write


@pytest.mark.parametrize(
    ("offered", "taken", "coverage"),
    [("the cat mat café act", ["MAT", "ACT"], "50%"), ("the mat act", [], "0%")],
)
def test_new_words_are_taken_in_the_corpus_case_if_the_lm_knows_its_language(
    tmp_path, offered, taken, coverage
):
    data = data_dir(tmp_path / "data", "THE CAT", "THE HAM")
    words = write(tmp_path / "words.txt", offered.replace(" ", "\n"))
    assert f"include {coverage}" in borrow(words, data, tmp_path / "lm/out.txt")
    assert (tmp_path / "lm/out.txt").read_text().split() == taken
