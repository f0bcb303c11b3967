"""Each kind of extractor, scorer and units exports, transcribes and aligns like any other."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest

import asrtrain
from asrtrain.features.extractor import EXTRACTORS, Extractor, ExtractorOptions
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.making import make_features
from asrtrain.features.options import MakingOptions
from asrtrain.hmm.alignment_dir import AlignmentDir
from asrtrain.jobs.options import JobOptions
from asrtrain.model.model import Model
from asrtrain.scoring.errors import count_errors
from asrtrain.tables.codecs import INT_VECTOR, MATRIX
from asrtrain.tables.reading import read_archive
from tests.features.tiny_encoders import publish
from tests.runtime.conftest import RATE, SMALL_NETWORK, export_arguments, joined, streamed
from tests.runtime.test_force_align import align, boundary_errors, tier

SHIFT = 320


@dataclass(frozen=True)
class BandOptions(ExtractorOptions):
    """The log power in 40 even bands of each 20 ms."""

    kind: ClassVar[str] = "bands"
    seconds_per_frame: ClassVar[float] = SHIFT / RATE

    def extractor(self):
        return Bands(self)


class Bands(Extractor):
    dim = 40

    def __init__(self, options):
        self.options = options

    def stream(self, blocks, key):
        held = np.zeros(0)
        for block in blocks:
            held = np.concatenate([held, block])
            frames, held = np.split(held, [len(held) // SHIFT * SHIFT])
            power = np.abs(np.fft.rfft(frames.reshape(-1, SHIFT) * np.hanning(SHIFT))[:, :80]) ** 2
            yield np.log(power.reshape(-1, self.dim, 2).sum(axis=2) + 100).astype(np.float32)


def exported(work, exp, data, folder, **search):
    _, _, lang, arpa, _ = export_arguments(work)
    asrtrain.make_graph(lang, arpa, exp, folder / "graph")
    asrtrain.export_model(exp, folder / "graph", lang, arpa, data, folder / "model", **search)
    return folder / "model"


@pytest.fixture(scope="module")
def bands(work, tmp_path_factory):
    """A network on features at 20 ms, trained on alignments at 10 ms."""
    folder = tmp_path_factory.mktemp("bands")
    (data := folder / "data").mkdir()
    for name in ("wav.scp", "text", "utt2spk"):
        shutil.copy(work.folder / "train" / name, data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(EXTRACTORS, "bands", f"{__name__}:BandOptions")
        make_features(data, BandOptions(), MakingOptions(jobs=JobOptions(nj=1)))
        options = SMALL_NETWORK | {"subsampling": 1, "minibatch_size": 256}
        asrtrain.train_dnn(data, None, work.folder / "mono", folder / "dnn", **options)
        yield exported(work, folder / "dnn", data, folder, lm_weight=6)


@pytest.fixture(scope="module")
def encoder(work, tmp_path_factory):
    """Even an encoder with random weights keeps enough of this speech. Its own folder is gone."""
    folder = tmp_path_factory.mktemp("encoder")
    publish("whisper", folder / "whisper")
    asrtrain.import_encoder(folder / "whisper", folder / "imported", layer=1)
    asrtrain.make_feats(folder / "imported", work.folder / "train", data := folder / "data")
    options = SMALL_NETWORK | {"subsampling": 1, "minibatch_size": 256}
    asrtrain.train_dnn(data, None, work.folder / "mono", folder / "dnn", **options)
    model = exported(work, folder / "dnn", data, folder, lm_weight=6)
    shutil.rmtree(folder / "imported")
    return model


@pytest.fixture(scope="module")
def gmm(work, tmp_path_factory):
    return exported(work, work.folder / "mono", work.folder / "train", tmp_path_factory.mktemp("g"))


@pytest.fixture(scope="module")
def ctc(work, model, tmp_path_factory):
    folder, train = tmp_path_factory.mktemp("ctc"), work.folder / "train"
    quick = {"warmup_steps": 20, "average_decay": 0.9, "max_epochs": 6, "minibatch_size": 512}
    asrtrain.train_ctc(
        train, None, folder / "ctc", lang=work.folder / "lang", init=model, threads=1, **quick
    )
    return exported(work, folder / "ctc", train, folder)


@pytest.mark.parametrize(("kind", "tolerance"), [("bands", 0.03), ("gmm", 0.03), ("ctc", 0.08)])
def test_it_transcribes_and_aligns_a_long_file(work, tmp_path, request, kind, tolerance):
    model, said = request.getfixturevalue(kind), joined(work.held_out, np.zeros(RATE // 2))
    assert len(said.samples) > 30 * RATE
    heard = asrtrain.Recogniser(model).transcribe(said.samples, RATE)
    assert count_errors(said.words, heard.text.split()).rate < 0.15
    assert abs(heard.words[-1].start - said.times[-1][0]) < 0.1

    grid = align(model, tmp_path, said.samples, " ".join(said.words))
    assert [word.label for word in tier(grid)] == said.words
    assert np.median(boundary_errors(tier(grid), said.times)) < tolerance
    phones = "".join(phone.label for phone in tier(grid, "phones"))
    assert phones == "".join(map(work.spelling.get, said.words))


@pytest.mark.parametrize(
    ("kind", "has_partials"), [("bands", False), ("encoder", False), ("gmm", True), ("ctc", True)]
)
def test_it_streams(work, request, kind, has_partials):
    recogniser = asrtrain.Recogniser(request.getfixturevalue(kind))
    said = joined(work.held_out[:5], np.zeros(RATE))
    heard = streamed(recogniser, said.samples)
    assert count_errors(said.words, heard.text.split()).rate < 0.2
    starts = np.array([start for start, _ in said.times])
    assert np.median([np.abs(starts - word.start).min() for word in heard.words]) < 0.06
    until_third_word = said.samples[: round(said.times[2][1] * RATE)]
    assert bool(recogniser.stream(RATE).accept(until_third_word).words) == has_partials


def test_frames_of_two_steps_are_aligned_to_the_step(bands):
    """Repeating each frame's scores would leave a boundary only every 20 ms."""
    model, data = Model.load(bands), FeatureSet(bands.parent / "data")
    features = model.pipeline.normalise(data.read(data.keys[0]))
    rows = model.log_likelihoods(model.pipeline.expand(features))
    (steps,) = model.search_blocks(features, SHIFT / RATE, interpolate=True)
    np.testing.assert_allclose(steps[::2], rows, atol=1e-4)
    np.testing.assert_allclose(steps[1:-1:2], (rows[1:] + rows[:-1]) / 2, atol=1e-4)


