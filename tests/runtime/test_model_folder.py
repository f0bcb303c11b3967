import json
import shutil

import numpy as np
import pytest

import asrtrain
from asrtrain import UserError
from asrtrain.lm.arpa import read_arpa
from asrtrain.model.model import Model
from asrtrain.scoring.errors import count_errors
from tests.runtime.conftest import SMALL_NETWORK, export_arguments, joined, streamed


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def with_moon(work):
    return [each for each in work.held_out if "MOON" in each.words]


def heard(model, utterances):
    recogniser = asrtrain.Recogniser(model)
    return [word for each in utterances for word in recogniser.transcribe(each.path).text.split()]


def test_the_folder_names_no_path_and_stores_settled_values(work, model):
    assert not any(str(work.folder).encode() in each for each in contents(model).values())
    settings = json.loads((model / "model.json").read_text())
    assert settings["features"]["sample-frequency"] == 16000
    assert settings["search"]["lm-weight"] == 6 and settings["search"]["beam"] == 15
    assert not settings["spells_words"]


def test_exporting_again_skips_or_replaces(work, tmp_path):
    stamps = []
    for weight in (5, 5, 7):
        asrtrain.export_model(*export_arguments(work), tmp_path, lm_weight=weight)
        stamps.append((tmp_path / "model.json").stat().st_mtime_ns)
    assert stamps[0] == stamps[1] != stamps[2]


def test_export_refuses_what_does_not_belong(work, letter_model, tmp_path):
    dnn, graph, lang, arpa, train = export_arguments(work)
    (tmp_path / "notes.txt").touch()
    for arguments, message in [
        ((lang, graph, lang, arpa, train, tmp_path / "m"), "holds no model"),
        ((dnn, graph, work.folder / "spelt_lang", arpa, train, tmp_path / "m"), "not built from"),
        ((dnn, graph, lang, arpa, train, tmp_path), "holds notes.txt"),
        ((dnn, graph, lang, arpa, train, work.folder), "holds the input"),
    ]:
        with pytest.raises(UserError, match=message):
            asrtrain.export_model(*arguments)


def test_a_network_with_streams_is_refused(work, tmp_path):
    _, *rest, train = export_arguments(work)
    (tmp_path / "extra").write_text("".join(f"voice{n:02} [ {n} ]\n" for n in range(20)))
    options = SMALL_NETWORK | {"max_epochs": 1, "width": 8, "stream": f"age=ark:{tmp_path}/extra"}
    asrtrain.train_dnn(train, "none", work.folder / "mono", tmp_path / "dnn", **options)
    with pytest.raises(UserError, match=r"streams \(age\)"):
        asrtrain.export_model(tmp_path / "dnn", *rest, train, tmp_path / "model")


