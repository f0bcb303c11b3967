"""What force-align and transcribe write for Praat, ELAN and subtitle editors."""

import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from praatio import textgrid
from pympi.Elan import Eaf

import asrtrain
from asrtrain import UserError
from tests.corpus.annotating import make_eaf, segments, write_text_grid
from tests.runtime.conftest import RATE, joined
from tests.runtime.test_force_align import boundary_errors, tier

PAUSE = np.zeros(RATE)


@pytest.fixture
def talk(work, tmp_path):
    """Three turns in corpus/talk.wav: the start, end and text of each, and its words' times."""
    turns, start = [], 0.0
    for each in work.held_out[:3]:
        end = start + len(each.samples) / RATE
        turns.append(
            ((round(start, 3), round(end, 3), " ".join(each.words)), np.add(each.times, start))
        )
        start = end + 1
    (tmp_path / "corpus").mkdir()
    soundfile.write(tmp_path / "corpus/talk.wav", joined(work.held_out[:3], PAUSE).samples, RATE)
    return zip(*turns, strict=True)


def imported(source, data, **options):
    asrtrain.import_corpus(source, data, max_dropped=0, **options)
    return segments(data)


def test_a_text_grid_is_copied_with_tiers_for_each_speaker(model, talk, tmp_path):
    (labels, times), corpus, out = talk, tmp_path / "corpus", tmp_path / "out"
    own = {
        "Anna": labels[::2],
        "Ben": labels[1:2],
        "gloss": [(0, 1, 'a "b"')],
        "bell": [(1, '"!"')],
    }
    path = write_text_grid(corpus / "talk.TextGrid", own, seconds=30, codec="utf-16")
    before = path.read_bytes()
    asrtrain.force_align(model, corpus, out, tiers="Anna,Ben")
    copy = out / "talk.TextGrid"
    added = [f"{who} - {what}" for who in ("Anna", "Ben") for what in ("words", "phones")]
    assert list(textgrid.openTextgrid(str(copy), False).tierNames) == [*own, *added]
    assert all(list(map(tuple, tier(copy, name))) == list(own[name]) for name in list(own)[:3])
    assert 'mark = """!"""' in copy.read_text() and path.read_bytes() == before
    assert boundary_errors(tier(copy, "Anna - words"), np.concatenate(times[::2])).max() < 0.1
    assert boundary_errors(tier(copy, "Ben - words"), times[1]).max() < 0.1

    expected = imported(corpus, tmp_path / "data", tiers="Anna,Ben")
    shutil.copy(copy, path)
    assert imported(corpus, tmp_path / "data", tiers="Anna*,Ben*") == expected
    asrtrain.force_align(model, corpus / "talk.wav", out, tiers="Ben")
    assert tier(copy, "Ben - words 2") == tier(copy, "Ben - words")


def test_an_elan_file_is_copied_whole_and_timed_from_its_offset(model, talk, tmp_path):
    (labels, times), out = talk, tmp_path / "deep/out"
    offset = labels[1][0]
    shifted = [(start - offset, end - offset, text) for start, end, text in labels[1:]]
    media = [("./talk.wav", str(round(1000 * offset)))]
    path = tmp_path / "corpus/story.eaf"
    make_eaf({("tx", "Zoë"): shifted}, media).to_file(str(path))
    path.write_text(
        path.read_text().replace("<ALIGNABLE_ANNOTATION ", '<ALIGNABLE_ANNOTATION CVE_REF="c" ')
    )
    asrtrain.force_align(model, path, out)
    copy = Eaf(str(out / "talk.eaf"))
    words = [
        (start / 1000, end / 1000)
        for start, end, _ in copy.get_annotation_data_for_tier("Zoë - words")
    ]
    assert boundary_errors(words, np.concatenate(times[1:]) - offset).max() < 0.1
    assert copy.get_parameters_for_tier("Zoë - phones")["PARTICIPANT"] == "Zoë"
    assert copy.media_descriptors[0]["RELATIVE_MEDIA_URL"] == "../../corpus/talk.wav"
    old, new = (ElementTree.parse(file).getroot() for file in (path, out / "talk.eaf"))
    theirs = [
        [each.attrib for each in root.find("TIER[@TIER_ID='tx']").iter()] for root in (old, new)
    ]
    assert theirs[0] == theirs[1] and "CVE_REF" in str(theirs[1])
    ids = [each.get("ANNOTATION_ID") for each in new.iter("ALIGNABLE_ANNOTATION")]
    assert len(set(ids)) == len(ids)

    expected = [(start, end, "Zoë", text) for start, end, text in labels[1:]]
    assert imported(out / "talk.eaf", tmp_path / "data") == expected
    shutil.move(out / "talk.TextGrid", path.with_name("talk.TextGrid"))
    assert imported(path.with_name("talk.TextGrid"), tmp_path / "data") == expected
    with pytest.raises(UserError, match=r"talk\.eaf would be overwritten"):
        asrtrain.force_align(model, out / "talk.eaf", out)


