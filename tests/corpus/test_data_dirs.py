import random
import shutil

import pytest

import asrtrain
from asrtrain.base.errors import UserError
from asrtrain.corpus.audio import read_audio
from asrtrain.corpus.candidates import Candidate
from asrtrain.corpus.data_dir import DataDir, Utterance
from asrtrain.corpus.ids import assign_ids
from tests.corpus.making import damaged, dropped, table, write_files

FILES = {
    "audio/a b.wav": 2,
    "audio/c.wav": 1,
    "dir/wav.scp": "r2\tcat audio/c.wav |\r\nr1 audio/a b.wav \r\n",
    "dir/segments": "u3 r2 0 -1\nu1 r1 0.0 1.0\nu2 r1 1.0 2.25\n",
    "dir/text": "\ufeffu2\tTWO  WORDS\n\nu1 ONE\nu3 THREE",
    "dir/utt2spk": "u1 s1\nu2 s1\nu3 s2\n",
}


def corpus(folder, **changes):
    return (
        write_files(folder, FILES | {f"dir/{name}": new for name, new in changes.items()}) / "dir"
    )


def test_loading_puts_up_with_what_is_harmless(tmp_path):
    data = DataDir.load(corpus(tmp_path / "é x"))
    assert list(data.utterances) == ["u1", "u2", "u3"]
    assert data.utterances["u2"] == Utterance("u2", "s1", ("TWO", "WORDS"), "r1", 1.0, 2.25)
    assert [len(read_audio(each)[0]) for each in data.recordings.values()] == [32000, 16000]


def test_loading_refuses_what_would_lose_data(tmp_path):
    with pytest.raises(UserError, match=r"segments:1: u3 is missing from text"):
        DataDir.load(corpus(tmp_path, text="u1 A\nu2 B\n"))


def test_fingerprints_follow_content_and_not_place(tmp_path):
    write_files(tmp_path / "a", {"x.wav": 1, "wav.scp": "u x.wav", "text": "u one"})
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    first = DataDir.load(tmp_path / "a")
    second = DataDir.load(write_files(tmp_path / "b", {"text": "u two"}))
    assert first.audio_fingerprint() == second.audio_fingerprint()
    write_files(tmp_path / "b", {"x.wav": 2})
    assert first.audio_fingerprint() != second.audio_fingerprint()


def test_import_keeps_valid_ids_and_kaldi_reads_the_result(tmp_path, kaldi):
    asrtrain.import_corpus(corpus(tmp_path / "é x"), tmp_path / "out")
    assert table(tmp_path / "out/spk2utt") == {"s1": "u1 u2", "s2": "u3"}
    command = "extract-segments scp:wav.scp segments ark:-"
    command += " | wav-to-duration --read-entire-file ark:- ark,t:-"
    assert kaldi(command, cwd=tmp_path / "out").split() == ["u1", "1", "u2", "1", "u3", "1"]


def test_speakers_1_and_13(tmp_path):
    files = {"a.wav": 1, "wav.scp": "1_a a.wav\n13_a a.wav", "text": "1_a x\n13_a y"}
    source = write_files(tmp_path / "in", {**files, "utt2spk": "13_a 13\n1_a 1"})
    with pytest.raises(UserError, match="speakers are out of order"):
        asrtrain.validate_data(source)
    asrtrain.import_corpus(source, tmp_path / "out")
    assert table(tmp_path / "out/original_ids") == {"1-1_a": "1_a", "13-13_a": "13_a"}
    assert "valid" in asrtrain.validate_data(tmp_path / "out")


def test_commands_can_be_refused(tmp_path):
    source = corpus(tmp_path, **{"wav.scp": f"r1 touch '{tmp_path}/made' |\n"})
    with pytest.raises(UserError, match="--allow-commands"):
        asrtrain.import_corpus(source, tmp_path / "out", allow_commands=False)
    with pytest.raises(UserError, match="--allow-commands"):
        asrtrain.validate_data(source, allow_commands=False)
    assert not (tmp_path / "made").exists()


