"""Words that a lexicon lacks: their parts, numbers, guesses and spelling rules."""

import json
import random
import re

import pytest

import asrtrain
from asrtrain import UserError
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.numbers import readings
from asrtrain.lang.vocabulary import lexicon_of
from tests.corpus.making import table, write_files
from tests.lang.builders import data_dir, write

FRENCH = "l' l\nl ɛ l\neau o\ndonne d ɔ n\nmoi m w a\njean ʒ ɑ̃\n"


def ways(lang, word):
    return {" ".join(units) for units in lexicon_of(LangDir.load(lang)).get(word, ())}


def by_rule(word):
    return " ".join({"sh": "ʃ", "x": "k s"}.get(part, part) for part in re.findall("sh|.", word))


@pytest.fixture
def regular(tmp_path):
    """The lexicon of a made-up language, in which every word has three syllables."""
    rng = random.Random(0)
    syllables = [onset + vowel for onset in ("sh", "x", "s", "t", "m") for vowel in "aeio"]
    words = {"".join(rng.choices(syllables, k=3)) for _ in range(400)} | {"tatata"}
    return write(tmp_path / "lexicon", "".join(f"{w} {by_rule(w)}\n" for w in sorted(words)))


def prepared(folder, text, lexicon=None, **options):
    """Import one utterance and make its lang dir. `rules` is the content of a file."""
    if "rules" in options:
        options["spelling_rules"] = write(folder / "rules.txt", options.pop("rules"))
    corpus = write_files(folder / "corpus", {"a.wav": 0.5, "a.txt": text})
    lexicon = lexicon and write(folder / "lexicon.txt", lexicon)
    asrtrain.import_corpus(corpus, folder / "data", lexicon=lexicon, **options)
    asrtrain.prepare_lang(folder / "data", folder / "lang", lexicon=lexicon)
    return table(folder / "data/text")["a"], folder / "lang"


def test_clitics_and_compounds_are_made_of_their_known_parts(tmp_path, caplog):
    _, lang = prepared(tmp_path, "Donne-moi l’eau, Jean-Zut !", FRENCH)
    assert ways(lang, "donne-moi") == {"d ɔ n m w a"}
    assert ways(lang, "l'eau") == {"l o"}  # and not the letter's name
    assert (lang / "missing_words.txt").read_text() == "jean-zut 1\n"
    assert "too small to guess" in caplog.text


def test_guesses_are_listed_and_corrections_come_back(tmp_path, regular, caplog):
    write(regular, regular.read_text() + "mate m e i t\n")
    data, lang = data_dir(tmp_path / "data", "tatata shoxi mate-mixa [noise]"), tmp_path / "lang"
    asrtrain.prepare_lang(data, lang, lexicon=regular)
    listed = lang / "guessed_lexicon.txt"
    assert listed.read_text() == "mate-mixa\tm e i t m i k s a\nshoxi\tʃ o k s i\n"
    assert ways(lang, "shoxi") == {"ʃ o k s i"}

    write(listed, "shoxi\tʃ o ʃ i\n")
    asrtrain.prepare_lang(data, lang, lexicon=regular)
    assert listed.read_text() == "shoxi\tʃ o ʃ i\n" and "was edited" in caplog.text
    write(regular, regular.read_text() + listed.read_text())
    asrtrain.prepare_lang(data, lang, lexicon=regular)
    assert ways(lang, "shoxi") == {"ʃ o ʃ i"}
    assert (lang / "guessed_lexicon.2.txt").read_text() == "mate-mixa\tm e i t m i k s a\n"


def test_a_lang_dir_made_before_there_were_guesses_stays_current(tmp_path, regular, monkeypatch):
    data, lang = data_dir(tmp_path / "data", "tatata shoxi"), tmp_path / "lang"
    with monkeypatch.context() as patch:
        patch.setattr("asrtrain.g2p.model.MIN_WORDS", 10**6)
        asrtrain.prepare_lang(data, lang, lexicon=regular)
    assert "OOV rate 50.00%" in asrtrain.prepare_lang(data, lang, lexicon=regular)
    assert not (lang / "guessed_lexicon.txt").exists()


def test_guesses_do_not_hide_a_lexicon_of_another_language(tmp_path, regular):
    with pytest.raises(UserError, match="Hardly any word"):
        asrtrain.prepare_lang(
            data_dir(tmp_path / "d", "some time"), tmp_path / "l", lexicon=regular
        )


@pytest.mark.parametrize(
    ("language", "written", "said"),
    [
        ("en", "1987", "nineteen eighty-seven"),
        ("en", "1,200", "one thousand, two hundred"),
        ("en", "21st", "twenty-first"),
        ("en", "007", "oh oh seven"),
        ("en", "3.5", "three point five"),
        ("en", "10:30", "ten thirty"),
        ("en", "$5.50", "five dollars fifty"),
        ("en", "50%", "fifty percent"),
        ("en", "mp3", "mp three"),
        ("de", "3,5", "drei Komma fünf"),
        ("de", "3", "dritte"),
        ("fr", "1er", "premier"),
        ("th", "๒๕", "ยี่สิบห้า"),
    ],
)
def test_a_number_has_the_reading_that_people_use(language, written, said):
    found = readings(written, language)
    assert said in found and len(set(found)) == len(found)


