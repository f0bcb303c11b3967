"""Apostrophes, brackets and other marks, from a corpus to its lang dir."""

import pytest

import asrtrain
from asrtrain.lang.lexicon import read_lexicon
from asrtrain.lang.texts import Spelling
from tests.corpus.making import table, write_files


def imported(folder, text, name="data", **options):
    corpus = write_files(folder / f"{name} corpus", {"a.wav": 0.2, "a.txt": text})
    asrtrain.import_corpus(corpus, folder / name, **options)
    return table(folder / name / "text")["a"]


@pytest.mark.parametrize(
    ("text", "rules", "expected"),
    [
        ("ma'a ma’a maʼa maꞌa ma′a", None, "ma'a " * 5),
        ("ʻoe ʻoe 'oe, ‘said’", None, "ʻoe ʻoe ʻoe said"),
        ("ʻoe ʻoe ’oe", "'", "'oe 'oe 'oe"),
        ("oʻz maʼno", "ʻ\nʼ", "oʻz maʼno"),
    ],
)
def test_look_alike_apostrophes_are_one_letter(tmp_path, text, rules, expected):
    options = {"spelling_rules": write_files(tmp_path, {"r": rules}) / "r"} if rules else {}
    assert imported(tmp_path, text, **options) == expected.strip()


def test_a_test_set_a_text_and_a_lexicon_take_the_apostrophe_of_the_corpus(tmp_path):
    imported(tmp_path, "ʻoe maʻa")
    assert imported(tmp_path, "'oe ma’a", "test", test_for=tmp_path / "data") == "ʻoe maʻa"
    spelling = Spelling.of_data([tmp_path / "data"])
    assert spelling.split("'Oe, paʼa.") == ["ʻoe", "paʻa"]
    lexicon = write_files(tmp_path, {"lexicon": "'oe q o e\noe o e\nma’a m a q a"}) / "lexicon"
    assert list(read_lexicon(lexicon, spelling)) == ["ʻoe", "oe", "maʻa"]


def test_words_that_the_lexicon_tells_apart_by_a_mark_keep_it(tmp_path, caplog):
    entries = {"nu": "n u", "nu:": "n u u", "so:lu": "s o o l u", "mi": "m i", "mi'": "m i q"}
    lexicon = write_files(tmp_path, {"lexicon": "\n".join(map(" ".join, entries.items()))})
    text = imported(tmp_path, "Nu: nu, “so:lu” mi’ mi mi'.", lexicon=lexicon / "lexicon")
    assert text == "nu: nu so:lu mi' mi mi'"
    assert imported(tmp_path, "Mi', nu:", "test", test_for=tmp_path / "data") == "mi' nu:"
    assert "Removed as punctuation" not in caplog.text
    found = read_lexicon(lexicon / "lexicon", Spelling.of_data([tmp_path / "data"]))
    assert found == {word: {tuple(phones.split()): 1} for word, phones in entries.items()}


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("[ðə kæt sæt]", "Much of the text is in brackets"),
        ("yes (Laughs) no *sighs* [door", "Taken for speech: (laughs), *sighs*, [door."),
        ("yes 00:01:02 no", "timestamp is taken for speech: 'yes 00:01:02 no'"),
        ("0.5 - 1.5 yes", "timestamp is taken for speech"),
        ("so:lu " + "word " * 99, "Removed as punctuation: : from 1 word such as so:lu"),
    ],
)
def test_marks_that_may_be_misread_are_reported(tmp_path, caplog, text, warning):
    imported(tmp_path, text)
    assert warning in caplog.text
