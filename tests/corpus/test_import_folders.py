import os
import unicodedata

import numpy as np
import pytest
import soundfile

import asrtrain
from asrtrain.base.errors import UserError
from asrtrain.corpus.audio import probe_audio, read_audio
from asrtrain.corpus.data_dir import DataDir
from tests.corpus.making import dropped, table, tone, write_audio, write_files


@pytest.fixture
def source(tmp_path):
    return tmp_path / "mes données"


@pytest.fixture
def data(tmp_path):
    return tmp_path / "work dir é" / "data"


def snapshot(folder):
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.rglob("*") if p.is_file()}


def test_folders_are_speakers_and_nothing_of_the_users_changes(source, data):
    files = {
        "Ann Lee/a.wav": 1,
        "Ann Lee/a.txt": "Hello,\nworld!",
        "bo/A.FLAC": 1,
        "bo/a.LAB": "hi",
    }
    before = snapshot(write_files(source, {**files, "bo/._a.wav": "", "bo/README.txt": "about"}))
    (source / "bo/loop").symlink_to(source)
    asrtrain.import_corpus(source, data)
    assert table(data / "text") == {"Ann_Lee-a": "hello world", "bo-A": "hi"}
    assert table(data / "spk2utt") == {"Ann_Lee": "Ann_Lee-a", "bo": "bo-A"}
    assert not (data / "dropped.txt").exists()
    assert snapshot(source) == before


def test_in_one_folder_each_file_is_its_own_speaker(source, data):
    write_files(source, {"in/a.wav": 1, "in/a.txt": "X", "in/b.wav": 1, "in/b.wav.txt": "Y"})
    asrtrain.import_corpus(source, data)
    assert table(data / "utt2spk") == {"a": "a", "b": "b"}
    assert DataDir.load(data).case == "upper"


def test_librispeech(source, data):
    files = {f"dev/19/198/19-198-000{n}.flac": 1 for n in range(4)}
    text = "19-198-0000 ONE\n19-198-0001 TWO\n19-198-0002 THREE\n"
    asrtrain.import_corpus(
        write_files(source, {**files, "dev/19/198/19-198.trans.txt": text}), data
    )
    assert table(data / "spk2utt") == {"19": "19-198-0000 19-198-0001 19-198-0002"}
    assert dropped(data) == {"19-198-0003": "no transcript"}


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ("\ufeffcafé noir\r\n".encode(), "utf-8"),
        ("café noir\r\n".encode("utf-16"), "utf-8"),
        ("\ufeffcafé noir".encode("utf-16-be"), "utf-8"),
        ("\n\ncafé\tnoir\n\n".encode(), "utf-8"),
        ("café\u00a0noir".encode(), "utf-8"),
        (unicodedata.normalize("NFD", "café\rnoir").encode(), "utf-8"),
        ("café noir".encode("cp1252"), "cp1252"),
        ("0 16000 Café noir.".encode(), "utf-8"),
        ("0 4000 café\n4000 5000\n5000 9000 noir\n".encode(), "utf-8"),
        ("<s> café noir </s>".encode(), "utf-8"),
        ("<S> café noir </S>".encode(), "utf-8"),
    ],
)
def test_forms_of_text(source, data, content, encoding):
    asrtrain.import_corpus(
        write_files(source, {"a.wav": 1, "a.txt": content}), data, encoding=encoding
    )
    assert (data / "text").read_text() == "a café noir\n"