def test_an_encoders_model_is_self_contained(work, encoder, tmp_path):
    (tmp_path / "text").write_text(" ".join((said := work.held_out[0]).words))
    asrtrain.update_vocabulary(encoder, tmp_path / "new", text=tmp_path / "text")
    files = [path for path in encoder.rglob("*") if path.is_file()]
    assert not any(bytes(encoder.parent) in path.read_bytes() for path in files)
    assert asrtrain.Recogniser(tmp_path / "new").transcribe(said.path).text.split() == said.words
    grid = align(tmp_path / "new", tmp_path, said.samples, " ".join(said.words))
    assert np.median(boundary_errors(tier(grid), said.times)) < 0.04


def test_ctc_aligns_an_unknown_word_as_any_sound(work, ctc, tmp_path):
    said = joined(work.held_out[:3])
    words = [*said.words[:2], "ZEBRA", *said.words[3:]]
    grid = align(ctc, tmp_path, said.samples, " ".join(words))
    assert [word.label for word in tier(grid)] == words
    assert boundary_errors(tier(grid), said.times).max() < 0.25
    assert (tmp_path / "out/unknown_words.txt").read_text() == "ZEBRA 1\n"


def test_align_writes_a_ctc_networks_tokens(work, ctc, tmp_path):
    asrtrain.align(work.folder / "lang", ctc, work.folder / "train", tmp_path, nj=1)
    symbols = [line.split()[0] for line in (tmp_path / "tokens.txt").read_text().splitlines()]
    data = FeatureSet(work.folder / "train")
    for key, ids in read_archive(tmp_path / "ali.1.gz", INT_VECTOR):
        spelt = "".join(symbols[token] for token in ids[np.diff(ids, prepend=0) != 0] if token)
        assert spelt == "".join(f"{work.spelling[word]}<space>" for word in data.transcripts[key])
        assert len(ids) == (data.num_frames[key] + 1) // 2
    assert (tmp_path / "frame_shift").read_text() == "0.02\n"


def test_hmms_keep_their_own_rate_and_forward_that_of_the_features(work, bands, tmp_path):
    data = bands.parent / "data"
    frames = FeatureSet(data).num_frames
    asrtrain.forward(bands, data, f"ark:{tmp_path}/likes")
    assert {key: len(rows) for key, rows in read_archive(tmp_path / "likes", MATRIX)} == frames
    asrtrain.align(work.folder / "lang", bands, data, tmp_path / "ali", nj=1)
    ours, theirs = (dict(AlignmentDir(d).pdfs()) for d in (tmp_path / "ali", work.folder / "mono"))
    assert {key: len(pdfs) for key, pdfs in ours.items()} == {k: 2 * n for k, n in frames.items()}
    assert np.mean([np.mean(ours[key][:50] == theirs[key][:50]) for key in ours]) > 0.6

    asrtrain.decode(bands / "graph", bands, data, tmp_path / "direct", nj=1)
    given = f"ark:{tmp_path}/likes"
    asrtrain.decode(bands / "graph", bands, data, tmp_path / "piped", log_likelihoods=given)
    assert (tmp_path / "direct/ctm").read_text() == (tmp_path / "piped/ctm").read_text()


