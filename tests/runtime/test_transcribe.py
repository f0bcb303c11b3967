import json
import shutil
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr

import asrtrain
from asrtrain import UserError
from asrtrain.model.word_search import WordSearch
from asrtrain.runtime import recogniser as recogniser_module
from asrtrain.scoring.errors import count_errors
from tests.corpus.making import write_files
from tests.runtime.conftest import RATE, joined


def error_rate(words, transcript):
    return count_errors(words, transcript.text.split()).errors / len(words)


@pytest.fixture(scope="module")
def lone_rate(work, recogniser):
    heard = [recogniser.transcribe(each.path).text.split() for each in work.held_out]
    errors = sum(count_errors(e.words, h).errors for e, h in zip(work.held_out, heard, strict=True))
    return errors / len(joined(work.held_out).words)


def test_new_speakers_are_recognised_a_file_at_a_time(lone_rate):
    assert lone_rate < 0.2


@pytest.mark.parametrize(
    "pause",
    [(), np.zeros(4 * RATE), np.random.default_rng(0).normal(0, 0.001, 4 * RATE)],
    ids=["no pauses", "digital silence", "quiet noise"],
)
def test_one_long_file_is_as_good_and_its_times_are_true(work, recogniser, lone_rate, pause):
    said = joined(work.held_out, pause)
    transcript = recogniser.transcribe(said.samples, RATE)
    assert error_rate(said.words, transcript) <= lone_rate + 0.05
    assert transcript.duration == len(said.samples) / RATE
    truth = list(zip(said.words, said.times, strict=True))
    on_time = [
        any(word == each.word and abs(start - each.start) < 0.06 for word, (start, _) in truth)
        for each in transcript.words
    ]
    assert np.mean(on_time) > 0.9 - lone_rate


def test_a_long_file_is_searched_once(work, recogniser, monkeypatch):
    steps, decode = [], WordSearch.decode
    monkeypatch.setattr(
        WordSearch, "decode", lambda self, scores: steps.append(len(scores)) or decode(self, scores)
    )
    duration = recogniser.transcribe(joined(work.held_out).samples, RATE).duration
    assert duration > 30 and 0.5 * duration < sum(steps) / 100 <= duration


def test_long_silences_around_a_short_file_do_not_skew_the_mean(work, recogniser, lone_rate):
    hush = np.random.default_rng(0).normal(0, 0.001, 4 * RATE)
    padded = (np.concatenate([hush, each.samples, hush]) for each in work.held_out)
    heard = [word for each in padded for word in recogniser.transcribe(each, RATE).text.split()]
    said = joined(work.held_out).words
    assert count_errors(said, heard).errors / len(said) <= lone_rate + 0.05


def test_a_change_of_level_does_not_skew_the_mean(work, recogniser, lone_rate):
    varied = [e._replace(samples=e.samples * 10 ** (i % 2)) for i, e in enumerate(work.held_out)]
    said = joined(varied)
    assert error_rate(said.words, recogniser.transcribe(said.samples, RATE)) <= lone_rate + 0.08


def test_speech_without_pauses_is_cut_between_words(work, recogniser, monkeypatch):
    said = joined(work.held_out[:10])
    samples = np.concatenate(
        [said.samples[round(a * RATE) : round(b * RATE)] for a, b in said.times]
    )
    monkeypatch.setattr(recogniser_module, "_WINDOW", 1000)
    whole = recogniser.transcribe(samples, RATE)
    monkeypatch.setattr(recogniser_module, "_WINDOW", 6)
    assert error_rate(whole.text.split(), recogniser.transcribe(samples, RATE)) < 0.1


@pytest.mark.slow
def test_memory_does_not_grow_with_the_file(work, recogniser, tmp_path):
    samples, peaks = joined(work.held_out).samples, []
    for repeats in (1, 2, 6):
        soundfile.write(tmp_path / "long.wav", np.tile(samples, repeats), RATE)
        tracemalloc.start()
        recogniser.transcribe(tmp_path / "long.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.25 * peaks[1]


def test_arrays_of_any_form_give_the_same_words(work, recogniser):
    said = work.held_out[0]
    expected, integers = recogniser.transcribe(said.path), (said.samples * 32768).astype(np.int16)
    stereo = np.stack([said.samples] * 2)
    for same in (said.samples, integers, integers.tolist(), stereo, stereo.T.astype(float)):
        assert recogniser.transcribe(same, RATE) == expected
    assert recogniser.transcribe(integers.astype(np.int32) << 16, RATE) == expected
    resampled = soxr.resample(said.samples, RATE, 44100)
    assert recogniser.transcribe(resampled, 44100).text == expected.text


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [
        (np.zeros(100), None, "sample_rate"),
        (np.zeros(100), 16, "sample_rate"),
        (np.full(100, np.nan), RATE, "NaN"),
        (np.zeros((2, 2, 2)), RATE, "shape"),
        (b"RIFF", RATE, "numbers"),
    ],
)
def test_bad_arrays_are_refused(recogniser, audio, rate, message):
    with pytest.raises(UserError, match=message):
        recogniser.transcribe(audio, rate)


