import shutil

import numpy as np
import pytest
import soundfile
from praatio import textgrid

import asrtrain
from asrtrain import UserError
from tests.report.test_report import Page
from tests.runtime.conftest import RATE, joined


def tier(path, name="words"):
    grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=False, reportingMode="error")
    return grid.getTier(name).entries


def align(model, folder, samples, text):
    soundfile.write(folder / "talk.wav", samples, RATE)
    (folder / "talk.txt").write_text(text, encoding="utf-8")
    asrtrain.force_align(model, folder / "talk.wav", folder / "out")
    return folder / "out/talk.TextGrid"


def boundary_errors(entries, times):
    return np.abs(np.array([entry[:2] for entry in entries]) - times)


def write_corpus(folder, utterances, texts):
    folder.mkdir()
    for number, (said, words) in enumerate(zip(utterances, texts, strict=True)):
        shutil.copy(said.path, folder / f"take{number}.wav")
        (folder / f"take{number}.txt").write_text(" ".join(words))
    return folder


@pytest.mark.parametrize("repeats", [1, pytest.param(6, marks=pytest.mark.slow)])
def test_a_long_file_gets_the_true_times(work, model, tmp_path, repeats):
    said = joined(work.held_out * repeats, np.zeros(3 * RATE))
    grid = align(model, tmp_path, said.samples, " ".join(said.words))
    words, phones = tier(grid), tier(grid, "phones")
    assert [each.label for each in words] == said.words
    errors = boundary_errors(words, said.times)
    assert np.median(errors) < 0.025 and (errors < 0.1).mean() > 0.97
    assert "".join(each.label for each in phones) == "".join(map(work.spelling.get, said.words))
    for name, entries in (("words", words), ("phones", phones)):
        rows = [line.split() for line in (grid.parent / f"{name}.ctm").read_text().splitlines()]
        assert [(float(row[2]), row[4]) for row in rows] == [(e.start, e.label) for e in entries]


def test_a_doubtful_sentence_is_shown_with_the_words_around_it(work, model, tmp_path):
    said = joined(work.held_out * 2)
    text = ".\n".join(" ".join(each.words) for each in work.held_out * 2)
    out = align(model, tmp_path, said.samples, text).parent
    assert len((out / "fit.txt").read_text().splitlines()) > 10
    buttons = [each for tag, each in Page(out / "listen.html").elements if tag == "button"]
    pauses = [float(each["data-duration"]) for each in buttons if "note" in each["class"]]
    starts, ends = np.array(said.times).T
    assert max(pauses) < (starts[1:] - ends[:-1]).max() + 0.3


def test_speech_that_a_short_transcript_lacks_is_passed_over_and_shown(work, model, tmp_path):
    said = joined(work.held_out[:8])
    assert 10 * RATE < len(said.samples) < 30 * RATE
    first, end = (sum(len(each.words) for each in work.held_out[:count]) for count in (3, 5))
    words, times = said.words[:first] + said.words[end:], said.times[:first] + said.times[end:]
    grid = align(model, tmp_path, said.samples, " ".join(words))
    assert (boundary_errors(tier(grid), times) < 0.1).mean() > 0.9
    worst = float((grid.parent / "fit.txt").read_text().split(" at ")[1].split()[0])
    assert said.times[first][0] - 1 < worst < said.times[end - 1][1] + 1


def test_the_users_own_words_are_shown_and_unknown_ones_reported(work, model, tmp_path):
    said = max(work.held_out, key=lambda each: len(each.words))
    written = [f'"{said.words[0].title()},"', "猫", *said.words[2:-2], "-".join(said.words[-2:])]
    grid = align(model, tmp_path, said.samples, " — ".join(written))
    assert [each.label for each in tier(grid)] == written
    times = [*said.times[:-2], (said.times[-2][0], said.times[-1][1])]
    assert boundary_errors(tier(grid), times).max() < 0.15
    assert (grid.parent / "unknown_words.txt").read_text(encoding="utf-8") == "猫 1\n"


def test_a_letter_model_spells_a_new_word(work, letter_model, tmp_path):
    said = next(each for each in work.held_out if "MOON" in each.words)
    spelt = [work.spelling[word] for word in said.words]
    grid = align(letter_model, tmp_path, said.samples, " ".join(spelt).lower())
    assert "".join(each.label for each in tier(grid, "phones")) == "".join(spelt)
    assert (grid.parent / "unknown_words.txt").read_text() == ""


