import threading
import tracemalloc

import numpy as np
import pytest

from asrtrain import UserError
from asrtrain.features.options import PipelineOptions
from asrtrain.loading.augment import draw
from asrtrain.loading.chunks import ChunkLoader
from asrtrain.loading.labels import Labels
from asrtrain.loading.options import AugmentOptions, ChunkOptions
from asrtrain.loading.plans import Batching, plan_minibatches
from asrtrain.loading.prefetch import prefetched
from asrtrain.tables.codecs import INT_VECTOR
from tests.tasks.frame_corpus import make_frame_corpus, open_examples, write_data_dir, write_table

SMALL = ChunkOptions(chunk_bytes=8000)
RAW = PipelineOptions(cmvn="none", feature_kind="fbank")


def examples_of(data, ali, options=RAW):
    return open_examples(data, options, Labels(ali, None, None))


def read_epoch(loader, epoch=1, start=0):
    """Each minibatch, as the inputs of its windows."""
    with prefetched(loader.chunks(epoch, start), 2) as chunks:
        return [
            [
                chunk.inputs[begin : begin + length].tobytes()
                for begin, length, _ in zip(*(c[each.windows] for c in chunk.windows), strict=True)
            ]
            for chunk in chunks
            for each in chunk.minibatches
        ]


@pytest.mark.parametrize("window", [1, 7, 50, 1000])
def test_windows_cover_each_frame_once_and_stay_in_one_utterance(window):
    rng = np.random.default_rng(window)
    lengths = rng.integers(1, 200, 30)
    owner = np.repeat(np.arange(30), lengths)
    windows, minibatches = plan_minibatches(lengths, Batching(window, 64), rng)
    covered = []
    for minibatch in minibatches:
        for begin, length, utterance in zip(*(c[minibatch.windows] for c in windows), strict=True):
            assert 0 < length <= min(window, minibatch.padded_length)
            assert set(owner[begin : begin + length]) == {utterance}
            covered += range(begin, begin + length)
    assert sorted(covered) == list(range(len(owner))) != covered
    assert sum(each.frames for each in minibatches) == len(owner)


@pytest.mark.parametrize("window", [1, 20])
def test_an_epoch_is_fixed_by_seed_epoch_and_position(tmp_path, window):
    corpus = make_frame_corpus(tmp_path)
    examples = examples_of(corpus.train, corpus.ali)

    def loader(seed):
        return ChunkLoader(examples, Batching(window, 60), SMALL, seed, AugmentOptions())

    whole = read_epoch(loader(0))
    assert len(whole) == loader(0).num_minibatches(1)
    for start in range(len(whole) + 1):
        assert read_epoch(loader(0), start=start) == whole[start:]
    assert read_epoch(loader(0), epoch=2) != whole != read_epoch(loader(1))


def test_a_stretch_moves_labels_with_their_frames(tmp_path):
    ramp = np.arange(100, dtype=np.float32)[:, None].repeat(8, axis=1)
    data = write_data_dir(tmp_path, {f"s-{n}": ramp for n in range(10)})
    ali = f"ark:{tmp_path}/ali"
    write_table(ali, INT_VECTOR, {f"s-{n}": np.arange(100) for n in range(10)})
    augment = AugmentOptions(time_masks=0, frequency_masks=0)
    loader = ChunkLoader(examples_of(data, ali), Batching(1, 60), ChunkOptions(), 0, augment)
    (chunk,) = loader.chunks(1)
    lengths = np.diff(chunk.bounds)
    assert 85 <= lengths.min() < 100 < lengths.max() <= 115
    assert np.abs(chunk.inputs - chunk.targets.pdfs).max() <= 0.501


@pytest.mark.parametrize(("kind", "changed"), [("fbank", True), ("other", False)])
def test_only_filterbanks_are_changed_along_frequency(tmp_path, kind, changed):
    corpus = make_frame_corpus(tmp_path)
    examples = examples_of(corpus.cv, corpus.ali, PipelineOptions("none", feature_kind=kind))
    augment = AugmentOptions(time_stretch=0, time_masks=0)
    plain, augmented = (
        read_epoch(ChunkLoader(examples, Batching(99, 99), ChunkOptions(), 0, each))
        for each in (None, augment)
    )
    assert (sorted(plain) != sorted(augmented)) == changed


def test_time_masks_cover_the_same_seconds_at_any_frame_shift():
    def masks(frame_shift):
        frames, rng = round(5000 / frame_shift), np.random.default_rng(0)
        masked = draw((frames, 4), frames, AugmentOptions(), rng, False, frame_shift).masked_frames
        edges = np.flatnonzero(np.diff(masked, prepend=False, append=False))
        seconds = (edges[1::2] - edges[::2]) * frame_shift
        return len(seconds), np.median(seconds), seconds.sum()

    for frame_shift in (0.005, 0.02):
        assert masks(frame_shift) == pytest.approx(masks(0.01), rel=0.2)


def test_memory_does_not_grow_with_the_corpus(tmp_path):
    def peak(utterances):
        keys = [f"s-{n}" for n in range(utterances)]
        folder = tmp_path / str(utterances)
        write_data_dir(folder, dict.fromkeys(keys, np.ones((1000, 40), np.float32)))
        write_table(f"ark:{folder}/ali", INT_VECTOR, dict.fromkeys(keys, np.zeros(1000)))
        tracemalloc.start()
        examples = examples_of(folder, f"ark:{folder}/ali")
        loader = ChunkLoader(examples, Batching(1, 256), ChunkOptions(500_000), 0)
        with prefetched(loader.chunks(1), 2) as chunks:
            assert sum(len(chunk.inputs) for chunk in chunks) == 1000 * utterances
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(300) < 6_000_000  # of a corpus of 48,000,000 bytes


def test_a_read_error_reaches_the_consumer_with_its_file_and_key(tmp_path):
    corpus = make_frame_corpus(tmp_path)
    loader = ChunkLoader(examples_of(corpus.train, corpus.ali), Batching(1, 60), SMALL, 0)
    ark = corpus.train / "feats.ark"
    ark.write_bytes(ark.read_bytes()[:-10])
    with pytest.raises(UserError, match=r"feats\.ark.*s2-017|s2-017.*feats\.ark"):
        read_epoch(loader)


def test_the_reader_stays_a_bounded_way_ahead_and_stops_when_closed():
    made, full = [], threading.Event()

    def endless():
        while True:
            made.append(len(made))
            if len(made) == 4:  # one consumed, two queued, one in hand
                full.set()
            yield made[-1]

    with prefetched(endless(), depth=2) as items:
        assert next(items) == 0
        assert full.wait(30)
    assert len(made) == 4
    assert "asrtrain-loader" not in [thread.name for thread in threading.enumerate()]
