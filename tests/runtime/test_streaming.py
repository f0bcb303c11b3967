"""Recogniser.stream, against the synthesiser's own words and times."""

import tarfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
import soxr
import torch

import asrtrain
from asrtrain import UserError
from asrtrain.features.cmvn import CmvnPrior, CmvnStats, OnlineCmvn
from asrtrain.features.feature_set import FeatureSet
from asrtrain.model.model import Model
from asrtrain.model.network_header import spec_from_json
from asrtrain.nnet.model import NetworkModel, NetworkSpec
from asrtrain.nnet.options import NetworkOptions
from asrtrain.runtime.live import by_frame, scoring
from asrtrain.runtime.live.gate import Hop
from asrtrain.scoring.errors import count_errors
from tests.compatibility.stored import RELEASES
from tests.runtime.conftest import RATE, joined, streamed

PAUSE = np.zeros(2 * RATE)


def error_rate(said, transcript):
    return count_errors(said.words, transcript.text.split()).rate


@pytest.fixture(scope="module")
def said(work):
    return joined(work.held_out[:5], PAUSE)


@pytest.fixture(scope="module")
def heard(recogniser, said):
    return streamed(recogniser, said.samples)


def test_words_and_times_are_true(said, heard):
    assert error_rate(said, heard) < 0.15
    assert heard.duration == len(said.samples) / RATE
    truth = list(zip(said.words, said.times, strict=True))
    on_time = [
        any(word == each.word and abs(start - each.start) < 0.06 for word, (start, _) in truth)
        for each in heard.words
    ]
    assert np.mean(on_time) > 0.8
    assert all(0 < word.confidence <= 1 for word in heard.words)


def test_words_appear_as_they_are_said_and_utterances_end_in_the_pauses(work, recogniser, said):
    stream, size = recogniser.stream(RATE), RATE // 50
    appeared, ended, taken = {}, [], []
    for at in range(0, len(said.samples), size):
        so_far = stream.accept(said.samples[at : at + size])
        for word in so_far.words:
            for truth in zip(said.words, said.times, strict=True):
                if word.word == truth[0] and abs(word.start - truth[1][0]) < 0.1:
                    appeared.setdefault(truth, so_far.duration - truth[1][1])
        if utterances := stream.take_utterances():
            assert not set(stream.accept([]).words) & set(utterances[0].words)
            ended, taken = [*ended, so_far.duration], taken + utterances
    assert sum(delay < 0.5 for delay in appeared.values()) > 0.8 * len(said.words)
    counts = np.cumsum([len(each.words) for each in work.held_out[:5]])
    assert len(ended) == 5
    assert all(0.5 < at - said.times[n - 1][1] < 2 for at, n in zip(ended, counts, strict=True))
    assert stream.finish().words == ()
    assert count_errors(said.words, " ".join(map(str, taken)).split()).rate < 0.15


@pytest.mark.parametrize("rate", [RATE, 22050])
def test_block_sizes_change_nothing(recogniser, said, rate):
    mono = soxr.resample(said.samples[: 9 * RATE], RATE, rate)
    stereo = (np.column_stack([mono, -0.5 * mono]) * 32767).astype(np.int16)
    whole = streamed(recogniser, stereo, rate, len(stereo))
    assert whole.text.split()[:2] == said.words[:2]
    for seed in range(2):
        sizes = np.random.default_rng(seed).choice([0, 1, 2, 7, 160, 999, 12345], 200)
        stream = recogniser.stream(rate)
        for block in np.split(stereo, np.cumsum([1, *sizes])):
            stream.accept(block)
        assert stream.finish() == whole


def test_any_level_type_and_layout(recogniser, said, heard):
    samples = said.samples
    for audio in (samples / 300, (samples * 2**30).astype(np.int32)):
        assert (
            count_errors(heard.text.split(), streamed(recogniser, audio).text.split()).rate < 0.15
        )
    stream = recogniser.stream(RATE)
    for block in np.split(np.stack([samples, samples]), [4000, 4001, 4003], axis=1):
        stream.accept(block)
    assert stream.finish() == heard


