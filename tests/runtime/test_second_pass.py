"""A model folder with rescoring and calibration gives what the commands gave."""

import shutil

import pytest

import asrtrain
from asrtrain.corpus.keyed_files import read_transcripts
from asrtrain.scoring.confidences import Calibration
from asrtrain.tasks.rnnlm.word_lstm import Vocabulary, WordLstm
from tests.nnet.tiny_lm import publish_lm
from tests.runtime.conftest import export_arguments, streamed

WIDE = {"lm_weight": 40, "beam": 30, "lattice_beam": 15}  # so that a random LM changes words


@pytest.fixture(scope="module")
def decoded(work, tmp_path_factory):
    folder = tmp_path_factory.mktemp("second_pass")
    shutil.copytree(work.folder / "test", folder / "data")
    asrtrain.make_fbank(folder / "data", num_mel_bins=24, nj=1)
    graph, dnn = work.folder / "graph", work.folder / "dnn"
    asrtrain.decode(graph, dnn, folder / "data", folder / "decode", nj=1, **WIDE)
    return folder


def test_the_folder_rescores_on_its_own(work, decoded, tmp_path):
    made = tmp_path / "made"
    publish_lm(made / "published")
    asrtrain.import_lm(made / "published", made / "lm")
    WordLstm(Vocabulary(["</s>", "<unk>", *work.spelling]), layers=1, width=4).save(made / "rnnlm")
    arguments = decoded / "decode", work.folder / "lm.arpa", made / "rnnlm", made / "out"
    asrtrain.rescore(*arguments, pretrained_lm=made / "lm", pretrained_weight=1, n=5)
    asrtrain.export_model(*export_arguments(work), made / "model", rescoring=made / "out", **WIDE)
    rescored, first = (read_transcripts(each / "text") for each in (made / "out", arguments[0]))
    (made / "model").rename(tmp_path / "model")
    shutil.rmtree(made)

    recogniser = asrtrain.Recogniser(tmp_path / "model")
    heard = {
        each.path.stem: recogniser.transcribe(each.path).text.split() for each in work.held_out
    }
    like_first, like_rescored = (
        sum(heard[k] == list(x[k]) for k in heard) for x in (first, rescored)
    )
    assert like_rescored > 2 * like_first + len(heard) / 4
    changed = [each for each in work.held_out if rescored[each.path.stem] != first[each.path.stem]]
    live = {e.path.stem: tuple(streamed(recogniser, e.samples).text.split()) for e in changed[:8]}
    assert sum(live[k] == tuple(rescored[k]) for k in live) > sum(
        live[k] == tuple(first[k]) for k in live
    )


def test_the_folder_calibrates_its_confidences(work, decoded, tmp_path):
    references = read_transcripts(decoded / "data/text")
    (tmp_path / "ref").write_text("".join(f"{k} {words[0]}\n" for k, words in references.items()))
    asrtrain.calibrate(decoded / "decode", tmp_path / "ref")
    words = {}
    for name, calibration in ("raw", None), ("fitted", decoded / "decode"):
        asrtrain.export_model(*export_arguments(work), tmp_path / name, calibration=calibration)
        found = asrtrain.Recogniser(tmp_path / name).transcribe(work.held_out[0].path)
        words[name] = [word.confidence for word in found.words]
    expected = Calibration.read(decoded / "decode")(words["raw"])
    assert words["fitted"] == pytest.approx(expected, abs=0.01)
    assert max(words["fitted"]) < 0.8 < max(words["raw"])
    live = streamed(asrtrain.Recogniser(tmp_path / "fitted"), work.held_out[0].samples)
    assert 0 < max(word.confidence for word in live.words) < 0.8