def test_the_source_is_never_the_output(tmp_path):
    with pytest.raises(UserError, match="never changed"):
        asrtrain.import_corpus(corpus(tmp_path), tmp_path / "dir")


BROKEN = {
    "a.wav": 1,
    "wav.scp": "a a.wav\nb a.wav\nc a.wav\nd gone.wav\nf a.wav\ng a.wav\ng b.wav\n",
    "text": "b x\na x <s>\na x <s>\nc x\nc y\nd x\ne x\ng x\n",
    "utt2spk": "a s\nc s\nd s\ne s\nf s\ng s\n",
    "spk2utt": "s a c d e f\n",
}


def test_validation_reports_everything_at_once(tmp_path, cli):
    done = cli("validate-data", write_files(tmp_path, BROKEN))
    assert done.returncode == 1
    for problem in (
        "text:2: a is out of order",
        "text:2: <s> is reserved",
        "text:3: duplicate id a",
        "text:5: duplicate id c",
        "wav.scp:7: duplicate id g",
        "wav.scp:2: b is missing from utt2spk",
        "text:7: e is missing from wav.scp",
        "wav.scp:5: f is missing from text",
        "wav.scp:4: Cannot read",
        "utt2spk:6: only one of utt2spk and spk2utt gives g to s",
    ):
        assert problem in done.stderr


def test_import_repairs_what_is_safe_and_drops_the_rest(tmp_path):
    source, data = write_files(tmp_path / "in", BROKEN), tmp_path / "out"
    asrtrain.import_corpus(
        source, data, max_dropped=1, test_for=write_files(tmp_path, {"text": "a x"})
    )
    kinds = ["duplicate id", "no audio", "no audio", "no transcript", "duplicate id"]
    assert [kind for _, kind in sorted(dropped(data).items(), key=lambda row: row[0][-1])] == kinds
    assert [key[-1] for key in DataDir.load(data).without_audio] == ["d", "e", "g"]
    assert "2 utterances" in asrtrain.validate_data(data)


@pytest.mark.parametrize("has_ids", [False, True])
def test_any_names_give_ids_in_kaldis_order(has_ids):
    generator = random.Random(0)

    def name():
        return "".join(generator.choices("13a-_ !é\n", k=generator.randrange(4)))

    for _ in range(500):
        candidates = [Candidate(name() or "x", "", None, "", name()) for _ in range(8)]
        ids = assign_ids(candidates, has_ids)
        lines = sorted(f"{key} {speaker}".encode() for key, speaker in ids)
        assert lines == sorted(lines, key=lambda line: line.split()[::-1])
        assert all(len(line.split()) == 2 for line in lines)
        assert len(dict(ids)) == 8
        people = [each.speaker or number for number, each in enumerate(candidates)]
        speakers = [speaker for _, speaker in ids]
        assert (
            len(set(zip(people, speakers, strict=True))) == len(set(people)) == len(set(speakers))
        )


@pytest.mark.parametrize("name", ["wav.scp", "segments", "text", "utt2spk"])
def test_damaged_files_give_a_valid_dir_or_a_message(tmp_path, name):
    generator = random.Random(name)
    source = corpus(tmp_path, **{"wav.scp": "r1 audio/a b.wav\nr2 audio/c.wav\n"})
    content = (source / name).read_bytes()
    for _ in range(50):
        (source / name).write_bytes(damaged(content, generator))
        try:
            asrtrain.import_corpus(source, tmp_path / "out", max_dropped=1, allow_commands=False)
        except UserError:
            continue
        assert "valid" in asrtrain.validate_data(tmp_path / "out")


def test_one_of_a_kind_is_singular(tmp_path):
    data = write_files(tmp_path, {"a.wav": 1, "wav.scp": "a a.wav"})
    assert ": 1 utterance, 1 speaker." in asrtrain.validate_data(data)
