import csv
import json
import random

import pytest

import asrtrain
from asrtrain.base.errors import UserError
from asrtrain.corpus.manifest import list_manifest
from tests.corpus.making import damaged, dropped, table, write_files

PLAIN = "path,speaker,start,end,text\né.wav,s,0.5,1.25,One two\né.wav,s,1.25,2,three\n"
NEMO = "".join(
    json.dumps(
        {"audio_filepath": "é.wav", "speaker": "s", "offset": at, "duration": 0.75, "text": text}
    )
    + "\n"
    for at, text in ((0.5, "One two"), (1.25, "three"))
)


def imported(folder, manifest, audio=("é.wav",), **options):
    write_files(folder, {"list.csv": manifest, **dict.fromkeys(audio, 2)})
    asrtrain.import_corpus(folder / "list.csv", folder / "data", **options)
    return folder / "data"


FORMS = {
    "plain": PLAIN,
    "NeMo": NEMO,
    "JSON array": "[\n" + NEMO.replace("}\n{", "},\n{") + "]",
    "tabs": PLAIN.replace(",", "\t"),
    "UTF-16 and CRLF": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "BOM and no final newline": "\ufeff" + PLAIN.strip(),
    "semicolons and decimal commas": PLAIN.replace(",", ";")
    .replace(".5", ",5")
    .replace(".2", ",2"),
    "quoted decimal commas": PLAIN.replace("1.25", '"1,25"'),
    "quotes and a line break": PLAIN.replace("One two", '"""One,""\ntwo"'),
    "title and empty rows": 'My corpus,,,,\n"made, by me"\n\n' + PLAIN + ",,,,\n",
    "names in any case": PLAIN.replace(
        "path,speaker,start,end", "File Name,CLIENT_ID,Start (s),End"
    ),
    "spaces": PLAIN.replace(",", " , "),
    "clock times": PLAIN.replace("1.25", "00:00:01.250"),
    "milliseconds": "wav,spk,start_ms,end_ms,text\né.wav,s,500,1250,one two\né.wav,s,1250,,three",
    "NFD and Windows paths": PLAIN.replace("é", ".\\e\u0301"),
    "joined with itself": PLAIN + PLAIN,
    "full-width digits": PLAIN.replace("0.5", "０．５"),
    "overshoot": PLAIN.replace(",2,", ",2.3,"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(tmp_path, form):
    data = imported(tmp_path, FORMS[form], max_dropped=0)
    assert list(table(data / "text").values()) == ["one two", "three"]
    assert list(table(data / "segments").values()) == ["é 0.5 1.25", "é 1.25 2.0"]
    assert list(table(data / "spk2utt")) == ["s"]


def test_common_voice_with_its_unescaped_quotes(tmp_path):
    sentences = ['"Open quote', 'closed here"', '"Well," she said', "plain"]
    rows = "".join(f"{'f' * 128}\t{n}.mp3\t{text}\t2\t\n" for n, text in enumerate(sentences))
    audio = [f"clips/{n}.mp3" for n in range(4)]
    data = imported(tmp_path, "client_id\tpath\tsentence\tup_votes\tage\n" + rows, audio)
    expected = ["open quote", "closed here", "well she said", "plain"]
    assert list(table(data / "text").values()) == expected


def test_a_speaker_is_the_same_in_nfc_and_nfd(tmp_path):
    data = imported(
        tmp_path, "path,speaker,text\na.wav,Zoë,x\nb.wav,Zoe\u0308,y", ["a.wav", "b.wav"]
    )
    assert table(data / "spk2utt") == {"Zoë": "Zoë-a Zoë-b"}


def test_a_folder_with_one_manifest_and_unquoted_commas(tmp_path):
    write_files(
        tmp_path / "in", {"a.wav": 1, "metadata.csv": "file_name,text\na.wav,well,yes, no\n"}
    )
    asrtrain.import_corpus(tmp_path / "in", tmp_path / "data")
    assert table(tmp_path / "data/text") == {"a": "well yes no"}


def test_bad_rows_are_listed_and_a_cell_is_never_a_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ["a,é.wav,0,1,x", "b,é.wav,1,0.5,x", "c,é.wav,soon,1,x", "d,é.wav,1,9,x", "e,,0,1,x"]
    rows += ["f,touch made |,0,1,x", "g,é.wav", "h,é.wav,0,5,1,5,x", "i,é.wav,,1,x"]
    data = imported(tmp_path, "\n".join(["id,path,start,end,text", *rows]), max_dropped=1)
    assert dropped(data) == {
        **dict.fromkeys("bci", "bad times"),
        "d": "segment overshoots",
        **dict.fromkeys("ef", "no audio"),
        "g": "no transcript",
        f"{tmp_path}/list.csv:9": "unreadable row",
    }
    assert "list.csv:4: the start, 'soon', is not a time" in (data / "dropped.txt").read_text()
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ("clip,said\né.wav,x\n", r"list.csv:1: a manifest needs a header row"),
        ("path,text\n", "no utterances"),
        ("", "is empty"),
        ('{"u": {"wav": "é.wav", "text": "x"}, "u": {}}', "the key 'u' is there twice"),
        ('{"wav": "é.wav", "said": "x"}', "no key for the text, only 'wav', 'said'"),
        ('{"wav": "é.wav", "text": "x", "timestamp": [0.5, 1]}', "times under 'timestamp'"),
        ("path,t0,t1,text\né.wav,0.5,1,x", "times under 't0', 't1', which would go unused"),
        ("path,stime,etime,text\né.wav,0.5,1,x", "times under 'stime', 'etime'"),
        ("path,when,text\né.wav,0:00.5 - 0:01,x", "times under 'when'"),
        ("path,start,finish,text\né.wav,0.5,1,x", "times under 'finish'"),
        ("path,start,num_samples,text\né.wav,0.5,8000,x", "times under 'num_samples'"),
        ("File,Begin Time - PAL,text\né.wav,00:00:00:12,x", "times under 'Begin Time - PAL'"),
        ("path;alku;loppu;text\né.wav;0;0,5;x\né.wav;1;2;y", "times under 'alku', 'loppu'"),
        ('{"path": "é.wav", "text": "\\ud800"}', "half of a character"),
        (PLAIN.encode("cp1252"), "list.csv:2: the text is not utf-8"),
    ],
)
def test_refusals(tmp_path, manifest, message):
    with pytest.raises(UserError, match=message):
        imported(tmp_path, manifest)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_whatever_the_csv_module_writes_is_read_back(tmp_path, delimiter):
    generator = random.Random(delimiter)
    texts = ["x" + "".join(generator.choices('ab é,;\t"\n', k=8)) + "x" for _ in range(300)]
    with (tmp_path / "list.csv").open("w", newline="") as stream:
        rows = [(text, f"{n}.wav", "") for n, text in enumerate(texts)]
        csv.writer(stream, delimiter=delimiter).writerows([("text", "path", "note"), *rows])
    listing = list_manifest(tmp_path / "list.csv", "utf-8")
    assert [each.text.split() for each in listing.candidates] == [text.split() for text in texts]