def test_one_file_is_read_as_it_is_in_a_folder(model, talk, tmp_path):
    (labels, times), corpus = talk, tmp_path / "corpus"
    (corpus / "talk.txt").write_text("\n".join("\t".join(map(str, label)) for label in labels))
    asrtrain.force_align(model, corpus, tmp_path / "all")
    asrtrain.force_align(model, corpus / "talk.wav", tmp_path / "one")
    grid = tmp_path / "one/talk.TextGrid"
    assert grid.read_text() == (tmp_path / "all/talk.TextGrid").read_text()
    assert boundary_errors(tier(grid), np.concatenate(times)).max() < 0.1
    assert tuple(map(tuple, tier(grid, "utterances"))) == labels


def test_a_long_text_gets_utterances_that_import(work, model, tmp_path):
    said = joined(work.held_out[:14], PAUSE)
    soundfile.write(tmp_path / "talk.wav", said.samples, RATE)
    (tmp_path / "text").write_text(" ".join(said.words))
    asrtrain.force_align(
        model, tmp_path / "talk.wav", tmp_path / "out", transcript=tmp_path / "text"
    )
    shutil.copy(tmp_path / "talk.wav", tmp_path / "out")
    rows = imported(tmp_path / "out/talk.TextGrid", tmp_path / "data")
    assert [row[3].split() for row in rows] == [each.words for each in work.held_out[:14]]


@pytest.mark.parametrize("suffix", ["TextGrid", "eaf", "vtt"])
def test_transcribe_writes_utterances_that_import(model, talk, tmp_path, suffix):
    (labels, times), corpus = talk, tmp_path / "corpus"
    out = tmp_path / "out" if suffix == "eaf" else corpus  # only ELAN's files link to the audio
    asrtrain.transcribe(model, corpus, format=suffix.lower(), output_dir=out)
    rows = imported(out, tmp_path / "data")
    assert [row[3] for row in rows] == [text for _, _, text in labels]
    for (start, end, *_), words in zip(rows, times, strict=True):
        assert 0 <= words[0][0] - start < 0.3 and 0 < end - words[-1][1] < 0.3

    path = out / f"talk.{suffix}"
    path.write_text(corrected := path.read_text().replace(labels[0][2], "CORRECTED"))
    if out == corpus:
        with pytest.raises(UserError, match="may be the true transcript"):
            asrtrain.transcribe(model, corpus, format=suffix.lower(), output_dir=out)
    else:
        asrtrain.transcribe(model, corpus, format=suffix.lower(), output_dir=out)
    assert corrected in [file.read_text() for file in out.rglob(path.name)]


def test_silence_gives_files_with_an_empty_tier(model, tmp_path):
    soundfile.write(tmp_path / "none.wav", np.zeros(0), RATE)
    for kind in ("textgrid", "eaf", "vtt"):
        asrtrain.transcribe(model, tmp_path / "none.wav", format=kind, output_dir=tmp_path)
    assert tier(tmp_path / "none.TextGrid", "utterances") == ()
    assert Eaf(str(tmp_path / "none.eaf")).get_annotation_data_for_tier("utterances") == []
    assert (tmp_path / "none.vtt").read_text() == "WEBVTT\n"