def test_any_string_of_digits_and_marks_gives_a_few_readings_without_digits():
    rng = random.Random(0)
    words = ["".join(rng.choices("00123456789.,:$%a-", k=rng.randint(1, 9))) for _ in range(300)]
    for word in [*words, "9" * 400, "1." + "3" * 400, "1,000" * 90]:
        found = readings(word, rng.choice(["en", "de", "fr", "ru", "ja"]))
        assert len(found) <= 8 and not re.search(r"\d", "".join(found)), word


def test_a_number_is_spoken_out_and_keeps_its_written_form(tmp_path):
    text, lang = prepared(tmp_path, "In 1905.", "in I N\nnineteen X\noh O\nfive F\n", language="en")
    assert text == "in 1905" and ways(lang, "1905") == {"X O F"}
    text, lang = prepared(tmp_path, "Hay 12.", language="es-MX")
    assert text == "hay 12" and ways(lang, "12") == {"d o c e"}


@pytest.mark.parametrize(
    ("lexicon", "fate"), [(None, "are spelt digit by digit"), ("in I N", "have no pronunciation")]
)
def test_numbers_without_a_language_get_a_warning(tmp_path, caplog, lexicon, fate):
    prepared(tmp_path, "in 1987", lexicon)
    assert re.search(f"{fate}: 1987.*--language", caplog.text)


def test_an_unknown_language_is_refused_with_the_known_ones(tmp_path):
    with pytest.raises(UserError, match=r"--language xx.* de, "):
        prepared(tmp_path, "a", language="xx")


def test_spelling_rules_make_the_units(tmp_path, caplog):
    rules = "# ours\nng\nngw ng w\naa\nC k\nx k s\nh -\n◌́\n'\no:\n7\nzh\n"
    said = "Ngáá, cóxa! ’Ehla so:lu ngwa ña 7a7"
    text, lang = prepared(tmp_path, said, rules=rules, language="en")
    assert text == "ngáá cóxa 'ehla so:lu ngwa ña 7a7"
    units = ["ng aa", "k o k s a", "' e l a", "s o: l u", "ng w a", "ñ a", "7 a 7"]
    assert [ways(lang, word) for word in text.split()] == [{each} for each in units]
    assert "never have zh." in caplog.text and "Removed as punctuation" not in caplog.text


def test_the_rules_reach_the_test_set_and_plain_text(tmp_path):
    prepared(tmp_path, "mi' nu:", rules="'\n:\n")
    test = write_files(tmp_path / "more", {"b.wav": 0.5, "b.txt": "Nu:, mi'."})
    asrtrain.import_corpus(test, tmp_path / "test", test_for=tmp_path / "data")
    assert table(tmp_path / "test/text") == {"b": "nu: mi'"}
    asrtrain.train_lm([tmp_path / "data", write(tmp_path / "t", "'Um:!")], tmp_path / "lm.arpa")
    assert "\t'um:\t" in (tmp_path / "lm.arpa").read_text()


@pytest.mark.parametrize(
    ("rules", "message"),
    [("c k\nC s", r":2: line 1 has another"), ("c=k", ":1: .* not a letter"), ("a #1", "#1")],
)
def test_a_bad_rule_is_named(tmp_path, rules, message):
    with pytest.raises(UserError, match=message):
        prepared(tmp_path, "a", rules=rules)


@pytest.mark.parametrize(
    ("text", "warns"), [("so:lu mi' nu: 'ela", True), ("'Don't,' she said. 'Go!' Why?", False)]
)
def test_punctuation_that_looks_like_a_letter_gets_a_warning(tmp_path, caplog, text, warns):
    prepared(tmp_path, text)
    assert ("--spelling-rules" in caplog.text) == warns


@pytest.mark.parametrize(
    ("text", "lexicon", "words"),
    [
        ("我用iPhone看书，[noise]好吗？", None, "我 用 iphone 看 书 [noise] 好 吗"),
        ("今日はコーヒーを飲む。", None, "今 日 は コ ー ヒ ー を 飲 む"),
        ("วันนี้อากาศดีมาก", None, "วั น นี้ อ า ก า ศ ดี ม า ก"),
        ("研究生命起源", "研究 a\n研究生 b\n生命 c\n起源 d\n", "研究 生命 起源"),
        ("今天 天气 很 好", None, "今天 天气 很 好"),
    ],
)
def test_text_without_spaces_is_cut_up(tmp_path, text, lexicon, words):
    found, lang = prepared(tmp_path, text, lexicon, case="lower")
    assert found == words
    # Release 1.0.0 can still read what needs nothing new.
    assert json.loads((lang / "lang.json").read_text())["version"] == (1 if text == words else 2)
