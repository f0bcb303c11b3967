"""Corpora with TextGrids, ELAN files, subtitles or labels."""

import random
import re

import pytest

import asrtrain
from asrtrain import UserError
from asrtrain.corpus.annotations.elan import new_eaf
from asrtrain.corpus.annotations.praat import text_grid
from asrtrain.corpus.annotations.reading import read_transcript
from asrtrain.corpus.annotations.subtitles import web_vtt
from asrtrain.corpus.annotations.tiers import Label, Tier, split_at_pauses
from tests.corpus.annotating import make_eaf, segments, write_eaf, write_text_grid
from tests.corpus.making import damaged, dropped, table, write_files

SAID = [(0.5, 2.0, "Good day"), (3.25, 5.0, "in 1987")]
PLAIN = [(0.5, 2.0, "", "good day"), (3.25, 5.0, "", "in 1987")]
ANNA, BEN = SAID[:1], SAID[1:]
TWO_SPEAKERS = [(0.5, 2.0, "Anna", "good day"), (3.25, 5.0, "Ben", "in 1987")]

SRT = "1\n00:00:00,500 --> 00:00:02,000\n<i>Good</i> day\n\n"
SRT += "2\n00:00:03,250 --> 00:00:05,000\nin\n1987"
VTT = """WEBVTT - a talk

STYLE
::cue { color: red }

intro
00:00.500 --> 00:02.000 align:start position:0%
Good<00:00:01.000><c.loud> day</c><00:00:01.900>

NOTE checked
by me

part two
00:00:03.250 --> 00:00:05.000
{\\an8}in&nbsp;1987
"""
ROLLING = """WEBVTT

00:00.500 --> 00:02.000
Good day

00:02.000 --> 00:02.010
Good day

00:03.250 --> 00:05.000
Good day
in 1987
"""
TEXTS = {
    "SRT": SRT,
    "SRT from Windows": SRT.replace("\n", "\r\n").encode("utf-16"),
    "WebVTT": VTT,
    "rolling captions": ROLLING,
    "Whisper": "[00:00.500 --> 00:02.000]  Good day\n[00:03.250 --> 00:05.000]  in 1987\n",
    "Audacity": "0.500000\t2.000000\tGood day\n\\\t100.0\t900.0\n2.0\t3.0\t\n3.25\t5\tin 1987",
    "decimal commas": "0,500000\t2,000000\tGood day\n3,250000\t5,000000\tin 1987\n",
    "ELAN's rows": '"#file:///talk.eaf -- Monday"\n\n'
    "default\t\t00:00:00.500\t0.5\t00:00:02.000\t2.0\t00:00:01.500\t1.5\tGood day\n"
    "default\t\t00:00:03.250\t3.25\t00:00:05.000\t5.0\t00:00:01.750\t1.75\tin 1987\n",
    "ELAN's milliseconds": "tx\t500\t2000\tGood day\ttalk.eaf\ntx\t3250\t5000\tin 1987\ttalk.eaf",
    "ELAN's columns": "Begin Time - msec\tEnd Time - msec\tDuration - msec\ttext\tnotes\tFile\n"
    "500\t2000\t1500\tGood day\t\ttalk.eaf\n3250\t5000\t1750\tin 1987\t\ttalk.eaf\n",
}


@pytest.fixture
def corpus(tmp_path):
    return write_files(tmp_path / "corpus", {"talk.wav": 6})


def imported(source, **options):
    data = source.parent / "data"
    asrtrain.import_corpus(source, data, **{"case": "lower", "max_dropped": 0} | options)
    return segments(data)


@pytest.mark.parametrize("form", TEXTS)
def test_timed_text_is_known_by_its_content(corpus, form):
    assert imported(write_files(corpus, {"talk.txt": TEXTS[form]})) == PLAIN


@pytest.mark.parametrize("form", ["Audacity", "ELAN's rows", "ELAN's columns", "Whisper"])
def test_one_file_is_read_as_in_its_folder(corpus, form):
    assert imported(write_files(corpus, {"talk.txt": TEXTS[form]}) / "talk.txt") == PLAIN


