import random
import unicodedata

import pytest

from asrtrain.base.errors import UserError
from asrtrain.lang.letters import spell
from asrtrain.lang.lexicon import read_lexicon
from asrtrain.lang.texts import Spelling
from tests.lang.builders import damaged, write

FORMATS = {
    "kaldi": "A AH0\nA EY1\nIT'S IH1 T S\n<s> SIL\n",
    "lexiconp": "A 1 AH0\nA 1.0 EY1\nIT'S 1 IH1 T S\n",
    "whole probabilities": "A 1 AH0\nA 1 EY1\nIT'S 1 IH1 T S\n",
    "cmudict 0.7": ";;; # CMUdict\n;;;\nA  AH0\nA(1)  EY1\nIT'S  IH1 T S\n",
    "cmudict": "a AH0\na(2) EY1 # the letter\nit's IH1 T S #contraction\n",
    "mfa": "a\t1.0\t0.08\t2.17\t1.13\tAH0\na\tEY1\nit’s\t1\t0.5\t2\t1\tIH1 T S\n",
    "mfa with fewer figures": "a 1 0.08 AH0\na EY1\nit's 1.0 0.5 2.1 IH1 T S\n",
    "mfa with whole figures": "a\t1\t0\tAH0\na\t\t\tEY1\nit's\t1\t1\tIH1 T S\n",
    "parts of speech": "a\tdet\tAH0\na\tn\tEY1\nit's\tcontraction\tIH1 T S\n",
    "parts of speech and spaces": "a DT AH0\na NN EY1\nit's PRP IH1 T S\n",
    "parts of speech last": "a AH0 (det.)\na EY1 (n.)\nit's IH1 T S (v.)\n",
    "a title over the header": "My words\nword,phones\na,AH0\na,EY1\nit's,IH1 T S\n",
    "nouns and verbs": "a n AH0\na n EY1\nit's v IH1 T S\n",
    "htk": "a [a] AH0\na [A] EY1\nit's [it's] IH1 T S\n",
    "frequencies last": "a\tAH0\t900\na\tEY1\t3\nit's\tIH1 T S\t20\n",
    "glosses": "word,gloss,count,phones\na,one of,9,AH0\na,,3,EY1\nit's,it is,2,IH1 T S\n",
    "a phone a cell": "a\tAH0\na\tEY1\nit's\tIH1\tT\tS\n",
    "slashes": "a /AH0/, /EY1/\nit's / IH1 T S /\n",
    "slashes and a gloss": "a\t/AH0/\tone of\na\t/EY1/\ta letter\nit's\t/IH1 T S/\tit is\n",
    "brackets": "a [AH0]\na [EY1]\nit's [IH1 T S]\n",
    "two apostrophes": "a AH0\na EY1\nit's IH1 T S\nit’s IH1 T S\n",
    "spreadsheet": '"a"\t"1.0"\t"AH0"\n"a"\t\t"EY1"\n"it\'s"\t"1"\t"IH1 T S"\n\t\t\n',
    "commas": 'word,phones\na,AH0\na,EY1\n,\nit\'s,"IH1 T S"\n',
    "semicolons": "a;1,0;AH0\na;1,0;EY1\nit's;1;IH1 T S;\n",
    "titled": "Fieldwork report\t\t\na\t1\tAH0\na\t1\tEY1\nit's\t1\tIH1 T S\n",
    "typed": "\ufeff# words\r\n\r\n A\u00a0AH0 \r\na \t EY1\r\nA AH0\r\nIt's IH1\tT  S",
}


def read(tmp_path, text):
    return read_lexicon(write(tmp_path / "lexicon", text), Spelling("upper"))


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_same_lexicon(tmp_path, name):
    expected = {"A": {("AH0",): 1, ("EY1",): 1}, "IT'S": {("IH1", "T", "S"): 1}}
    assert read(tmp_path, FORMATS[name]) == expected


def test_ipa_without_spaces_is_cut_into_phones(tmp_path):
    assert read(tmp_path, "chew\t/ˈt͡ʃuː/\ntan\t/tʰæ̃n/, /ta.n/\n") == {
        "CHEW": {("t͡ʃ", "uː"): 1},
        "TAN": {("tʰ", "æ̃", "n"): 1, ("t", "a", "n"): 1},
    }


