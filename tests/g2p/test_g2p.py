"""The G2P, on a made-up language whose spelling rules are known."""

import itertools
import random
import re
import zipfile

import numpy as np
import pytest

from asrtrain.base.errors import UserError
from asrtrain.g2p import model
from asrtrain.g2p.alignment import align
from asrtrain.g2p.model import G2p, TooSmall
from asrtrain.g2p.trie import NgramTrie
from asrtrain.lm.kneser_ney import estimate

RULES = {"sh": "ʃ", "x": "k s", "ce": "s e", "ci": "s i", "c": "k", "é": "e :|}"}


def by_rule(word):
    parts = re.findall("sh|c[ei]|.", word)
    return tuple(phone for part in parts for phone in RULES.get(part, part).split())


def random_words(count, seed):
    rng = random.Random(seed)
    onsets = ["sh", "x", "c", "s", "t", "m", "l"]
    return [
        "".join(rng.choice(onsets) + rng.choice("aeioé") for _ in range(rng.randint(2, 4)))
        for _ in range(count)
    ]


def lexicon_of(words):
    return {word: {by_rule(word): 1.0} for word in words}


@pytest.fixture(scope="module")
def lexicon():
    return lexicon_of(random_words(1000, 0)) | {"[zz]": {("z",): 1.0}, "q": {("SPN",): 1.0}}


@pytest.fixture(scope="module")
def g2p(lexicon):
    return G2p.train(lexicon)


def test_unseen_words_follow_the_rules(g2p, lexicon):
    unseen = [word for word in random_words(300, 1) if word not in lexicon]
    assert [g2p.pronounce(word) for word in unseen] == [by_rule(word) for word in unseen]


@pytest.mark.parametrize(
    ("word", "read_as"),
    [("tàmø", "tamo"), ("TAŁÉ", "talé"), ("ta-m'o", "tamo"), ("tame\u0301", "tamé")],
)
def test_unseen_letters_are_read_as_plain_ones(g2p, word, read_as):
    assert g2p.pronounce(word) == by_rule(read_as)


@pytest.mark.parametrize("word", ["", "--", "ta1", "мама", "zz", "q"])
def test_words_of_unknown_letters_get_no_pronunciation(g2p, word):
    assert g2p.pronounce(word) is None


def test_hangul_is_read_by_its_letters():
    def entry(*syllables):
        word = "".join(chr(0xAC00 + (c * 21 + v) * 28) for c, v in syllables)
        return word, tuple(phone for c, v in syllables for phone in (f"c{c}", f"v{v}"))

    seen = [(c, v) for c in range(5) for v in range(5) if c != v]
    entries = itertools.starmap(entry, itertools.product(seen, seen))
    word, phones = entry((1, 1), (2, 2))
    assert G2p.train({w: {p: 1.0} for w, p in entries}).pronounce(word) == phones


def test_small_and_irregular_lexicons_are_refused():
    with pytest.raises(TooSmall, match="has 0 words"):
        G2p.train({"<unk>": {("SPN",): 1.0}})
    with pytest.raises(TooSmall, match="at least 200"):
        G2p.train(lexicon_of(random_words(100, 0)))
    characters = {chr(0x4E00 + i): {(f"c{i % 21}", f"v{i % 37}"): 1.0} for i in range(1000)}
    with pytest.raises(TooSmall, match="too irregular"):
        G2p.train(characters)
    with pytest.raises(TooSmall, match="too irregular"):
        G2p.train({word: {("a",) * 9: 1.0} for word in characters})


def test_the_file_is_the_same_whatever_the_order_of_the_lexicon(g2p, lexicon, tmp_path):
    g2p.save(tmp_path / "a")
    G2p.train(dict(reversed(lexicon.items()))).save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert {member.date_time[0] for member in zipfile.ZipFile(tmp_path / "a").infolist()} == {1980}
    assert G2p.load(tmp_path / "a").pronounce("shéxci") == g2p.pronounce("shéxci")


def test_bad_files_are_named(g2p, tmp_path, monkeypatch):
    path = tmp_path / "g2p"
    with pytest.raises(UserError, match="Cannot read"):
        G2p.load(path)
    g2p.save(path)
    data = path.read_bytes()
    for damaged in (b"", data[:-30], data[:2000] + b"junk" + data[2004:]):
        path.write_bytes(damaged)
        with pytest.raises(UserError, match="g2p is damaged"):
            G2p.load(path)
    with monkeypatch.context() as later:
        later.setattr(model, "_VERSION", 2)
        g2p.save(path)
    with pytest.raises(UserError, match="Upgrade"):
        G2p.load(path)


def test_alignment_finds_silent_and_double_letters():
    entries = [(word, by_rule(word)) for word in ["shaxo", *random_words(300, 0)]]
    alignments = align(entries)
    s, h, *rest = alignments[0]
    assert {s[1], h[1]} == {("ʃ",), ()}
    assert rest == [("a", ("a",)), ("x", ("k", "s")), ("o", ("o",))]
    for (word, phones), graphones in zip(entries, alignments, strict=True):
        assert "".join(letters for letters, _ in graphones) == word
        assert sum((part for _, part in graphones), ()) == phones


def test_alignment_of_odd_entries():
    w = tuple("dablju")
    assert align([]) == []
    entries = [("", ("a",)), ("w", w), ("x", w * 2), ("h", ())]
    assert align(entries) == [None, [("w", w)], None, [("h", ())]]
    assert align([("a" * 100, ("a",) * 200)]) == [[("a", ("a", "a"))] * 100]


def test_the_search_ranks_paths_as_the_ngram_model_does():
    rng = np.random.default_rng(0)
    lm = estimate(rng.choice(list("abcdef"), (40, 6)).tolist(), 4)
    choices = [(3, 6), (6, 9), (4, 6), (8, 9)]
    paths, costs = NgramTrie.of(lm.tables).best_paths(choices)
    expected = {
        path: -lm.log_probs([lm.vocabulary[label] for label in path]).sum()
        for path in itertools.product(*itertools.starmap(range, choices))
    }
    found = dict(zip(map(tuple, paths.tolist()), costs, strict=True))
    assert found == pytest.approx(expected, abs=0.01)
    assert (np.diff(costs) >= 0).all()