@pytest.mark.parametrize("form", ["plain", "NeMo", "JSON array", "quotes and a line break"])
def test_damaged_manifests_give_a_valid_dir_or_a_message(tmp_path, form):
    generator = random.Random(form)
    for _ in range(60):
        try:
            data = imported(tmp_path, damaged(FORMS[form].encode(), generator), max_dropped=1)
        except UserError:
            continue
        assert "valid" in asrtrain.validate_data(data)


@pytest.mark.parametrize(
    "manifest",
    [
        'a|"One|"One\nb|2"|two"\nc|three|three\n',
        "a|One\nb|two\nc|three\n",
        "wavs/a.wav\tOne\nwavs/b.wav\ttwo\nwavs/c.wav\tthree\n",
        'a.wav,"One,"\nb.wav,two\nc.wav,three\n',
        "file,text\na,One\nb,two\nc,three\n",
        "a||One\nb|two|\nc|three\n",
        'file\ttext\na\t"One\nb\ttwo"\nc\tthree\n',
        '{"a": "One", "b": {"text": "two"}, "c": "three"}',
        "file,text,duration,timestamp,from,snr,pitch\n"
        "a,One,2,1700000000,en,1.5,99.5\nb,two,2,1700000001,en,1.5,99.5\nc,three",
    ],
)
def test_no_header_or_no_endings(tmp_path, manifest):
    data = imported(tmp_path, manifest, [f"wavs/{name}.wav" for name in "abc"], max_dropped=0)
    assert table(data / "text") == {"a": "one", "b": "two", "c": "three"}


@pytest.mark.parametrize("manifest", ["é.wav|anna|one\n", "é.wav|one|anna\n", "é.wav,0,1,one\n"])
def test_unnamed_columns_are_not_guessed(tmp_path, manifest):
    with pytest.raises(UserError, match="needs a header row"):
        imported(tmp_path, manifest)