@pytest.mark.parametrize(
    "name", ["talk.TextGrid", "TALK.textgrid", "talk.txt", "textgrids/talk.lab"]
)
@pytest.mark.parametrize(("mode", "codec"), [("normal", "utf-16"), ("short", "utf-8")])
def test_text_grids(corpus, name, mode, codec):
    tiers = {"Anna": [*ANNA, (2, 3, "#")], "Ben": BEN, "unused": [], "bell": [(1, "ding")]}
    write_text_grid(corpus / name, tiers, mode=mode, codec=codec)
    assert imported(corpus) == TWO_SPEAKERS


def test_what_praat_allows_in_a_text_grid(corpus):
    path = write_text_grid(corpus / "talk.TextGrid", {"text": [(0, 2, "an item [noise]\nhere")]})
    text = re.sub(r"xmin = 0\S*", "xmin = -5.0e-1 ! early", path.read_text())
    path.write_text(text.replace("\n\n", "\n").rstrip())
    assert imported(corpus) == [(0, 2, "", "an item [noise] here")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("talk.vtt", VTT.replace("Good<", "<v Anna>Good<").replace("{", "<v.x Ben>{")),
        ("talk.txt", "a\tAnna\t0.5\t2.0\tGood day\nb\tBen\t3.25\t5.0\tin 1987\n"),
    ],
)
def test_voices_and_participants_are_speakers(corpus, name, content):
    assert imported(write_files(corpus, {name: content})) == TWO_SPEAKERS


@pytest.mark.parametrize("names", [("tx@Anna", "tx@Ben"), (("a", "Anna"), ("b", "Ben"))])
def test_elan_files_alone_or_in_a_folder(corpus, names):
    path = write_eaf(corpus / "talk.eaf", dict(zip(names, [ANNA, BEN], strict=True)))
    assert imported(corpus) == imported(path) == TWO_SPEAKERS


@pytest.mark.parametrize(
    ("audio", "url"),
    [
        ("corpus/my take.wav", "file:///C:/Users/Zoë/my take.wav"),
        ("corpus/media/my take.wav", "file:///home/zoe/my%20take.wav"),
        ("elsewhere/my take.wav", "../../elsewhere/my take.wav"),
        ("elsewhere/my take.wav", "file://{}/elsewhere/my take.wav"),
        ("corpus/one/story.flac", "./story.wav"),
    ],
)
def test_linked_media_and_their_offsets(tmp_path, audio, url):
    write_files(tmp_path, {audio: 6})
    media = [("./film.mp4", "9000"), (url.format(tmp_path), "500")]
    write_eaf(tmp_path / "corpus/one/story.eaf", {"text": [(0, 1.5, "Good day")]}, media)
    assert imported(tmp_path / "corpus") == PLAIN[:1]


def test_a_film_of_the_same_session_is_not_a_second_recording(corpus):
    write_files(corpus, {"film.mp4": b""})
    write_eaf(corpus / "notes 1.eaf", {"text": SAID}, [("./film.mp4", "90"), ("./talk.wav", None)])
    assert imported(corpus) == PLAIN


def test_dependent_tiers_take_their_parents_times(corpus):
    eaf = make_eaf({"ref@Anna": [(start, end, "story.1") for start, end, _ in SAID]})
    for name, parent in (("tx@Anna", "ref@Anna"), ("ft@Anna", "tx@Anna"), ("wd@Anna", "ref@Anna")):
        eaf.add_tier(name, "same", parent)
    for start, _, text in SAID:
        eaf.add_ref_annotation("tx@Anna", "ref@Anna", int(1000 * start) + 1, text)
    eaf.tiers["ft@Anna"][1]["a90"] = (next(iter(eaf.tiers["tx@Anna"][1])), "Bonjour", None, None)
    first, last, *_ = next(iter(eaf.tiers["ref@Anna"][0].values()))
    untimed = eaf.generate_ts_id()
    eaf.tiers["wd@Anna"][0].update(
        a91=(first, untimed, "go", None), a92=(untimed, last, "on", None)
    )
    eaf.to_file(str(corpus / "talk.eaf"))
    with pytest.raises(UserError, match=r"(?s)--tiers.*'tx@Anna' \(2\): 'Good day.*'Bonjour'"):
        imported(corpus)
    assert imported(corpus, tiers="tx@*") == [(*row[:2], "Anna", row[3]) for row in PLAIN]
    assert imported(corpus, tiers="ft@Anna") == [(0.5, 2.0, "Anna", "bonjour")]
    assert imported(corpus, tiers="wd@Anna") == [(0.5, 2.0, "Anna", "go on")]


