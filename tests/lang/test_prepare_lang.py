import shutil

import pytest

from asrtrain.base.errors import UserError
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.phone_set import PhoneSet
from asrtrain.steps.prepare_lang import prepare_lang
from tests.lang.builders import arpa_text, data_dir, write

LEXICON = "a AH0\na(2) EY1\nup AH1 P\npup P AH1 P\n"


def pronounced(path, word):
    lang = LangDir.load(path)
    variants = lang.pronunciations[lang.word_ids([word])[0]]
    return [" ".join(map(lang.phones.symbol_of, phones)) for _, phones in variants]


@pytest.fixture
def lang(tmp_path):
    data = data_dir(tmp_path / "data", "A PUP [noise] UP", "!SIL A CAT <UNK>")
    prepare_lang(data, tmp_path / "láng dir", lexicon=write(tmp_path / "lexicon", LEXICON))
    return tmp_path / "láng dir"


def test_words_noises_and_unknown_words_have_pronunciations(lang):
    assert pronounced(lang, "A") == ["AH0_S", "EY1_S"]
    assert pronounced(lang, "Pup,") == ["P_B AH1_I P_E"]
    assert pronounced(lang, "!SIL") == ["SIL_S"]
    for word in ("[noise]", "CAT", "<UNK>", "<s>", "#0", "<eps>"):
        assert pronounced(lang, word) == ["SPN_S"]
    assert (lang / "missing_words.txt").read_text() == "CAT 1\n"


def test_stress_variants_share_a_root_and_questions_tell_all_phones_apart(lang):
    tables = LangDir.load(lang)
    roots = [{tables.phones.symbol_of(i).split("_")[0] for i in ids} for ids in tables.phone_sets]
    assert roots == [{"SIL"}, {"SPN"}, {"AH0", "AH1"}, {"EY1"}, {"P"}]
    for root in tables.phone_sets:
        answers = {
            tuple(phone in question for question in tables.extra_questions) for phone in root
        }
        assert len(answers) == len(root)


def test_letters_come_from_the_training_text_and_words_from_everywhere(tmp_path, caplog):
    train, cv = data_dir(tmp_path / "train", "niño come"), data_dir(tmp_path / "cv", "cómo zoo")
    lm = write(
        tmp_path / "lm",
        arpa_text({("</s>",): (-1, 0), ("MONO",): (-1, 0), ("mi\u00a0eco",): (-1, 0)}),
    )
    more = write(tmp_path / "more", "¡Cine!")
    summary = prepare_lang([train, cv], tmp_path / "lang", vocabulary=more, lm=lm)
    assert pronounced(tmp_path / "lang", "niño") == ["n_B i_I ñ_I o_E"]
    assert pronounced(tmp_path / "lang", "cómo") == ["c_B o_I m_I o_E"]
    assert pronounced(tmp_path / "lang", "mono") == ["m_B o_I n_I o_E"]
    assert pronounced(tmp_path / "lang", "cine") == ["c_B i_I n_I e_E"]
    assert f"{cv}: OOV rate 50.00%" in summary
    assert "(zoo)" in caplog.text


def test_transcripts_that_are_not_normalised_still_find_their_words(tmp_path):
    data = data_dir(tmp_path / "data", "Up, a pup!")
    summary = prepare_lang(data, tmp_path / "lang", lexicon=write(tmp_path / "lexicon", LEXICON))
    assert f"{data}: OOV rate 0.00%" in summary
    assert pronounced(tmp_path / "lang", "Up,") == ["AH1_B P_E"]


def test_a_lexicon_of_another_language_stops_the_work(tmp_path):
    data = data_dir(tmp_path / "data", "это не тот язык")
    with pytest.raises(UserError, match=r"OOV rate 100.*leave out --lexicon"):
        prepare_lang(data, tmp_path / "lang", lexicon=write(tmp_path / "lexicon", LEXICON))
    assert not (tmp_path / "lang").exists()