def test_a_refused_block_leaves_the_stream_as_it_was(recogniser, said, heard):
    stream = recogniser.stream(RATE)
    stream.accept(said.samples[:RATE])
    for block, message in [
        ([0.1, np.nan], "NaN"),
        (bytes(320), "frombuffer"),
        (bytearray(320), "frombuffer"),
        (np.zeros((160, 2)), "began with 1 channel"),
        (np.zeros((4, 4, 4)), "must be numbers"),
        ("talk.wav", "must be numbers"),
        (None, "must be numbers"),
        ([[1, 2], [3]], "differ in length"),
    ]:
        with pytest.raises(UserError, match=message):
            stream.accept(block)
    stream.accept(said.samples[RATE:])
    assert stream.finish() == stream.finish() == heard
    with pytest.raises(UserError, match="has finished"):
        stream.accept(said.samples)
    for rate in (None, 16, "16000", np.nan):
        with pytest.raises(UserError, match="sample_rate"):
            recogniser.stream(rate)


def test_ctrl_c_within_accept_keeps_the_words_so_far(recogniser, said, monkeypatch):
    stream = recogniser.stream(RATE)
    so_far = stream.accept(said.samples[: round(said.times[5][1] * RATE)])
    monkeypatch.setattr(by_frame.FrameDecoder, "_endpoint", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        stream.accept(said.samples)
    assert len(so_far.words) >= 4 and stream.finish().words == so_far.words


def test_online_cmvn_starts_from_the_training_mean_and_follows_the_speaker(work, model):
    prior, data = Model.load(model).folder.settings.cmvn_prior, FeatureSet(work.folder / "train")
    frames = np.concatenate([data.read(key) for key in data.keys])
    np.testing.assert_allclose(prior, [frames.mean(axis=0), frames.std(axis=0)], rtol=0.05)
    cmvn = OnlineCmvn(2, CmvnPrior((10.0, 10.0), (2.0, 2.0)), 0.01)
    cmvn.add(np.array([[9.0, -20.0]]))
    assert cmvn.stats().mean == pytest.approx([10, -18], abs=0.05)  # never far from what it hears
    for _ in range(300):
        cmvn.add(np.full((10, 2), 5.0))
    assert cmvn.stats().mean == pytest.approx([5, 5], abs=0.01)


@pytest.mark.parametrize("samples", [0, 1, 300, RATE])
def test_no_speech_gives_no_words(recogniser, samples):
    for audio in (np.zeros(samples), np.random.default_rng(0).normal(0, 0.01, samples)):
        transcript = streamed(recogniser, audio, 44100)
        assert (transcript.words, transcript.duration) == ((), samples / 44100)


def test_threads_share_a_recogniser(work, recogniser):
    clips = [each.samples for each in work.held_out[:8]]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda clip: streamed(recogniser, clip), clips))
    assert together == [streamed(recogniser, clip) for clip in clips]


def test_endless_speech_is_cut_between_words_and_nothing_piles_up(work, recogniser, monkeypatch):
    monkeypatch.setattr(by_frame, "_ENDPOINTS", ())
    monkeypatch.setattr(by_frame, "_LONGEST", 5.0)
    said, stream, words, held = joined(work.held_out[:14]), recogniser.stream(RATE), [], []
    silence = np.zeros(10 * RATE)
    tracemalloc.start()
    for block in [*np.array_split(said.samples, 60), silence, silence]:
        stream.accept(block)
        for utterance in stream.take_utterances():
            assert utterance.words[-1].start - utterance.words[0].start < 5
            words += utterance.text.split()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert count_errors(said.words, words + stream.finish().text.split()).rate < 0.15
    # Any of the audio, its features or its scores would add over 250 kB.
    assert len(said.samples) > 25 * RATE and min(held[40:]) - min(held[10:30]) < 100_000


