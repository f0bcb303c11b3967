"""Well-known corpora as they are published, and random ones in every layout that can be read."""

import csv
import io
import json
import random
import sys

import numpy as np
import pytest
import soundfile
import soxr

import asrtrain
from asrtrain import UserError
from asrtrain.corpus.source_options import SourceOptions
from asrtrain.corpus.sources import list_source
from tests.corpus.making import damaged, table, write_files

SCRIPTED = (
    "client_id\tpath\tsentence_id\tsentence\tsentence_domain\tup_votes\tdown_votes\tsegment\n"
)
ONE, TWO = "c\ta.mp3\t5f\tTake one.\t\t2\t0\t\n", "c\tb.mp3\t6e\tTake two.\t\t2\t3\t\n"
CLIP = "client_id\taudio_id\taudio_file\tduration_ms\tprompt_id\tprompt\t"
CORPORA = {
    "Common Voice": {
        **{f"cv/xx/clips/{name}.mp3": 1 for name in "abc"},
        "cv/xx/validated.tsv": SCRIPTED + ONE + TWO,
        "cv/xx/train.tsv": SCRIPTED + ONE,
        "cv/xx/other.tsv": SCRIPTED,
        "cv/xx/clip_durations.tsv": "clip\tduration[ms]\na.mp3\t1000\n",
        "cv/xx/validated_sentences.tsv": "sentence_id\tsentence\n5f\tTake one.\n",
    },
    "Common Voice, spontaneous": {
        **{f"audios/{name}.mp3": 1 for name in "abc"},
        "ss-corpus-xx.tsv": f"{CLIP}transcription\tvotes\tsplit\tchar_per_sec\n"
        "c\t1\ta.mp3\t1000\t7\tWhy?\tTake one.\t1\ttrain\t9.5\n"
        "c\t2\tb.mp3\t1000\t7\tWhy?\tTake two.\t1\tdev\t9.5\n"
        "c\t3\tc.mp3\t1000\t7\tWhy?\t\t0\t\t\n",
        "ss-reported-audios-xx.tsv": f"{CLIP}reason\nc\t3\tc.mp3\t1000\t7\tWhy?\tother\n",
    },
    "LJSpeech": {
        **{f"wavs/{name}.wav": 1 for name in "ab"},
        "metadata.csv": "a|Take 1.|Take one.\nb|Take 2.|Take two.\n",
        "README": "",
    },
    "CSS10": {
        **{f"book/{name}.wav": 1 for name in "ab"},
        "transcript.txt": "book/a.wav|Take 1.|Take one.|1.00\nbook/b.wav|Take 2|Take two|1.00\n",
    },
    "VCTK": {
        **{f"wav48_silence_trimmed/p1/{n}_mic{mic}.flac": 1 for n in "ab" for mic in "12"},
        "wav48_silence_trimmed/log.txt": "trimmed",
        "speaker-info.txt": "ID AGE",
        "txt/p1/a.txt": "Take one.",
        "txt/p1/b.txt": "Take two.",
    },
    "LibriTTS": {
        **{f"dev/1/2/1_2_{name}.wav": 1 for name in "ab"},
        **{f"dev/1/2/1_2_{name}.original.txt": "Take 1." for name in "ab"},
        "dev/1/2/1_2_a.normalized.txt": "Take one.",
        "dev/1/2/1_2_b.normalized.txt": "Take two.",
        "dev/1/2/1_2.trans.tsv": "1_2_a\tTake 1.\tTake one.\n",
    },
    "Hugging Face": {
        **{f"audio/train/{name}.wav": 1 for name in "ab"},
        "train.jsonl": "".join(
            json.dumps({"path": "/gone", "audio": {"path": path, "bytes": None}, "sentence": text})
            + "\n"
            for path, text in [("a.wav", "Take one"), ("b.wav", "Take two")]
        ),
    },
    "Hugging Face, as CSV": {
        **{f"data/{name}.wav": 1 for name in "ab"},
        "train.csv": "audio,text\n\"{'bytes': None, 'path': 'a.wav'}\",Take one\nb.wav,Take two\n",
    },
    "SpeechBrain": {
        **{f"{name}.wav": 1 for name in "ab"},
        "train.json": json.dumps(
            {
                key: {"wav": f"{{data_root}}/{key}.wav", "length": 1.0, "words": text}
                for key, text in [("a", "take one"), ("b", "take two")]
            }
        ),
    },
    "a list of two formats": {
        **{f"{name}.{ending}": 1 for name in "ab" for ending in ("wav", "mp3")},
        "list.txt": "a.mp3|Take one\nb.mp3|Take two\na.wav|Take one\nb.wav|Take two\n",
    },
    "a converted folder": {
        **{f"{ending}/{name}.{ending}": 1 for name in "ab" for ending in ("wav", "mp3")},
        **{f"{folder}/a.txt": "Take one" for folder in ("wav", "mp3")},
        **{f"{folder}/b.txt": "Take two" for folder in ("wav", "mp3")},
    },
}