@pytest.mark.parametrize(
    "other",
    [
        {"Français": [(0.5, 2.0, "Bonjour")]},
        {"mots": [(0.6, 1.0, "Good"), (1.0, 1.9, "day")]},
        {"Notes": [(2.2, 3.0, "a door")]},
        {"tx@Anna": [(2.2, 3.0, "again")]},
    ],
)
def test_tiers_that_may_not_be_speakers_are_listed(corpus, other):
    write_text_grid(corpus / "talk.TextGrid", {"Anna": ANNA, "Ben": BEN} | other)
    ((name, labels),) = other.items()
    with pytest.raises(UserError, match=rf"(?s)TextGrid: .*--tiers.*'{name}' \(.*{labels[0][2]}"):
        imported(corpus)
    assert imported(corpus, tiers="Anna,Ben") == TWO_SPEAKERS
    with pytest.raises(UserError, match=r"no file has a tier 'Benn'. Did you mean Ben"):
        imported(corpus, tiers="Anna,Benn")


def test_a_tier_of_words_is_joined_into_utterances(corpus):
    words = [(0.5, 1, "Good"), (1, 2, "day"), (2, 3.25, "sil"), (3.25, 3.3, "in"), (3.3, 5, "1987")]
    write_text_grid(corpus / "talk.TextGrid", {"words": words, "phones": [(0.5, 0.6, "G")]})
    assert imported(corpus, tiers="words") == PLAIN


def test_speech_without_pauses_is_cut_at_its_widest_gaps():
    words = [Label(n, n + (0.7 if n in (11, 24) else 0.9), "a") for n in range(30)]
    assert [len(group) for group in split_at_pauses(words)] == [12, 13, 5]


def test_overlaps_are_counted_and_the_worst_left_out_of_training(corpus, caplog):
    tiers = {("a", "Anna"): [(0, 4, "long story")], ("b", "Ben"): [(1, 1.5, "mm"), (3.5, 6, "so")]}
    write_eaf(corpus / "talk.eaf", tiers)
    assert [row[3] for row in imported(corpus, max_dropped=0.5)] == ["long story", "so"]
    assert dropped(corpus.parent / "data") == {"Ben-talk-0000100": "overlapping speech"}
    assert "overlaps 3 utterances, for 2.0 s" in caplog.text
    assert len(imported(corpus, max_overlap=1)) == 3
    assert [row[3] for row in imported(corpus, max_overlap=0.2, max_dropped=1)] == ["so"]
    asrtrain.import_corpus(corpus, corpus.parent / "test", test_for=corpus.parent / "data")
    assert len(segments(corpus.parent / "test")) == 3


def test_plain_text_wins_unless_an_ending_is_named(corpus, caplog):
    write_files(corpus, {"talk.txt": "all of it", "talk.srt": SRT, "talk_fr.vtt": ROLLING})
    asrtrain.import_corpus(corpus, corpus.parent / "data", max_dropped=1)
    assert table(corpus.parent / "data/text") == {"talk": "all of it"}
    assert "--transcript-ending" in caplog.text
    for ending in ("srt", ".SRT", "_fr.vtt"):
        assert imported(corpus, transcript_ending=ending) == PLAIN