def test_a_network_from_the_users_file_travels_with_the_model(work, tmp_path):
    _, *rest, train = export_arguments(work)
    (source := tmp_path / "mine.py").write_text("from torch.nn import Linear as Net\n")
    options = {"network": f"{source}:Net", "max_epochs": 2, "threads": 1, "window": 1}
    options |= {"left_context": 2, "right_context": 2, "warmup_steps": 0, "minibatch_size": 256}
    asrtrain.train_dnn(train, "none", work.folder / "mono", tmp_path / "dnn", **options)
    asrtrain.export_model(tmp_path / "dnn", *rest, train, tmp_path / "model")
    source.unlink()
    assert not any(bytes(tmp_path) in each for each in contents(tmp_path / "model").values())
    said = [word for each in work.held_out[:8] for word in each.words]
    assert count_errors(said, heard(tmp_path / "model", work.held_out[:8])).rate < 0.2
    assert Model.load(tmp_path / "model").scorer_file == "model.onnx"
    (tmp_path / "model/network/network.py").write_text("from torch.nn import Gone as Net\n")
    with pytest.raises(UserError, match="Gone"):  # the ONNX form would hide an edit
        asrtrain.Recogniser(tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "Upgrade"),
        ({"features": None}, "damaged"),
        ({"feature_kind": "plp"}, "damaged"),
        ({"search": {"beam": -1}}, "damaged"),
    ],
)
def test_a_newer_or_damaged_model_is_refused(model, tmp_path, change, message):
    settings = json.loads((model / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(settings | change))
    with pytest.raises(UserError, match=message):
        asrtrain.Recogniser(tmp_path)


def test_a_lexicon_adds_a_word_and_the_old_model_stays(work, model, tmp_path):
    before = contents(model)
    (tmp_path / "lexicon").write_text(f"lune {' '.join(work.spelling['MOON'])}", encoding="utf-8")
    (tmp_path / "text").write_text(" ".join(work.spelling).replace("MOON", "Lune,"))
    asrtrain.update_vocabulary(model, tmp_path / "added", lexicon=tmp_path / "lexicon")
    unigrams = read_arpa(tmp_path / "added/lm.arpa.gz").tables[0].log_probs
    assert len(unigrams) == len(work.spelling) + 3
    assert np.exp(unigrams).sum() == pytest.approx(1, abs=1e-4)
    asrtrain.update_vocabulary(
        tmp_path / "added", tmp_path / "new", text=tmp_path / "text", order=1
    )
    words = heard(tmp_path / "new", with_moon(work))
    assert "LUNE" in words and "MOON" not in words
    assert contents(model) == before


def test_a_letter_model_spells_a_word_list(work, letter_model, tmp_path):
    moon = work.spelling["MOON"]
    (tmp_path / "words").write_text(moon.lower(), encoding="utf-8")
    asrtrain.update_vocabulary(letter_model, tmp_path / "new", vocabulary=tmp_path / "words")
    assert moon not in heard(letter_model, with_moon(work))
    assert moon in heard(tmp_path / "new", with_moon(work))


def test_an_arpa_file_replaces_the_language_model(work, model, tmp_path):
    (tmp_path / "text").write_text("yes\nno\ngo\n")
    asrtrain.train_lm(tmp_path / "text", tmp_path / "lm.arpa")
    asrtrain.update_vocabulary(model, tmp_path / "new", lm=tmp_path / "lm.arpa")
    assert set(heard(tmp_path / "new", work.held_out[:5])) == {"NO", "GO"}


def test_update_vocabulary_refuses_what_cannot_work(model, tmp_path):
    (words := tmp_path / "words").write_text("zebra")
    for new, options, message in [
        (tmp_path / "new", {}, "nothing to change"),
        (model, {"vocabulary": words}, "never changed"),
        (tmp_path / "new", {"vocabulary": words}, "ZEBRA.*--lexicon"),
    ]:
        with pytest.raises(UserError, match=message):
            asrtrain.update_vocabulary(model, new, **options)
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ctc", "chain"])
def test_a_sequence_trained_model_transcribes_and_takes_new_words(work, tmp_path, kind):
    dnn, _, lang, arpa, train = export_arguments(work)
    exp, graph, model, new = (tmp_path / name for name in ("exp", "graph", "model", "new"))
    options = SMALL_NETWORK | {"layers": 3, "hold_epochs": 12, "max_epochs": 15}
    if kind == "ctc":
        asrtrain.train_ctc(train, "none", exp, **options)
    else:
        asrtrain.align(lang, dnn, train, ali := tmp_path / "ali")
        asrtrain.build_chain_tree(train, lang, ali, tmp_path / "tree")
        asrtrain.train_chain(
            train, "none", ali, tmp_path / "tree", exp, **options | {"max_epochs": 8}
        )
    asrtrain.make_graph(lang, arpa, exp, graph)
    asrtrain.export_model(exp, graph, lang, arpa, train, model)
    shutil.rmtree(exp)
    said = [word for each in work.held_out for word in each.words]
    assert count_errors(said, heard(model, work.held_out)).errors < 0.4 * len(said)
    live = joined(work.held_out[:8], np.zeros(16000))
    words = streamed(asrtrain.Recogniser(model), live.samples).words
    assert count_errors(live.words, [each.word for each in words]).rate < 0.4
    starts = np.array([start for start, _ in live.times])
    assert np.median([np.abs(starts - each.start).min() for each in words]) < 0.1
    word = "MOONE" if kind == "ctc" else "MOON"  # only letters can spell a new one
    (tmp_path / "text").write_text(f"{word.lower()}\n")
    asrtrain.update_vocabulary(model, new, text=tmp_path / "text")
    assert set(heard(new, with_moon(work))) == {word}
    asrtrain.force_align(model, work.folder / "test", tmp_path / "out")
    aligned = (tmp_path / "out/words.ctm").read_text().splitlines()
    assert [line.split()[4] for line in aligned] == said