@pytest.fixture
def faulty(source):
    files = {
        "good.wav": 1,
        "short.wav": 0.04,
        "none.wav": 0,
        "empty.wav": "",
        "blank.wav": 1,
        "latin.wav": 1,
    }
    write_files(source, files)
    soundfile.write(source / "silent.wav", np.zeros(8000), 16000)
    for name, kind in {
        "wav": "WAV",
        "flac": "FLAC",
        "mp3": "MP3",
        "sph": "NIST",
        "ogg": "OGG",
    }.items():
        path = write_audio(source / f"cut_{name}.{name}", 8, format=kind)
        os.truncate(path, path.stat().st_size * 3 // 4)
    write_files(source, {f"{path.stem}.txt": "two words" for path in source.iterdir()})
    texts = {"blank.txt": " ...\n", "latin.txt": b"caf\xe9", "orphan.txt": "two words"}
    return write_files(source, {**texts, "untold.wav": 1})


def test_every_fault_is_listed_at_once_and_too_many_fail(faulty, data):
    with pytest.raises(UserError, match=r"(?s)Dropped 13 of 14.*--max-dropped"):
        asrtrain.import_corpus(faulty, data)
    assert not (data / "wav.scp").exists()
    assert dropped(data) == {
        "blank": "empty transcript",
        **dict.fromkeys(["cut_wav", "cut_mp3", "cut_sph", "cut_ogg"], "truncated audio"),
        **dict.fromkeys(["cut_flac", "empty"], "unreadable audio"),
        "latin": "unreadable transcript",
        "none": "empty audio",
        "orphan": "no audio",
        "short": "too short",
        "silent": "silent audio",
        "untold": "no transcript",
    }
    asrtrain.import_corpus(faulty, data, max_dropped=1)
    assert table(data / "text") == {"good": "two words"}


def test_a_test_set_takes_the_case_and_bad_audio_counts_as_deletions(faulty, data, tmp_path):
    train = write_files(tmp_path / "train", {"text": "a UPPER\n", "hyp": "good TWO WORDS\nblank\n"})
    asrtrain.import_corpus(faulty, data, test_for=train, max_dropped=1)
    assert list(DataDir.load(data).utterances) == ["blank", "good"]
    assert "valid" in asrtrain.validate_data(data)
    counts = asrtrain.score(data / "text", train / "hyp").counts
    assert (counts.words, counts.errors, counts.deletions) == (22, 20, 20)


def test_kaldi_reads_any_format_rate_and_name(source, data, kaldi):
    write_audio(source / "plain.wav", 3)
    write_audio(source / "it's $(touch made) |.flac")
    write_audio(source / "new\nline.wav", rate=44100, subtype="FLOAT")
    soundfile.write(source / "stereo.wav", np.column_stack([tone(), 0 * tone()]), 16000)
    write_files(source, {f"{path.stem}.txt": "x" for path in source.iterdir()})
    asrtrain.import_corpus(source, data)
    assert table(data / "wav.scp")["plain"] == str(source / "plain.wav")
    kaldi("wav-copy scp:wav.scp ark,scp:copy.ark,copy.scp", cwd=data)
    ark, recordings = (data / "copy.ark").read_bytes(), DataDir.load(data).recordings
    assert len(recordings) == 4
    for key, place in table(data / "copy.scp").items():
        ours, rate = read_audio(recordings[key], allow_commands=False)
        theirs = np.frombuffer(ark, "<i2", len(ours), int(place.split(":")[1]) + 44)
        assert rate == 16000
        np.testing.assert_allclose(ours, theirs, atol=0.51)
    durations = kaldi("tail -1 wav.scp | wav-to-duration scp:- ark,t:-", cwd=data)
    assert durations.split() == ["stereo", "0.5"]
    assert not (data / "made").exists()


def test_the_rate_is_that_of_most_of_the_audio(source, data):
    write_files(source, {"a.wav": 1, "a.txt": "x", "b.txt": "x"})
    write_audio(source / "b.wav", 2, rate=8000)
    asrtrain.import_corpus(source, data)
    assert [probe_audio(each)[0] for each in DataDir.load(data).recordings.values()] == [8000] * 2


def test_a_rerun_skips_until_something_changes(source, data):
    asrtrain.import_corpus(write_files(source, {"a.wav": 1, "a.txt": "x"}), data)
    before = snapshot(data)
    asrtrain.import_corpus(source, data)
    assert snapshot(data) == before
    asrtrain.import_corpus(write_files(source, {"a.wav": 2}), data)
    assert table(data / "utt2dur") == {"a": "2.000"}
    asrtrain.import_corpus(write_files(source, {"a.txt": "Y!"}), data, normalise=False)
    assert table(data / "text") == {"a": "Y!"}


def test_long_names_stay_apart_between_imports_and_lead_back_to_their_files(tmp_path):
    found = {}
    for number in (1, 2):
        name, data = f"{'recorder ' * 27}{number}", tmp_path / f"data{number}"
        corpus = write_files(tmp_path / str(number), {f"{name}.wav": 0.5, f"{name}.txt": "x"})
        asrtrain.import_corpus(corpus, data)
        assert table(data / "original_ids") == dict.fromkeys(table(data / "text"), name)
        found |= table(data / "text")
    assert list(map(len, found)) == [48, 48]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.md": ""}, "holds no audio"),
        ({"a.wav": 1}, "NAME.txt beside"),
        ({"clips/a.wav": 1, "dev.tsv": "", "train.tsv": ""}, "several lists.*dev.tsv, train.tsv"),
        ({"a.wav": 1, "a.txt": b"caf\xe9"}, "a.txt:1: the text is not utf-8"),
        (
            {"a.wav": 1, "a.txt": "x", "../work dir é/data/text": "mine"},
            "holds text, so it has another use",
        ),
    ],
)
def test_what_is_no_corpus(source, data, files, message):
    with pytest.raises(UserError, match=message):
        asrtrain.import_corpus(write_files(source, files), data)


@pytest.mark.parametrize(
    ("audio", "text"),
    [
        ("wav48/{who}/1.wav", "txt/{who}/1.txt"),
        ("{who}/audio/1.wav", "{who}/Transcripts/1.lab"),
        ("{who}/1.wav", "{who}/text/1.wav.txt"),
        ("{who}/{who}.wav", "labels/{who}.txt"),
    ],
)
def test_transcripts_in_a_parallel_tree(source, data, audio, text):
    files = {text.format(who="anna").replace(".", "0.", 1): "lost"}
    for who in ("anna", "bob"):
        files |= {audio.format(who=who): 0.5, text.format(who=who): f"i am {who}"}
    asrtrain.import_corpus(write_files(source, files), data, max_dropped=0.5)
    said = {key.split("-")[0][:3]: words for key, words in table(data / "text").items()}
    assert said == {"ann": "i am anna", "bob": "i am bob"}
    assert list(dropped(data).values()) == ["no audio"]


def test_a_transcript_beside_the_audio_wins(source, data):
    files = {
        "wav/a.wav": 1,
        "wav/a.txt": "near",
        "wav/b.wav": 1,
        "txt/b.txt": "b",
        "txt/a.txt": "x",
    }
    asrtrain.import_corpus(write_files(source, files), data, max_dropped=0)
    assert table(data / "text") == {"a": "near", "b": "b"}