def test_a_probability_that_mfa_rounded_to_zero_loses_no_pronunciation(tmp_path):
    assert read(tmp_path, "a\t0.0\t0.1\t1.0\t1.0\tEY1") == {"A": {("EY1",): 0.01}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ab\ta b\tto go\nba\tb a\tto come\n", "could be in column 2 .'a b'. or 3 .'to go'."),
        ("ab a b\nba b a 0.5\n", "lexicon:2: '0.5' is not a phone"),
        ('("ab" n (a b))', r"lexicon:1: 'n \(a b\)\)' is not just phones"),
        ("ab a b\nba odd /b a/\n", "lexicon:2: 'odd /b a/' is not just phones"),
    ],
)
def test_other_columns_never_become_phones(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_a_stray_line_in_another_encoding_is_named_and_a_whole_file_refused(tmp_path, caplog):
    path = tmp_path / "lexicon"
    path.write_bytes("NO N OW\nDÉJÀ D EY\n".encode("latin-1"))
    assert list(read_lexicon(path, Spelling("upper"))) == ["NO"]
    assert f"not UTF-8: {path}:2" in caplog.text
    path.write_bytes("NO N OW\nDÉJÀ D EY\nÇA S AA\n".encode("latin-1"))
    with pytest.raises(UserError, match="lexicon:2: the text is not utf-8, here and on 1 other"):
        read_lexicon(path, Spelling("upper"))


def test_digits_can_be_phones_and_words(tmp_path):
    assert read(tmp_path, "a a\neux 2\nun 1 n\n2 d 2\n") == {
        "A": {("a",): 1},
        "EUX": {("2",): 1},
        "UN": {("1", "n"): 1},
        "2": {("d", "2"): 1},
    }
    assert read(tmp_path, "œuf 0,5 9 f\n") == {"ŒUF": {("9", "f"): 0.5}}


def test_phones_of_silence_and_noise_get_our_names(tmp_path):
    lexicon = read(tmp_path, "!SIL sil\n<UNK> spn\n[noise] NSN\n[um] AH M\nMUM M AH M\n")
    assert [phones for variants in lexicon.values() for phones in variants] == [
        *[("SIL",), ("SPN",), ("SPN",)],
        *[("AH", "M"), ("M", "AH", "M")],
    ]
    assert "<unk>" in lexicon


def test_a_word_that_is_spelt_as_in_the_transcripts_keeps_its_own_entry(tmp_path):
    text = "a EY\na. EY1\n'em AH M\nem EH M\n"
    lexicon = read_lexicon(write(tmp_path / "lexicon", text), Spelling("upper", {"'EM"}))
    assert lexicon["'EM"] == {("AH", "M"): 1}


def test_punctuation_makes_no_variant_of_a_word_that_has_its_own_entry(tmp_path):
    lexicon = read(tmp_path, "em EH M\n'em AH M\n'tis T IH Z\nPolish P OW\npolish P AA\n")
    assert {word: len(variants) for word, variants in lexicon.items()} == {
        "EM": 1,
        "'EM": 1,
        "TIS": 1,
        "POLISH": 2,
    }


def test_phrases_and_stray_phones_are_reported(tmp_path, caplog):
    lines = [f"w{i}\tA B" for i in range(60)]
    lexicon = read(tmp_path, "\n".join([*lines, "new york\tA B", "slip\tA b"]))
    assert len(lexicon) == 61
    assert "'new york' (line 61)" in caplog.text
    assert "'b' (line 62)" in caplog.text


@pytest.mark.parametrize(
    "line", ["B NaN B IY", "B about 0.5 B IY", "B ０．５ B IY", "B 0.5", "B 7 IY"]
)
def test_a_spoilt_probability_does_not_become_a_phone(tmp_path, line):
    with pytest.raises(UserError, match="lexicon:2"):
        read(tmp_path, f"A 0.5 AH\n{line}\n")


def test_all_faults_are_named_at_once(tmp_path):
    with pytest.raises(UserError, match=r"(?s)lexicon:2: 'B' has no phones.*lexicon:3: .* 1\.5"):
        read(tmp_path, "A 0.5 AH\nB\nC 1.5 S IY\n")


@pytest.mark.parametrize("seed", range(10))
def test_random_lexicons_are_read_back_and_damage_is_survived(tmp_path, seed):
    rng = random.Random(seed)
    truth, lines = {}, []
    for _ in range(15):
        word = "".join(rng.choices("AÉЖ字", k=rng.randint(1, 2)))
        phones = tuple(rng.choices(["a", "tʃ", "AH0", "@", "e:"], k=rng.randint(1, 4)))
        if phones not in truth.setdefault(word, {}):
            truth[word][phones] = rng.choice([1.0, 0.25, 1e-05])
            typed = rng.choice(
                [word, word.lower(), unicodedata.normalize("NFD", word), word + "(2)"]
            )
            lines.append(rng.choice(" \t").join([typed, str(truth[word][phones]), *phones]))
    assert read(tmp_path, "\n".join(lines)) == truth
    for _ in range(30):
        (tmp_path / "lexicon").write_bytes(damaged(rng, "\n".join(lines).encode()))
        try:
            lexicon = read_lexicon(tmp_path / "lexicon", Spelling("upper"))
        except UserError as error:
            assert str(tmp_path / "lexicon") in str(error)
        else:
            assert all(word.split() == [word] for word in lexicon)
            assert all(p and 0 < v[p] <= 1 for v in lexicon.values() for p in v)


@pytest.mark.parametrize(
    ("word", "units"),
    [
        ("l'été", "l é t é"),
        ("ẹ\u0301kọ", "ẹ\u0301 k ọ"),
        ("हिन्दी", "ह ि न द ी"),
        ("ज\u093cरा", "ज\u093c र ा"),
        ("น้ำ", "น ำ"),
        ("한", "\u1112 \u1161 \u11ab"),
        ("می\u200cروم", "م ی ر و م"),
        ("mp3", "m p 3"),
        ("--", ""),
    ],
)
def test_letters(word, units):
    assert spell(word) == tuple(units.split())


@pytest.mark.parametrize(
    "title", ["Word\tPronunciation", "My French lexicon, 2024\nword\tprobability\tphones"]
)
@pytest.mark.parametrize("weight", ["", "1\t"])
def test_titles_are_left_out_and_reported(tmp_path, caplog, title, weight):
    words = ["abc", "def", "ghi", "adg", "beh", "cfi"]
    entries = "".join(f"{word}\t{weight}{' '.join(word)}\n" for word in words)
    assert read(tmp_path, f"{title}\n{entries}") == {w.upper(): {tuple(w): 1} for w in words}
    assert "lexicon:1: left out as a title" in caplog.text


@pytest.mark.parametrize(
    "text", ["seven seven\none one\n", "word w er d\nred r eh d\n", "[hm] noise\nab a b\nba b a\n"]
)
def test_an_unusual_first_entry_is_no_title(tmp_path, text):
    assert len(read(tmp_path, text)) == text.count("\n")