def test_a_new_vocabulary_keeps_the_phone_ids(lang, tmp_path):
    lexicon = write(tmp_path / "new lexicon", "pay P EY1\npa P AH2\nday D EY1\n")
    text, new = write(tmp_path / "new text", "pay pa day"), tmp_path / "new"
    prepare_lang(text, new, lexicon=lexicon, phones=lang / "phones.txt")
    assert PhoneSet.read(new / "phones.txt") == PhoneSet.read(lang / "phones.txt")
    assert pronounced(new, "pay") == ["P_B EY1_E"]
    assert "day 1" in (new / "missing_words.txt").read_text()
    with pytest.raises(UserError, match="Give a --lexicon"):
        prepare_lang(text, new, phones=lang / "phones.txt")


def test_new_words_are_spelt_in_the_case_of_the_models_letters(tmp_path):
    prepare_lang(data_dir(tmp_path / "data", "NIÑO"), tmp_path / "lang")
    text = write(tmp_path / "new text", "Oñi no")
    prepare_lang(text, tmp_path / "new", phones=tmp_path / "lang/phones.txt")
    assert pronounced(tmp_path / "new", "oñi") == ["O_B Ñ_I I_E"]


def test_a_rerun_follows_content_and_not_paths(lang, tmp_path):
    made, before = (lang / "L.fst").stat().st_mtime_ns, LangDir.load(lang).fingerprint
    prepare_lang(tmp_path / "data", lang, lexicon=shutil.copy(tmp_path / "lexicon", tmp_path / "b"))
    assert (lang / "L.fst").stat().st_mtime_ns == made
    prepare_lang(tmp_path / "data", lang, lexicon=write(tmp_path / "b", LEXICON + "cat K AH1 T"))
    assert LangDir.load(lang).fingerprint != before
    assert (lang / "missing_words.txt").read_text() == ""


def test_an_input_is_never_overwritten(lang, tmp_path):
    with pytest.raises(UserError, match="would be overwritten"):
        prepare_lang(tmp_path / "data", lang, lexicon=lang / "lexiconp.txt")


def test_a_damaged_lang_dir_is_named(lang):
    write(lang / "phones/sets.int", "1 2\n3 x\n")
    with pytest.raises(UserError, match=r"sets\.int:2"):
        LangDir.load(lang)


def test_kaldi_compiles_training_graphs_from_our_lang_dir(lang, kaldi):
    words = " ".join(map(str, LangDir.load(lang).word_ids(["A", "CAT"])))
    graphs = kaldi(
        "gmm-init-mono --shared-phones=phones/sets.int topo 13 0.mdl tree && "
        f"echo u {words} | compile-train-graphs tree 0.mdl L.fst ark:- ark,t:-",
        cwd=lang,
    )
    assert len(graphs.splitlines()) > 50


def test_tables_equal_kaldis_for_the_same_lexicon(shared, tmp_path):
    theirs = shared / "kaldi-an4/lang"
    lexicon, text = shared / "corpora/an4/etc/an4.dic", write(tmp_path / "corpus", "YES")
    prepare_lang(text, tmp_path / "lang", lexicon=lexicon, phones=theirs / "phones.txt")
    ours, kaldis = LangDir.load(tmp_path / "lang"), LangDir.load(theirs)
    assert (ours.phone_sets, ours.word_boundary) == (kaldis.phone_sets, kaldis.word_boundary)
    assert (tmp_path / "lang/topo").read_text().split() == (theirs / "topo").read_text().split()
    for word in kaldis.words:
        (mine,), (reference,) = ours.word_ids([word]), kaldis.word_ids([word])
        assert sorted(ours.pronunciations[mine]) == sorted(kaldis.pronunciations[reference])


def test_a_forgotten_lang_dir_is_noticed(tmp_path):
    train, cv = data_dir(tmp_path / "train", "a"), data_dir(tmp_path / "cv", "a")
    for last in (cv, write(tmp_path / "more", "a")):
        with pytest.raises(UserError, match=r"End the command with a new directory"):
            prepare_lang(train, last)
    assert not (cv / "words.txt").exists()