def test_wrong_transcripts_come_first(work, model, tmp_path):
    texts = [each.words for each in work.held_out]
    texts[3], texts[9], texts[15] = texts[9], texts[3], ["SHEET", *texts[15][1:]]
    corpus = write_corpus(tmp_path / "corpus", work.held_out, texts)
    lines = asrtrain.force_align(model, corpus, tmp_path / "out")
    assert {line.split()[1] for line in lines[:3]} == {f"{corpus}/take{n}.wav" for n in (3, 9, 15)}
    assert len((tmp_path / "out/fit.txt").read_text().splitlines()) == len(texts)
    page = Page(tmp_path / "out/listen.html")
    places = [text for text in page.texts if text.endswith(".wav")]
    assert places[:3] == [line.split()[1] for line in lines[:3]]
    assert [tag for tag, _ in page.elements].count("audio") == len(texts)
    asrtrain.force_align(model, corpus, tmp_path / "out", embed_audio=False)
    assert not [x for x in tmp_path.glob("out/**/*.html") if "data:audio" in x.read_text()]


def test_failures_are_listed_and_the_rest_are_aligned(work, model, tmp_path):
    texts = [work.held_out[0].words, ["SEVEN"] * 200, ["..."], ["ONE"]]
    corpus = write_corpus(tmp_path / "corpus", work.held_out[:4], texts)
    soundfile.write(corpus / "take3.wav", np.zeros(RATE), RATE)
    with pytest.raises(UserError, match=r"(?s)3 failed.*too short.*no words.*no speech"):
        asrtrain.force_align(model, corpus, tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").glob("*.TextGrid")] == ["take0.TextGrid"]
    assert len((tmp_path / "out/failed.txt").read_text().splitlines()) == 3


def test_far_too_many_words_are_refused_before_a_graph_is_built(work, model, tmp_path, monkeypatch):
    monkeypatch.delattr("asrtrain.graph.training_graphs.GraphCompiler.compile")
    corpus = write_corpus(tmp_path / "corpus", work.held_out[:1], [["ONE"] * 1000])
    with pytest.raises(UserError, match="its transcript needs 9000"):  # 3 phones of 3 states
        asrtrain.force_align(model, corpus, tmp_path / "out")


def test_a_corrected_text_grid_outlasts_a_rerun(work, model, tmp_path):
    said, out = work.held_out[:2], tmp_path / "out"
    corpus = write_corpus(tmp_path / "corpus", said, [utt.words for utt in said])
    for file in corpus.glob("take1.*"):
        file.rename(file.with_stem("a" * 251))
    asrtrain.force_align(model, corpus, out)
    (out / "take0.TextGrid").write_text("corrected")
    asrtrain.force_align(model, corpus, out)
    assert [path.read_text() for path in out.glob("backup*/*")] == ["corrected"]
    assert len(list(out.glob("*.TextGrid"))) == 2


def test_segments_are_timed_in_their_recording_even_if_they_overlap(work, model, tmp_path):
    first, second = work.held_out[:2]
    said, middle = joined([first, second]), len(first.samples) / RATE
    soundfile.write(tmp_path / "talk.wav", said.samples, RATE)
    later = f"talk.wav,{middle},{len(said.samples) / RATE},{' '.join(second.words)}"
    rows = ["path,start,end,text", later, f"talk.wav,0,{middle},{' '.join(first.words)}"]
    rows.append(f"talk.wav,0.01,{middle},{' '.join(first.words)}")
    (tmp_path / "list.csv").write_text("\n".join(rows))
    asrtrain.force_align(model, tmp_path / "list.csv", tmp_path / "out")
    assert boundary_errors(tier(tmp_path / "out/talk.TextGrid"), said.times).max() < 0.1
    assert [each.label for each in tier(tmp_path / "out/talk.TextGrid", "words 2")] == first.words


def test_text_grids_from_elsewhere_are_safe(work, model, tmp_path):
    (tmp_path / "mine.TextGrid").touch()
    with pytest.raises(UserError, match=r"holds mine.TextGrid"):
        asrtrain.force_align(model, work.folder / "test", tmp_path)
