"""Transcripts that are only roughly true, against the times at which the speech was synthesised."""

from itertools import islice

import numpy as np
import pytest
import soundfile

import asrtrain
from asrtrain import UserError
from asrtrain.corpus.data_dir import DataDir
from tests.recipes.shell import run_recipe
from tests.runtime.conftest import RATE, joined, read_truth
from tests.runtime.test_force_align import align, boundary_errors, tier

PAUSE = np.zeros(RATE // 2)
UNSPOKEN = ["MOON", "SHEET", "SEVEN", "SEVEN", "MOON", "SEVEN", "SHEET", "SHEET", "MOON"]


def rows(path):
    return [line.split("\t") for line in path.read_text().splitlines()]


def training_speech(work):
    lexicon = {word: " ".join(letters) for word, letters in work.spelling.items()}
    return list(islice(read_truth(work.folder / "train", lexicon), 60))


@pytest.fixture(scope="module")
def loose(work):
    """A recording, the utterances that its text has, and that text, which has a passage more."""
    said, first = joined(work.held_out, PAUSE), 0
    utterances = []
    for utt in work.held_out:
        utterances.append(utt._replace(times=said.times[first : first + len(utt.words)]))
        first += len(utt.words)
    kept = utterances[2:8] + utterances[11:-2]
    sentences = [" ".join(utt.words) for utt in kept]
    sentences.insert(3, " ".join(UNSPOKEN))
    return said, utterances, kept, ". ".join(sentences)


def test_text_and_speech_are_skipped_and_listed(model, loose, tmp_path):
    said, utterances, kept, text = loose
    grid = align(model, tmp_path, said.samples, text)
    words = tier(grid)
    assert [word.label.strip(".") for word in words] == [w for utt in kept for w in utt.words]
    assert (boundary_errors(words, [t for utt in kept for t in utt.times]) < 0.1).mean() > 0.97
    [(_, time, number, skipped)] = rows(grid.parent / "unspoken.txt")
    assert skipped.strip(".").split() == UNSPOKEN
    assert int(number) == 1 + sum(len(utt.words) for utt in kept[:3])
    assert float(time) == pytest.approx(kept[2].times[-1][1], abs=0.1)
    parts = utterances[:2], utterances[8:11], utterances[-2:]
    truth = [(part[0].times[0][0], part[-1].times[-1][1]) for part in parts]
    listed = [list(map(float, row[1:])) for row in rows(grid.parent / "untranscribed.txt")]
    assert np.abs(np.array(listed) - truth).max() < 0.3
    assert boundary_errors(tier(grid, "untranscribed"), truth).max() < 0.3
    assert len(rows(grid.parent / "fit.txt")) == len(kept)
    # The tier that marks the speech is not taken for a speaker's.
    soundfile.write(grid.with_suffix(".wav"), said.samples, RATE)
    asrtrain.import_corpus(grid, tmp_path / "again")
    imported = DataDir.load(tmp_path / "again").utterances.values()
    assert [word for utt in imported for word in utt.words] == [w for u in kept for w in u.words]


def test_a_text_is_found_far_into_a_longer_one(work, model, tmp_path):
    said = joined(work.held_out, PAUSE)
    grid = align(model, tmp_path, said.samples, " ".join(UNSPOKEN * 100 + said.words + UNSPOKEN))
    assert [word.label for word in tier(grid)] == said.words
    assert [len(row[3].split()) for row in rows(grid.parent / "unspoken.txt")] == [900, 9]


def test_a_passage_out_of_order_does_not_cost_the_longer_one_after_it(work, model, tmp_path):
    utterances = training_speech(work)
    early, late = joined(utterances[:20], PAUSE), joined(utterances[20:], PAUSE)
    text = " ".join(late.words + UNSPOKEN * 20 + early.words)
    grid = align(model, tmp_path, np.concatenate([early.samples, late.samples]), text)
    assert [word.label for word in tier(grid)] == late.words


def test_the_wrong_text_is_not_aligned(work, model, tmp_path):
    with pytest.raises(UserError, match="no part of the transcript was found"):
        align(model, tmp_path, joined(work.held_out, PAUSE).samples, " ".join(UNSPOKEN * 5))


def write_corpus(folder, **recordings):
    folder.mkdir()
    for name, (samples, text) in recordings.items():
        soundfile.write(folder / f"{name}.wav", samples, RATE)
        (folder / f"{name}.txt").write_text(text)
    return folder


def words_kept(data, said):
    """Fails unless each segment of the recording has just the words that are said in it."""
    segments = [u for u in DataDir.load(data).utterances.values() if u.recording == "talk"]
    for utt in segments:
        timed = zip(said.words, np.mean(said.times, axis=1), strict=True)
        assert utt.words == tuple(word for word, time in timed if utt.start < time < utt.end)
        assert utt.end - utt.start < 16
    return sum(len(utt.words) for utt in segments)


def test_a_model_cuts_a_recording_into_a_data_dir(work, model, loose, tmp_path):
    said, _, kept, text = loose
    short, data, out = work.held_out[0], tmp_path / "all", tmp_path / "cut"
    recordings = {"talk": (said.samples, text), "short": (short.samples, " ".join(short.words))}
    asrtrain.import_corpus(write_corpus(tmp_path / "corpus", **recordings), data)
    asrtrain.segment_data(model, data, out)
    asrtrain.validate_data(out)
    assert words_kept(out, said) > 0.9 * sum(len(utt.words) for utt in kept)
    assert DataDir.load(out).utterances["short"].words == tuple(short.words)
    kinds = [row[1] for row in rows(out / "dropped.txt")]
    assert (kinds.count("unspoken text"), kinds.count("untranscribed speech")) == (1, 3)


@pytest.mark.slow
def test_the_recipe_cuts_a_recording_with_no_model(work, tmp_path):
    said = joined(training_speech(work), PAUSE)
    corpus = write_corpus(tmp_path / "corpus", talk=(said.samples, " ".join(said.words)))
    flags = ["--corpus", corpus, "--lexicon", work.folder / "lexicon.txt", "--work-dir", tmp_path]
    done = run_recipe("custom", *flags, "--stop-stage", 0, "--nj", 1)
    assert done.returncode == 0 and "Cut 1 long recording into" in done.stderr, done.stderr
    kept = [words_kept(tmp_path / "data" / part, said) for part in ("train", "cv", "test")]
    assert sum(kept) > 0.9 * len(said.words)