@pytest.mark.parametrize("name", CORPORA)
def test_the_folder_of_a_known_corpus(tmp_path, name):
    corpus = write_files(tmp_path / "corpus", CORPORA[name])
    asrtrain.import_corpus(corpus, tmp_path / "data", max_dropped=0)
    assert list(table(tmp_path / "data/text").values()) == ["take one", "take two"]
    if "format" in name or "converted" in name:
        assert "mp3" not in (tmp_path / "data/wav.scp").read_text()


def test_namesakes_that_say_other_things_are_both_kept(tmp_path):
    files = {"a.wav": "", "a.wav.txt": "one", "a.mp3": "", "a.mp3.txt": "two"}
    assert {said for *_, said in listed(write_files(tmp_path, files))} == {"one", "two"}


def test_a_copy_is_known_by_its_sound_and_another_take_is_not(tmp_path):
    names = ["first/1.wav", "first/2.wav", "phone/small.ogg"]
    corpus = write_files(tmp_path / "corpus", {name[:-3] + "txt": "yes" for name in names})
    one, two = np.random.default_rng(0).normal(0, 0.1, (2, 16000)) * np.hanning(16000)
    soundfile.write(corpus / names[0], one, 16000)
    soundfile.write(corpus / names[1], two, 16000)
    soundfile.write(corpus / names[2], soxr.resample(np.pad(one, 400) / 2, 16000, 8000), 8000)
    asrtrain.import_corpus(corpus, tmp_path / "data")
    (line,) = (tmp_path / "data/repaired.txt").read_text().splitlines()
    assert f"{corpus / names[2]} has the sound and the words of {corpus / names[0]}" in line
    assert len(table(tmp_path / "data/text")) == 3


def test_one_plain_transcript_is_read_as_in_its_folder(tmp_path):
    corpus = write_files(tmp_path, {"a.wav": "", "a.txt": "Well, yes"})
    assert listed(corpus / "a.txt") == listed(corpus) == [("a", "", None, None, "Well, yes")]


def test_rejected_clips_are_read_only_by_name(tmp_path):
    write_files(tmp_path, {"clips/a.mp3": "", "invalidated.tsv": SCRIPTED + ONE})
    with pytest.raises(UserError, match="listeners rejected"):
        listed(tmp_path)
    assert len(listed(tmp_path / "invalidated.tsv")) == 1


def listed(source):
    """(file, speaker, start, end, text) of each utterance, of which none may have a fault."""
    listing = list_source(source, SourceOptions())
    assert not listing.problems and not any(cand.fault for cand in listing.candidates)
    return sorted(
        (cand.source.path.stem, cand.speaker, cand.start, cand.end, " ".join(cand.text.split()))
        for cand in listing.candidates
        if cand.source.path.is_file()
    )


def random_corpus(rng, timed):
    words = ["yes", "l'été", "Да", "你好", "3,5", "well,", "a;b", 'said"', "12", "path", "[a note]"]
    rows = []
    for number in range(rng.randint(2, 8)):
        start = rng.randrange(4000) / 8
        span = (start, start + rng.randint(1, 80) / 8) if timed else (None, None)
        text = " ".join([rng.choice(words[:4]), *rng.choices(words, k=rng.randrange(6))])
        rows.append((f"{rng.choice(['é ', 'x.', '0'])}{number}", f"s{number % 2}", *span, text))
    return sorted(rows)


def clock(seconds):
    return f"00:{int(seconds // 60):02d}:{seconds % 60:06.3f}"


