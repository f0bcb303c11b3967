import random
import unicodedata
from typing import get_args

import pytest

from asrtrain.corpus.data_dir import DataDir
from asrtrain.corpus.normalise import Case, case_of, normalise, normalise_word


@pytest.mark.parametrize(
    ("text", "case", "expected"),
    [
        ("“Don’t,” he said—'twice'...", "lower", "don't he said twice"),
        ("a\u00a0b\tc\u200bd  e\u3000f\ufeff", "upper", "A B C D E F"),
        ("Cafe\u0301 co\u00adoperate", "lower", "café cooperate"),
        (
            "<unk>, !SIL [Noise]. ++UH++ [door slam]",
            "upper",
            "<unk> !SIL [Noise] ++UH++ [door_slam]",
        ),
        (
            "yes [A dog barks, twice] [speaker 2] [off-mic talk] [खाँसी] [...] no",
            "upper",
            "YES [A_dog_barks_twice] [speaker_2] [off-mic_talk] [खाँसी] NO",
        ),
        (
            "好【笑】{ door slams }<two voices> a < b > c",
            "keep",
            "好 [笑] {door_slams} <two_voices> a b c",
        ),
        ("<|en|><|0.00|> Good day<|2.00|><|2.00|>to you", "lower", "good day to you"),
        ("[00:00.000 --> 00:02.000] a [0:01] b<00:00:01.000> 10:30", "lower", "a b 10:30"),
        ('<p><b>H</b>i<br/><font size="2">you</font></p> <i> <a>', "lower", "hi you <i> <a>"),
        ("yes [a [very] long note] no", "lower", "yes [a_very_long_note] no"),
        ("Stop!Go! well-known -- U.S.A. end.Next", "lower", "stop go well-known u.s.a end next"),
        ("3.5% of $1,000, at 10:30. AT&T", "keep", "3.5% of $1,000 at 10:30 AT&T"),
        ("ΟΔΟΣ, Οδός;", "lower", "οδος οδός"),
        ("\x1b[32mit&#39;s\x1b[0m&nbsp;R&amp;D", "lower", "it's r&d"),
        ("Straße", "lower", "straße"),
        ("Straße", "upper", "STRASSE"),
        ("IŞIK İçin", "turkish-lower", "ışık için"),
        ("ışık için", "turkish-upper", "IŞIK İÇİN"),
        ("İstanbul", "lower", "istanbul"),
        ("हिन्दी में। مَرْحَبًا، می\u200cخواهم", "upper", "हिन्दी में مَرْحَبًا می\u200cخواهم"),
        ("你好，世界。 สวัสดี", "lower", "你好 世界 สวัสดี"),
        ("¿Col·legi? l'été", "lower", "col·legi l'été"),
    ],
)
def test_worked_cases(text, case, expected):
    assert normalise(text, case) == expected


@pytest.mark.parametrize(
    ("text", "case"),
    [
        ("Mostly lower case, NASA", "lower"),
        ("HI <unk> [laughter]", "upper"),
        ("你好", "keep"),
        ("Işık için kapı", "turkish-lower"),
        ("Aydın " + "is in it " * 10, "lower"),
    ],
)
def test_case_of(text, case):
    assert case_of(text.split()) == case


def test_a_lexicon_entry_stays_one_word():
    words = ["Dr.", "and/or", ",", "</s>", "!SIL"]
    assert [normalise_word(w, "lower") for w in words] == ["dr", "and/or", ",", "</s>", "!SIL"]


@pytest.mark.parametrize("case", get_args(Case))
def test_normalising_twice_changes_nothing(case):
    generator = random.Random(case)
    pieces = [*"aAiIıİßΣςΐ12  .,:'’-_!?%+<>[]\u0301\u0307\u00ad\u200c\u00a0字", "<unk>", "SIL"]
    pieces += "{}【】|\u093e"
    for _ in range(3000):
        text = "".join(generator.choices(pieces, k=generator.randrange(10)))
        once = normalise(text, case)
        assert normalise(once, case) == once, text
        assert unicodedata.is_normalized("NFC", once)


def test_a_real_corpus_passes_unchanged(shared):
    data = DataDir.load(shared / "corpora/speechocean762/train")
    lines = [" ".join(each.words) for each in data.utterances.values()]
    assert [normalise(line, data.case) for line in lines] == lines
    assert all(source.path.exists() for source in data.recordings.values())