@pytest.mark.parametrize(
    ("given", "speakers"), [("2", "an bo"), ("^[^_]+", "ann bob"), (r"_(\w)_", "x y")]
)
def test_speakers_from_file_names(tmp_path, given, speakers):
    for name in ("ann_x_1", "ann_y_2", "bob_x_1"):
        write_files(tmp_path / "in", {f"{name}.wav": 0.2, f"{name}.lab": "hi"})
    asrtrain.import_corpus(tmp_path / "in", tmp_path / "data", speaker_characters=given)
    assert list(table(tmp_path / "data/spk2utt")) == speakers.split()
    for bad, message in (("(", "regular expression"), ("^z", "no speaker in 'ann_x_1'")):
        with pytest.raises(UserError, match=message):
            asrtrain.import_corpus(tmp_path / "in", tmp_path / "data", speaker_characters=bad)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("talk.txt", "{\\rtf1\\ansi Good day}", "this is RTF"),
        ("talk.txt", '{"text": "Good day"}', "this is JSON"),
        ("talk.txt", "[00:00:01] Good day", "timestamps"),
        ("talk.txt", "0:01\nGood day\n0:04\nto you", "timestamps"),
        ("talk.txt", "Anna  0:01\nGood day\nBen  0:04\nto you", "timestamps"),
        ("talk.txt", "[0.00s -> 2.00s] Good day", "timestamps"),
        ("talk.txt", "(0:01) Good day (0:04) to you", "timestamps"),
        ("talk.txt", "tmin\ttier\ttext\ttmax\n0.5\tAnna\tGood day\t2.0", "timestamps"),
        ("talk.txt", "0,5;2,0;Good day", "timestamps"),
        ("talk.txt", '"0.5"\t"2.0"\t"Good day"', "timestamps"),
        ("talk.txt", "500,2000,Good day\n3250,5000,to you", "timestamps"),
        ("talk.txt", "<|0.00|> Good day<|2.00|>", "timestamps"),
        ("talk.txt", "start\tend\ttext\n0\t2000\tGood day", "timestamps"),
        ("talk.txt", "talk 1 0.50 0.30 good\ntalk 1 0.80 0.40 day", "timestamps"),
        ("talk.txt", "0.5\t2.0\tGood day\nand then\n", "timestamps"),
        ("talk.srt", SRT.replace("00:00:03,250", "3:25"), "line 6, .* subtitle's times"),
        ("talk.srt", SRT.replace("05,000", "01,000"), "3.25: 'in 1987' needs a start and a later"),
        ("talk.srt", "Good day", "no timed text"),
        ("talk.TextGrid", "Good day", "not a TextGrid"),
        ("talk.eaf", "<ANNOTATION_DOCUMENT>", "damaged"),
    ],
)
def test_times_and_markup_never_become_words(corpus, name, content, message):
    with pytest.raises(UserError, match=message):
        imported(write_files(corpus, {name: content}))


@pytest.mark.parametrize(
    "text", ["10:30 is late", "12 3456 is my number", "1 2 3\n4 5 6", "A --> B"]
)
def test_prose_with_numbers_is_still_prose(tmp_path, text):
    path = write_files(tmp_path, {"a.txt": text}) / "a.txt"
    assert read_transcript(path, "utf-8") == text.replace("\n", " ")


@pytest.mark.parametrize("mode", ["normal", "short"])
def test_a_text_grid_that_is_cut_short_anywhere_is_refused(tmp_path, mode):
    path = write_text_grid(tmp_path / "a.TextGrid", {"Anna": ANNA, "Ben": BEN}, mode=mode)
    lines = path.read_text().strip().splitlines()
    for count in range(len(lines)):
        path.write_text("\n".join(lines[:count]))
        with pytest.raises(UserError, match=r"not a TextGrid|cut short"):
            read_transcript(path, "utf-8")


def test_damaged_files_give_a_valid_dir_or_a_message(corpus):
    rng = random.Random(0)
    grid = write_text_grid(corpus.parent / "a.TextGrid", {"Anna": ANNA, "Ben": BEN}, mode="short")
    eaf = write_eaf(corpus.parent / "a.eaf", {"text": SAID}, [("./talk.wav", "10")])
    texts = (text.encode() for text in TEXTS.values() if isinstance(text, str))
    for content in [grid.read_bytes(), eaf.read_bytes(), *texts] * 8:
        write_files(corpus, {"talk.txt": damaged(content, rng)})
        try:
            asrtrain.import_corpus(corpus, corpus.parent / "data", max_dropped=1)
        except UserError:
            continue
        assert "valid" in asrtrain.validate_data(corpus.parent / "data")


def test_any_text_that_we_write_is_read_back(tmp_path):
    rng = random.Random(0)
    pieces = [*"é猫\"'&<>\\{}!7 ", "<unk>", "<i>", "{laugh}", "\\N", "item [", "&amp;", " --> "]
    texts = ("x" + " ".join("".join(rng.choices(pieces, k=6)).split()) + "x" for _ in range(300))
    labels = [Label(n + 0.125, n + 1.0, text) for n, text in enumerate(texts)]
    tiers = [Tier('Zoë "Z" <&>', labels)]
    written = [text_grid(tiers, 400), new_eaf(tiers, tmp_path / "a.wav", tmp_path), web_vtt(labels)]
    for content in written:
        (tier,) = read_transcript(write_files(tmp_path, {"a": content}) / "a", "utf-8").tiers
        assert [label for label in tier.labels if label.text] == labels
        assert tier.name == ("" if content.startswith("WEBVTT") else tiers[0].name)
