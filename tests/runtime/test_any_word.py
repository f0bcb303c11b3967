"""Guesses, numbers and scripts without spaces, through a model folder."""

import random

import pytest
import soundfile

import asrtrain
from tests.corpus.making import table, write_files
from tests.lang.builders import write
from tests.runtime.conftest import RATE
from tests.runtime.test_force_align import boundary_errors, tier, write_corpus

# The tiny network's phones are Cyrillic letters. Here each is written as a Greek one.
AS_GREEK = {0x410 + n: letter for n, letter in enumerate("αβγδεζηθικλμνξοπρτυφχψωάέήίόύώ")}


def export(work, folder, data, lexicon):
    """The tiny network, with other words."""
    dnn, lang, arpa = work.folder / "dnn", folder / "lang", folder / "lm.arpa"
    asrtrain.prepare_lang(data, lang, lexicon=lexicon, phones=dnn / "phones.txt")
    asrtrain.train_lm(data, arpa, order=1)
    asrtrain.make_graph(lang, arpa, dnn, folder / "graph")
    train = work.folder / "train"
    asrtrain.export_model(dnn, folder / "graph", lang, arpa, train, folder / "model", lm_weight=6)
    return folder / "model"


@pytest.fixture(scope="module")
def guessing_model(work, tmp_path_factory):
    """Its lexicon shows how letters sound, and has none of the words that are spoken."""
    folder, rng = tmp_path_factory.mktemp("guessing"), random.Random(0)
    phones = sorted(set("".join(work.spelling.values())))
    said = ["".join(rng.choices(phones, k=7)) for _ in range(300)]
    words = [each.translate(AS_GREEK) for each in said]
    entries = (f"{word} {' '.join(each)}\n" for word, each in zip(words, said, strict=True))
    lexicon = write(folder / "lexicon", "".join(entries))
    return export(work, folder, write(folder / "words", " ".join(words[:5])), lexicon)


def test_force_align_guesses_with_the_stored_model_and_takes_corrections(
    work, guessing_model, tmp_path, monkeypatch
):
    monkeypatch.delattr("asrtrain.g2p.model.G2p.train")
    said, out = work.held_out[0], tmp_path / "out"
    phones = [work.spelling[word] for word in said.words]
    words = [each.translate(AS_GREEK) for each in phones]
    corpus = write_corpus(tmp_path / "corpus", [said], [words])
    asrtrain.force_align(guessing_model, corpus, out)
    assert "".join(each.label for each in tier(out / "take0.TextGrid", "phones")) == "".join(phones)
    assert boundary_errors(tier(out / "take0.TextGrid"), said.times).max() < 0.1
    listed = out / "guessed_lexicon.txt"
    assert {line.split()[0] for line in listed.read_text().splitlines()} == set(words)

    write(listed, correction := f"{words[0]}\t{' '.join(reversed(phones[0]))}\n")
    asrtrain.force_align(guessing_model, corpus, out, lexicon=listed)
    aligned = "".join(each.label for each in tier(out / "take0.TextGrid", "phones"))
    assert aligned.startswith(phones[0][::-1]) and listed.read_text() == correction


def test_update_vocabulary_guesses_new_words(work, guessing_model, tmp_path):
    greek = {word: each.translate(AS_GREEK) for word, each in work.spelling.items()}
    text = write(tmp_path / "text", "\n".join(greek.values()))
    asrtrain.update_vocabulary(guessing_model, tmp_path / "new", text=text, order=1)
    said = work.held_out[0]
    heard = asrtrain.Recogniser(tmp_path / "new").transcribe(said.path).text
    assert heard.split() == [greek[word] for word in said.words]
    assert len((tmp_path / "new/guessed_lexicon.txt").read_text().splitlines()) == len(greek)
    assert (tmp_path / "new/lang/g2p.npz").exists()


def test_a_number_is_aligned_as_spoken_and_shown_as_written(work, model, tmp_path):
    digits = dict(
        zip(["ONE", "TWO", "THREE", "FOUR", "FIVE", "SIX", "SEVEN"], "1234567", strict=True)
    )
    said = max(work.held_out, key=lambda each: sum(word in digits for word in each.words))
    written, out = [digits.get(word, word) for word in said.words], tmp_path / "out"
    asrtrain.force_align(model, write_corpus(tmp_path / "c", [said], [written]), out, language="en")
    assert [each.label for each in tier(out / "take0.TextGrid")] == written != said.words
    phones = "".join(each.label for each in tier(out / "take0.TextGrid", "phones"))
    assert phones == "".join(map(work.spelling.get, said.words))


def test_text_without_spaces_comes_out_without_spaces(work, tmp_path):
    han = {word: chr(0x4E00 + n) + chr(0x5E00 + n) for n, word in enumerate(work.spelling)}
    entries = (f"{han[word]} {' '.join(phones)}\n" for word, phones in work.spelling.items())
    lexicon = write(tmp_path / "lexicon", "".join(entries))
    corpus = write_files(tmp_path / "corpus", {"a.wav": 0.5, "a.txt": "".join(han.values())})
    asrtrain.import_corpus(corpus, tmp_path / "data", lexicon=lexicon)
    assert table(tmp_path / "data/text")["a"].split() == list(han.values())
    model, said = export(work, tmp_path, tmp_path / "data", lexicon), work.held_out[0]
    words = [han[word] for word in said.words]
    transcript = asrtrain.Recogniser(model).transcribe(said.path)
    assert transcript.text == "".join(words) and words[0] + words[1] in transcript.to_srt()

    soundfile.write(tmp_path / "talk.wav", said.samples, RATE)
    write(tmp_path / "talk.txt", f"“{''.join(words)}。”")
    asrtrain.force_align(model, tmp_path / "talk.wav", tmp_path / "out")
    aligned = tier(tmp_path / "out/talk.TextGrid")
    assert [each.label for each in aligned] == [f"“{words[0]}", *words[1:-1], f"{words[-1]}。”"]
    assert boundary_errors(aligned, said.times).max() < 0.1