# The names of two columns, and their cells for a start and an end.
SPANS = [
    (("start", "end"), lambda a, b: (a, b)),
    (("onset", "offset"), lambda a, b: (a, b)),
    (("offset", "duration"), lambda a, b: (a, b - a)),
    (("start", "length"), lambda a, b: (a, b - a)),
    (("tmin", "tmax"), lambda a, b: (f"{a}".replace(".", ","), f"{b}".replace(".", ","))),
    (("segmentStart", "segmentEnd"), lambda a, b: (a, b)),
    (("Onset (ms)", "Duration (ms)"), lambda a, b: (round(1000 * a), round(1000 * (b - a)))),
    (("Begin Time - msec", "End Time - msec"), lambda a, b: (round(1000 * a), round(1000 * b))),
    (("Begin Time - hh:mm:ss.ms", "End Time - ss.msec"), lambda a, b: (clock(a), b)),
]


def as_manifest(rng, truth):
    names, cells = rng.choice(SPANS)
    audio, text = rng.choice(["path", "File Name", "wav"]), rng.choice(["text", "Sentence"])
    folder, ending = rng.choice(["", "clips/", "audios/"]), rng.choice(["", ".wav"])
    rows = [
        {audio: name + ending, "speaker": who, text: said, "votes": rng.randrange(9)}
        | ({} if start is None else dict(zip(names, cells(start, end), strict=True)))
        for name, who, start, end, said in truth
    ]
    stream = io.StringIO()
    columns = rng.sample(list(rows[0]), len(rows[0]))
    writer = csv.DictWriter(stream, columns, delimiter=rng.choice(",;\t|"))
    writer.writeheader()
    writer.writerows(rows)
    documents = [rows, {"data": rows}, {f"u{n}": row for n, row in enumerate(rows)}]
    forms = [json.dumps(each, indent=rng.choice([None, 1])) for each in documents]
    forms += ["\n".join(map(json.dumps, rows)), *[stream.getvalue()] * 4]
    clips = {f"{folder}{name}.wav": "" for name, *_ in truth}
    return clips | {"list.csv": rng.choice(forms).encode(rng.choice(["utf-8", "utf-16"]))}


def as_tree(rng, truth):
    audio, text = rng.choice(
        [("{0}/{1}", "{0}/{1}"), ("wav/{0}/{1}", "txt/{0}/{1}"), ("{0}/{1}", "text/{1}")]
    )
    files = {}
    for name, who, start, end, said in truth:
        forms = [(".txt", said), (".lab", f"\ufeff{said}\r\n"), (".wav.txt", said)]
        if start is not None:
            cue = f"1\n{clock(start)} --> {clock(end)}\n{said}\n"
            forms = [(".txt", f"{start:f}\t{end:f}\t{said}\n"), (".srt", cue), (".txt", cue)]
        ending, content = rng.choice(forms)
        files |= {audio.format(who, name) + ".wav": "", text.format(who, name) + ending: content}
    return files


@pytest.mark.parametrize("layout", [as_manifest, as_tree])
def test_a_random_corpus_is_read_back_and_damage_gives_a_listing_or_a_message(tmp_path, layout):
    for seed in range(100):
        rng = random.Random(seed)
        truth = random_corpus(rng, timed=seed % 2)
        files = layout(rng, truth)
        corpus = write_files(tmp_path / str(seed), files)
        assert listed(corpus) == truth, seed

        victim = corpus / rng.choice([name for name, content in files.items() if content])
        victim.write_bytes(damaged(victim.read_bytes(), rng))
        try:
            listing = list_source(corpus, SourceOptions())
        except UserError as error:
            assert str(corpus) in str(error), seed
        else:
            assert all(cand.fault or cand.text is not None for cand in listing.candidates), seed


def test_work_grows_in_step_with_speakers_who_share_one_folder_of_transcripts(tmp_path):
    def calls(speakers):
        names = (name for n in range(speakers) for name in (f"s{n}/{n}.wav", f"txt/{n}.txt"))
        corpus, events = write_files(tmp_path / str(speakers), dict.fromkeys(names, "x")), []
        sys.setprofile(lambda *_: events.append(None))
        try:
            assert len(list_source(corpus, SourceOptions()).candidates) == speakers
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(200) < 11 * calls(20)
