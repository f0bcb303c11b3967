"""CTC graphs against paths worked by hand, and against the rule that collapses a path."""

import itertools
import math

import numpy as np
import pytest

from asrtrain.base.errors import UserError
from asrtrain.decoder.aligner import AlignmentOptions
from asrtrain.decoder.graph_dir import GraphDir
from asrtrain.decoder.options import SearchOptions
from asrtrain.decoder.viterbi import through_matrix
from asrtrain.lang.lang_dir import LangDir
from asrtrain.model.ctc.tokens import Tokens, build_table, read_token_table
from asrtrain.model.model import Model
from asrtrain.model.word_search import WordSearch
from asrtrain.steps.make_graph import make_graph
from asrtrain.steps.prepare_lang import prepare_lang

OUTPUTS = "-_ab"  # the blank, the space and two units
LEXICON = "a a\naa a a\nab a b\nabe a b\nb b\nb b a\nc c\n"
ARPA = """\\data\\
ngram 1=8
ngram 2=1

\\1-grams:
-99 <s> 0
-1 </s>
-1 a -0.5
-1 aa
-1 ab
-2 abe
-1 b
-1 c

\\2-grams:
-0.25 a abe

\\end\\
"""


def build(folder, units, frames_per_step=1, symbols="ab"):
    (folder / "model").mkdir(exist_ok=True)
    Tokens(build_table(symbols), units, frames_per_step).save(folder / "model")
    for name, content in {"text": "a aa ab abe b c", "lexicon": LEXICON, "arpa": ARPA}.items():
        (folder / name).write_text(content)
    prepare_lang([folder / "text"], folder / "lang", lexicon=folder / "lexicon")
    make_graph(folder / "lang", folder / "arpa", folder / "model", folder / "graph")
    graph, model = GraphDir(folder / "graph"), Model.load(folder / "model")
    model.units.check_graph(graph)
    return WordSearch(graph, model, SearchOptions(), 0.01)


def follow(search, path):
    """The result of scores that allow only this path, if the graph accepts it."""
    allowed = np.eye(4, dtype=bool)[[OUTPUTS.index(each) for each in path]]
    decoded = search.decode(np.where(allowed, 0, -1000.0))
    accepted = decoded and not decoded.is_partial and decoded.best.acoustic_cost == 0
    return decoded if accepted else None


@pytest.fixture(scope="module")
def phones(tmp_path_factory):
    return build(tmp_path_factory.mktemp("phones"), "phones")


@pytest.mark.parametrize(
    ("path", "words", "log10"),
    [
        ("---", "", -1),
        ("aa_", "a", -1 - 0.5 - 1),  # a repeat is one token
        ("a-a_", "aa", -2),
        ("-aabb--__-", "ab", -2),  # the likelier homophone
        ("a_ab_", "a abe", -1 - 0.25 - 1),  # which the bigram changes
        ("a_a_", "a a", -1 - 1.5 - 1.5),
        ("b_-ba_", "b b", -3),
    ],
)
def test_a_path_gives_its_words_at_the_lm_cost(phones, path, words, log10):
    decoded = follow(phones, path)
    assert phones.words(decoded) == words.split()
    assert decoded.best.graph_cost == pytest.approx(-log10 * math.log(10), abs=1e-3)


def test_the_graph_accepts_just_the_paths_that_collapse_to_words(phones):
    for path in itertools.product(OUTPUTS, repeat=5):
        *words, rest = "".join(x for x, _ in itertools.groupby(path) if x != "-").split("_")
        is_sentence = not rest and set(words) <= {"a", "aa", "ab", "b", "ba"}
        assert (follow(phones, path) is not None) == is_sentence, path


def test_a_letter_model_spells_the_words_itself_and_times_count_frames(tmp_path):
    search = build(tmp_path, "letters", frames_per_step=3)
    assert (tmp_path / "graph/missing_words.txt").read_text().split() == ["abe", "c"]
    assert follow(search, "ba_") is None
    path = "-----a-b_-b_--------a_"
    timed = search.times(follow(search, path))
    assert [each.word for each in timed] == ["ab", "b", "a"]
    spans = [(each.start, each.start + each.duration) for each in timed]
    # Two steps of margin, up to halfway to the next word and short of the last step.
    assert np.allclose(spans, [(0.09, 0.27), (0.27, 0.39), (0.54, 0.63)])


def test_a_graph_and_a_lang_dir_must_fit_the_tokens(tmp_path):
    build(tmp_path, "phones")
    with pytest.raises(UserError, match="No word of"):
        build(tmp_path, "phones", symbols="xy")
    with pytest.raises(UserError, match="not built for the tokens"):
        Model.load(tmp_path / "model").units.check_graph(GraphDir(tmp_path / "graph"))


@pytest.mark.parametrize("text", ["", "<ctc> 0\n", "a 1\nb 2\n", "- 0\na 2\n", "<space> 0\na 1\n"])
def test_a_bad_symbol_table_is_refused(tmp_path, text):
    (tmp_path / "table").write_text(text)
    with pytest.raises(UserError, match="blank as symbol 0"):
        read_token_table(tmp_path / "table")


def test_the_aligner_finds_the_best_of_all_paths_that_spell_the_transcript(tmp_path):
    build(tmp_path, "phones")
    lang, rng = LangDir.load(tmp_path / "lang"), np.random.default_rng(0)
    aligner = Model.load(tmp_path / "model").units.aligner(lang, AlignmentOptions(1e6), 0.01)
    paths = np.array(list(itertools.product(range(4), repeat=7)))
    spelt = ["".join(OUTPUTS[x] for x, _ in itertools.groupby(path) if x) for path in paths]
    for words, allowed in [("aa a", {"aa_a_"}), ("b ab", {"b_ab_", "ba_ab_"}), ("", {""})]:
        candidates = paths[[text in allowed for text in spelt]]
        for scores in rng.normal(0, 30, (10, 7, 4)):
            best = candidates[scores[np.arange(7), candidates].sum(axis=1).argmax()]
            found = aligner.align(lang.word_ids(words.split()), through_matrix(scores), 7)
            assert found.labels.tolist() == best.tolist()