def test_hops_are_scored_as_the_whole_utterance_is(model, work, monkeypatch):
    """With fixed statistics and all the context that the network has."""
    loaded, samples = Model.load(model), work.held_out[0].samples * 32768
    framing = loaded.folder.settings.features.online()._replace(dither=0.0)
    samples = samples + np.random.default_rng(0).normal(0, 3, len(samples)).astype(np.float32)
    features = framing.options.extractor()(samples, "")
    expected, stats = (
        loaded.search_scores(loaded.pipeline.normalise(features)),
        CmvnStats.of(features),
    )
    monkeypatch.setattr(OnlineCmvn, "stats", lambda _: stats)
    loaded.folder.settings = replace(loaded.folder.settings, trained_on_digital_silence=True)
    scorer = scoring.OnlineScorer(loaded, framing, loaded.spec.context)
    parts = [scorer.accept(Hop(at, samples[at : at + 1111])) for at in range(0, len(samples), 1111)]
    scores, numbers = map(np.concatenate, zip(*parts, scorer.flush(), strict=True))
    assert numbers.tolist() == list(range(len(features)))
    np.testing.assert_allclose(scores, expected, atol=1e-3)
    np.testing.assert_allclose(scorer.whole_utterance(), expected, atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"network": "cnn-tdnn", "layers": 4, "subsampling": 3},
        {"network": "tdnn", "layers": 2, "left_context": 3},
        {"network": "mlp", "right_context": 2},
    ],
)
def test_the_stated_context_is_the_networks_receptive_field(model, options):
    spec = NetworkSpec(NetworkOptions(width=32, **options), Model.load(model).pipeline, 5)
    inputs = torch.randn(240, spec.pipeline.dim, requires_grad=True)
    stride, (before, after) = spec.network.frames_per_step, spec_from_json(spec.to_json()).context
    NetworkModel(spec).eval()(spec.splicing.whole(inputs))[
        0, 120 // stride
    ].square().sum().backward()
    used = inputs.grad.abs().sum(dim=1).nonzero()
    assert (used.min(), used.max()) == (120 - before, 120 + stride - 1 + after)


def test_a_model_of_whole_phrases_gives_each_as_it_ends(work, model, said):
    recogniser = asrtrain.Recogniser(model)
    blstm = NetworkSpec(NetworkOptions(network="blstm"), recogniser._model.pipeline, 5)
    recogniser._model.spec = spec_from_json(blstm.to_json())
    stream, first = recogniser.stream(RATE), work.held_out[0]
    assert stream.accept(first.samples[: round(first.times[-1][1] * RATE)]).words == ()
    stream = recogniser.stream(RATE)
    so_far = stream.accept(said.samples[: len(first.samples) + RATE])
    assert so_far.text == recogniser.transcribe(first.path).text
    heard = streamed(recogniser, said.samples, size=777)
    assert heard == streamed(recogniser, said.samples)
    assert error_rate(said, heard) < 0.15
    assert heard.words[-1].start == pytest.approx(said.times[-1][0], abs=0.06)

    unbroken = joined(work.held_out[:12])
    stream = recogniser.stream(RATE)
    assert stream.accept(unbroken.samples[: 16 * RATE]).words
    stream.accept(unbroken.samples[16 * RATE :])
    assert error_rate(unbroken, stream.finish()) < 0.2


def test_an_open_vocabulary_spells_a_word_that_no_text_held(work, said, tmp_path):
    dnn, train = work.folder / "dnn", work.folder / "train"
    text, lang, arpa, graph = (tmp_path / name for name in ("text", "lang", "lm.arpa", "graph"))
    unseen = max(map(work.spelling.get, said.words), key=len)
    text.write_text("\n".join(sorted(set(work.spelling.values()) - {unseen})), encoding="utf-8")
    asrtrain.prepare_lang(text, lang, phones=dnn / "phones.txt")
    asrtrain.train_lm(text, arpa, order=1)
    asrtrain.make_graph(lang, arpa, dnn, graph, open_vocabulary=True)
    asrtrain.export_model(dnn, graph, lang, arpa, train, tmp_path / "model", lm_weight=3)
    stream = asrtrain.Recogniser(tmp_path / "model").stream(RATE)
    shown = "".join(stream.accept(block).text for block in np.array_split(said.samples, 100))
    assert "piece" not in shown and unseen in stream.finish().text.split()


@pytest.mark.parametrize("name", ["model", "ctc_model"])
def test_the_folders_of_the_first_release_stream(tmp_path, name):
    with tarfile.open(RELEASES / "1.0.0.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    recogniser = asrtrain.Recogniser(tmp_path / name)
    expected = recogniser.transcribe(tmp_path / "said.wav").text
    assert (
        expected and streamed(recogniser, *soundfile.read(tmp_path / "said.wav")).text == expected
    )
