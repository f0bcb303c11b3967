from itertools import pairwise

import numpy as np
import pytest
import soxr

from asrtrain.decoder.word_times import TimedWord
from asrtrain.features.options import FbankOptions, MfccOptions
from asrtrain.features.silero import SileroVad
from asrtrain.features.vad import EnergyVad, Frames
from asrtrain.runtime.audio_inputs import output_names
from asrtrain.runtime.phrases import find_phrases, widest_gap
from asrtrain.runtime.transcripts import Transcript


@pytest.mark.parametrize("options", [FbankOptions(), MfccOptions(dither=0, snip_edges=False)])
def test_only_the_surroundings_of_a_sound_are_kept_however_it_is_streamed(options):
    samples = np.random.default_rng(0).normal(0, 30, 20 * 16000).astype(np.float32)
    samples[: 4 * 16000] = 0
    samples[10 * 16000 : 10 * 16000 + 8000] *= 10
    vad = EnergyVad(options.extractor(), keeps_digital_silence=False)
    whole = Frames.joined(vad.speech_frames([samples]))
    streamed = Frames.joined(vad.speech_frames(np.array_split(samples, 77)))
    assert np.array_equal(whole.numbers, streamed.numbers)
    assert set(range(990, 1060)) <= set(whole.numbers) <= {*range(395, 425), *range(975, 1075)}


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_silero_finds_the_same_speech_however_it_is_streamed(work, rate):
    said = work.held_out[0]
    samples = soxr.resample(np.pad(said.samples, 5 * 16000) * 32768, 16000, rate)
    times, found = np.arange(0, len(samples) / rate, 0.01), []
    for blocks in [samples], np.array_split(samples, 777):
        vad = SileroVad(rate)
        assert np.array_equal(np.concatenate(list(vad.listen(blocks))), samples)
        found.append(times[vad.is_speech(times)] - 5)
    assert np.array_equal(*found)
    start, end = said.times[0][0], said.times[-1][1]
    assert start - 0.7 < found[0][0] < start and end < found[0][-1] < end + 0.9


def test_silero_hears_a_very_soft_voice_after_a_loud_one(work):
    loud, soft = (np.pad(each.samples, 16000) * 32768 for each in work.held_out[:2])
    list((vad := SileroVad(16000)).listen([loud, np.zeros(4 * 16000), soft / 1000]))
    middles = np.mean(work.held_out[1].times, axis=1) + len(loud) / 16000 + 5
    assert vad.is_speech(middles).all()


def test_cuts_never_fall_in_a_word():
    rng = np.random.default_rng(0)
    for _ in range(200):
        lengths = rng.integers(5, 80, rng.integers(1, 20))
        ends = np.cumsum(lengths + rng.choice([0, 0, 10, 30, 200], len(lengths)))
        words = list(zip((ends - lengths).tolist(), lengths.tolist(), strict=True))
        numbers = np.cumsum(rng.choice([1, 300], ends[-1] + 9, p=[0.99, 0.01]))
        levels = rng.normal(0, 3, (len(numbers), 1))
        phrases = find_phrases(words, Frames(levels, levels, numbers), 0.01)
        assert [word for each in phrases for word in words[each.words]] == words
        assert all(one.rows.stop <= other.rows.start for one, other in pairwise(phrases))
        for rows, positions in phrases:
            assert rows.start <= words[positions][0][0] and sum(words[positions][-1]) <= rows.stop
        cut = widest_gap(words, len(numbers) // 2, len(numbers))
        assert not any(first < cut < first + count for first, count in words)


def test_subtitles_break_at_pauses_and_hold_no_markup():
    words = [("A", 1.5, 0.5), ("<noise>", 2.0, 0.25), ("B", 3599.9996, 1)]
    transcript = Transcript(tuple(TimedWord(*each, 1.0) for each in words), 3700)
    assert transcript.to_srt() == (
        "1\n00:00:01,500 --> 00:00:02,250\nA &lt;noise&gt;\n\n2\n01:00:00,000 --> 01:00:01,000\nB\n"
    )


def test_output_names_differ_on_any_disk():
    assert output_names(["a b", "A_b", "c"]) == ["a b", "A_b_2", "c"]