def test_no_speech_gives_no_text(work, model, tmp_path):
    start = round(work.held_out[0].times[0][0] * RATE)
    sounds = {
        "brief": work.held_out[0].samples[start : start + 640],
        "empty": np.zeros(0),
        "hiss": np.random.default_rng(0).normal(0, 0.02, 40 * RATE),
        "silent": np.zeros(3 * RATE),
    }
    for name, samples in sounds.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, RATE)
    assert asrtrain.transcribe(model, tmp_path) == [f"{tmp_path / name}.wav\t" for name in sounds]


def test_a_ring_tone_gives_no_words_and_speech_beside_it_is_kept(work, model, lone_rate, tmp_path):
    times = np.arange(6 * RATE) / RATE
    ring = 0.1 * (np.sin(2 * np.pi * 440 * times) + np.sin(2 * np.pi * 480 * times))
    ring = ring * (times % 1.5 < 1) + np.random.default_rng(0).normal(0, 0.001, len(times))
    settings = shutil.copytree(model, tmp_path / "model") / "model.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"silero_vad": False}))
    assert asrtrain.Recogniser(settings.parent).transcribe(ring, RATE).words
    recogniser = asrtrain.Recogniser(model)
    assert not recogniser.transcribe(ring, RATE).words
    said = joined(work.held_out, np.pad(ring, RATE))
    assert error_rate(said.words, recogniser.transcribe(said.samples, RATE)) <= lone_rate + 0.05


def test_a_bad_file_is_reported_and_names_stay_text(work, model, recogniser, cli, tmp_path):
    (tmp_path / "bad.wav").write_text("not audio")
    names = ["touch ran |", "two\nlines é.wav"]
    for name in names:
        shutil.copy(work.held_out[0].path, tmp_path / name)
    done = cli("transcribe", model, "bad.wav", "missing.wav", *names, cwd=tmp_path)
    text = recogniser.transcribe(work.held_out[0].path).text
    assert done.stdout == f"touch ran |\t{text}\ntwo\\nlines é.wav\t{text}\n"
    assert done.returncode == 1 and "bad.wav" in done.stderr and "missing.wav" in done.stderr
    assert not (tmp_path / "ran").exists()


def test_formats_agree_and_namesakes_are_kept_apart(work, model, tmp_path):
    for folder, said in zip("ab", work.held_out, strict=False):
        (tmp_path / folder).mkdir()
        shutil.copy(said.path, tmp_path / folder / "take 1.wav")
    first, second = map(json.loads, asrtrain.transcribe(model, tmp_path, format="json"))
    assert second["path"] == str(tmp_path / "b/take 1.wav")
    ctms = asrtrain.transcribe(model, tmp_path, format="ctm")
    assert [ctm.split()[0] for ctm in ctms] == ["take_1", "take_1_2"]
    for line, word in zip(ctms[0].splitlines(), first["words"], strict=True):
        _, _, start, length, name, confidence = line.split()
        assert (name, float(start), float(confidence)) == tuple(
            word[key] for key in ("word", "start", "confidence")
        )
        assert float(start) + float(length) == pytest.approx(word["end"])
    with pytest.raises(UserError, match="--output-dir"):
        asrtrain.transcribe(model, tmp_path, format="srt")
    asrtrain.transcribe(model, tmp_path, format="srt", output_dir=tmp_path / "out")
    assert second["words"][0]["word"] in (tmp_path / "out/take 1_2.srt").read_text()


@pytest.mark.parametrize("folder", ["wav/anna", "txt/anna", "wav/anna/labels"])
def test_a_corpus_keeps_its_transcripts(model, tmp_path, folder):
    write_files(tmp_path, {"wav/anna/a.wav": 0.5, f"{folder}/a.txt": "the truth"})
    with pytest.raises(UserError, match="overwritten"):
        asrtrain.transcribe(model, tmp_path, output_dir=tmp_path / folder)


def test_a_rerun_replaces_its_own_files_and_backs_up_corrected_ones(model, tmp_path):
    write_files(tmp_path, {"wav/a.wav": 0.5, f"wav/{'b' * 251}.wav": 0.5})
    out = tmp_path / "txt"
    for kind in ("text", "text", "json"):
        asrtrain.transcribe(model, tmp_path / "wav", output_dir=out, format=kind)
    (out / "a.json").write_text("corrected")
    asrtrain.transcribe(model, tmp_path / "wav", output_dir=out, format="json")
    assert [path.read_text() for path in out.glob("backup*/*")] == ["corrected"]
    assert sorted(path.suffix for path in out.glob("bbb*")) == [".json", ".txt"]


def test_search_options_override_the_models(work, model, recogniser):
    path = work.held_out[0].path
    (line,) = asrtrain.transcribe(model, path, word_penalty=-50)
    assert len(line.split("\t")[1].split()) > len(recogniser.transcribe(path).words)


def test_the_level_does_not_matter_even_after_a_click(work, recogniser):
    said = joined(work.held_out[:6])
    quiet = said.samples / 1000
    quiet[100] = 0.05
    assert recogniser.transcribe(quiet, RATE).text == recogniser.transcribe(said.samples, RATE).text