def test_labels_with_no_recorded_shift_are_taken_as_kaldis(work, bands, tmp_path):
    asrtrain.ali_to_pdf(work.folder / "mono", f"ark:{tmp_path}/pdfs")
    data = bands.parent / "data"
    expected = asrtrain.evaluate(bands, data, work.folder / "mono")
    assert asrtrain.evaluate(bands, data, f"ark:{tmp_path}/pdfs") == expected
    assert expected.accuracy > 0.6


WITHOUT_TORCH = """
import sys
sys.modules |= dict.fromkeys(["torch", "transformers", "onnx", "matplotlib", "huggingface_hub"])
from asrtrain.cli.main import main

for line in sys.argv[1:]:
    main(line.split("|"))
"""


def without_torch(folder, *commands):
    lines = ["|".join(map(str, command)) for command in commands]
    words = [sys.executable, "-c", WITHOUT_TORCH, *lines]
    return subprocess.run(words, cwd=folder, capture_output=True, text=True, check=True)


def test_every_kind_is_used_without_torch(work, gmm, model, ctc, encoder, tmp_path):
    shutil.copy((said := work.held_out[0]).path, tmp_path / "a.wav")
    (tmp_path / "a.txt").write_text(" ".join(said.words))
    done = without_torch(
        tmp_path,
        ["update-vocabulary", "--text=a.txt", encoder, "new"],
        ["force-align", "new", "a.wav", "out"],
        *(["transcribe", each, "a.wav"] for each in (gmm, model, ctc, "new")),
    )
    assert "ERROR" not in done.stderr and "Traceback" not in done.stderr
    aligned = (tmp_path / "out/words.ctm").read_text().splitlines()
    assert [line.split()[4] for line in aligned] == said.words
    heard = [line.split()[1:] for line in done.stdout.splitlines()[-4:]]
    assert all(count_errors(said.words, words).errors <= 1 for words in heard)


def test_what_needs_torch_says_so(work, model, tmp_path):
    settings = shutil.copytree(model, tmp_path / "old") / "model.json"
    stored = json.loads(settings.read_text())
    del stored["files"]["network/model.onnx"]
    settings.write_text(json.dumps(stored))
    (tmp_path / "old/network/model.onnx").unlink()
    path = work.held_out[0].path
    done = without_torch(
        tmp_path,
        ["transcribe", "old", path],
        ["transcribe", "--device=cuda", model, path],
        ["train-dnn", work.folder / "train", "none", work.folder / "mono", "exp"],
    )
    old, gpu, training = (line for line in done.stderr.splitlines() if "needs torch" in line)
    assert "old/network" in old and "export-model" in old
    assert "use the CPU" in gpu and "train-dnn" in training
    assert "Traceback" not in done.stderr
    on_torch, on_onnx = (asrtrain.Recogniser(each) for each in (tmp_path / "old", model))
    assert on_torch.transcribe(path).to_ctm("a") == on_onnx.transcribe(path).to_ctm("a")


def test_a_label_for_each_frame_is_never_resampled(work, tmp_path):
    """Features of Kaldi's record no shift, so theirs is taken as 10 ms whatever it is."""
    dnn, train, mono = (work.folder / name for name in ("dnn", "train", "mono"))
    (shutil.copytree(mono, tmp_path / "ali") / "frame_shift").write_text("0.02")
    assert asrtrain.evaluate(dnn, train, tmp_path / "ali") == asrtrain.evaluate(dnn, train, mono)


def test_a_tree_grows_from_alignments_at_another_shift(work, bands, tmp_path):
    data, lang, mono = bands.parent / "data", work.folder / "lang", work.folder / "mono"
    asrtrain.train_tri(data, lang, mono, tmp_path, num_passes=1, nj=1, max_failed=1)
    ours, theirs = AlignmentDir(tmp_path), AlignmentDir(mono)
    expected = {key: theirs.transitions.phone_of[ids][::2] for key, ids in theirs.transition_ids()}
    agreement = [
        np.mean(ours.transitions.phone_of[ids][:50] == expected[key][:50])
        for key, ids in ours.transition_ids()
    ]
    assert np.mean(agreement) > 0.7


def test_ctc_aligns_a_pause_as_blanks(work, ctc, tmp_path):
    data = shutil.copytree(work.folder / "train", tmp_path / "data")
    lines = (data / "text").read_text().splitlines()
    (data / "text").write_text("".join(f"{line} <sil>\n" for line in lines))
    asrtrain.prepare_lang(data, tmp_path / "lang", lexicon=work.folder / "lexicon.txt")
    for name, source in (("paused", data), ("plain", work.folder / "train")):
        asrtrain.align(tmp_path / "lang", ctc, source, tmp_path / name, nj=1)
    paused, plain = ((tmp_path / name / "ali.1.gz").read_bytes() for name in ("paused", "plain"))
    assert paused == plain
