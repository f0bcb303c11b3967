import pytest

import asrtrain
from asrtrain.base.errors import UserError
from asrtrain.corpus.data_dir import DataDir
from tests.corpus.making import table, write_files


def data_dir(folder, speakers, each=10, seconds=5, **more):
    keys = {f"s{s:03}-{n:02}": f"s{s:03}" for s in range(speakers) for n in range(each)}
    files = {"utt2spk": "{speaker}", "text": "x", "utt2dur": str(seconds), **more}
    lines = {
        name: "".join(f"{k} {form.format(key=k, speaker=s)}\n" for k, s in keys.items())
        for name, form in files.items()
    }
    return write_files(folder / "all", lines)


def split(data, **options):
    asrtrain.split_data(data, data.parent / "rest", data.parent / "cv", **options)
    return DataDir.load(data.parent / "rest"), DataDir.load(data.parent / "cv")


def test_speakers_are_disjoint_and_seeded(tmp_path, caplog):
    data = data_dir(tmp_path, 40)
    rest, cv = split(data)
    assert (len(rest.utterances), len(cv.utterances)) == (360, 40)
    assert not rest.speakers.keys() & cv.speakers.keys()
    assert not caplog.text
    assert split(data, seed=1)[1].speakers != cv.speakers
    assert split(data)[1].speakers == cv.speakers


@pytest.mark.parametrize("segments", [{}, {"kaldi/segments": "u a 0 0.4\nv b 0 0.4\n"}])
def test_each_recording_keeps_its_file_and_channel(tmp_path, segments):
    files = {"a.wav": 0.5, "b.wav": 0.6, "kaldi/wav.scp": "a a.wav\nb b.wav\n", **segments}
    for name in "call", "renamed":
        channels = {"kaldi/reco2file_and_channel": f"a {name} A\nb {name} B\nunused x A\n"}
        asrtrain.import_corpus(write_files(tmp_path, files | channels) / "kaldi", tmp_path / "all")
        for part in split(tmp_path / "all", fraction=0.5):
            (key,) = part.recordings
            assert table(part.path / "reco2file_and_channel") == {key: f"{name} {key.upper()}"}


def test_a_hundred_hours_give_two(tmp_path):
    assert len(split(data_dir(tmp_path, 200, seconds=180))[1].speakers) == 4


@pytest.mark.parametrize(
    ("speakers", "each", "reason"), [(1, 30, "too few"), (3, 10, "too few"), (30, 1, "no speaker")]
)
def test_utterances_stand_in_for_speakers(tmp_path, caplog, speakers, each, reason):
    assert len(split(data_dir(tmp_path, speakers, each))[1].utterances) == 3
    assert reason in caplog.text


def test_one_of_three_voices_is_not_lost_even_if_it_says_little(tmp_path):
    data = data_dir(tmp_path, 3, each=20)
    keys = DataDir.load(data).utterances
    (data / "utt2dur").write_text("".join(f"{key} {1 if 's001' in key else 5}\n" for key in keys))
    for seed in range(5):
        assert len(split(data, seed=seed)[0].speakers) == 3
    rest, held_out = split(data, fraction=0.45)[:2]
    assert not rest.speakers.keys() & held_out.speakers.keys()


def test_recordings_stay_whole_if_they_can(tmp_path, caplog):
    data = data_dir(tmp_path, 10, utt2spk="one", segments="{speaker} 0 5")
    assert len({each.recording for each in split(data)[1].utterances.values()}) == 1
    assert "recordings are held out" in caplog.text


def test_a_list_of_speakers(tmp_path):
    data = data_dir(tmp_path, 3)
    write_files(tmp_path, {"good": "s002\r\n", "bad": "s001\ns02\n"})
    assert list(split(data, speakers=tmp_path / "good")[1].speakers) == ["s002"]
    with pytest.raises(UserError, match=r"bad:2: .* no speaker s02\. Did you mean s002"):
        split(data, speakers=tmp_path / "bad")


def test_features_are_carried(tmp_path):
    data = data_dir(tmp_path, 10, **{"feats.scp": "/f.ark:{key}", "utt2num_frames": "500"})
    write_files(data, {"cmvn.scp": "".join(f"s{s:03} /c.ark:{s}\n" for s in range(10))})
    for part in split(write_files(data, {"frame_shift": "0.01\n", "feats.conf": "--dither=0\n"})):
        assert table(part.path / "feats.scp") == {key: f"/f.ark:{key}" for key in part.utterances}
        assert table(part.path / "cmvn.scp").keys() == part.speakers.keys()
        assert (part.path / "frame_shift").read_text() == "0.01\n"
        assert (part.path / "feats.conf").read_text() == "--dither=0\n"


def test_features_made_afterwards_stay_until_the_split_changes(tmp_path):
    data = data_dir(tmp_path, 20)
    _, cv = split(data)
    write_files(cv.path, {"feats.scp": "".join(f"{key} f.ark:0\n" for key in cv.utterances)})
    written = (cv.path / "text").stat().st_mtime_ns
    split(data)
    assert (cv.path / "text").stat().st_mtime_ns == written
    split(data_dir(tmp_path, 20, text="corrected"))
    assert (cv.path / "feats.scp").exists()
    split(data, seed=1)
    assert not (cv.path / "feats.scp").exists()


def test_a_test_sets_transcripts_without_audio_are_not_lost_silently(tmp_path, caplog):
    files = {"a.wav": 1, "a.txt": "x", "b.wav": 1, "b.txt": "y", "c.txt": "z"}
    source, training = write_files(tmp_path / "in", files), data_dir(tmp_path, 1)
    asrtrain.import_corpus(source, tmp_path / "test", test_for=training, max_dropped=1)
    split(tmp_path / "test")
    assert "1 transcript without audio, which neither part gets" in caplog.text


def test_refusals(tmp_path):
    data = data_dir(tmp_path, 1, 1)
    with pytest.raises(UserError, match="one utterance"):
        split(data)
    with pytest.raises(UserError, match="never changed"):
        asrtrain.split_data(data, data, tmp_path / "cv")
