import logging
import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from asrtrain.base.errors import UserError
from asrtrain.features.cmvn import CmvnStats
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.options import FbankOptions
from asrtrain.steps.import_corpus import import_corpus
from asrtrain.steps.make_features import make_fbank, make_mfcc
from asrtrain.tables.codecs import DOUBLE_MATRIX, MATRIX
from asrtrain.tables.objects import reading_object
from asrtrain.tables.reading import read_archive
from tests.conftest import ROOT
from tests.features.signals import make_data_dir, vowel


@pytest.fixture
def data(tmp_path):
    """Enough utterances for three archives, with both speakers in the middle one."""
    recordings = {
        f"s{n % 2}-{n:02}": (vowel(0.2 + n / 500, pitch=100 + n), 16000) for n in range(45)
    }
    return make_data_dir(tmp_path / "my données", recordings)


def products(data):
    files = [*data.glob("feats/*"), *data.glob("[a-z]*")]
    return {path.name: path.read_bytes() for path in files if path.is_file()}


@pytest.mark.parametrize("compress", [False, True])
def test_any_number_of_jobs_writes_the_same_bytes(data, compress):
    results = []
    for jobs in (1, 2, 50):
        make_fbank(data, nj=jobs, compress=compress)
        results.append(products(data))
        shutil.rmtree(data / "feats")
    assert results[0] == results[1] == results[2]
    assert "shard.3.ark" in results[0]


@pytest.mark.slow
def test_a_runner_writes_the_same_bytes(data):
    make_fbank(data)
    expected = products(data)
    shutil.rmtree(data / "feats")
    make_fbank(data, nj=2, cmd=str(ROOT / "utils" / "run.pl"))
    assert products(data) == expected


@pytest.mark.parametrize("compress", [False, True])
def test_kaldi_takes_our_features_statistics_and_conf(kaldi, data, compress):
    make_mfcc(data, config=ROOT / "conf" / "mfcc.conf", dither=0, compress=compress)
    kaldi(
        "apply-cmvn --norm-vars --utt2spk=ark:utt2spk scp:cmvn.scp scp:feats.scp ark:normal.ark && "
        "compute-cmvn-stats scp:feats.scp global && copy-matrix global_cmvn.stats /dev/null && "
        "compute-mfcc-feats --config=feats.conf scp:wav.scp ark:theirs.ark",
        cwd=data,
    )
    lengths = kaldi("feat-to-len scp:feats.scp ark,t:-", cwd=data)
    assert lengths.split() == (data / "utt2num_frames").read_text().split()
    features, theirs = FeatureSet(data), dict(read_archive(data / "theirs.ark", MATRIX))
    normal = dict(read_archive(data / "normal.ark", MATRIX))
    for key in features.keys:
        ours = features.read(key)
        np.testing.assert_allclose(ours, theirs[key], atol=2 if compress else 5e-3)
        ours = features.speaker_stats(key).apply(ours, norm_vars=True)
        np.testing.assert_allclose(ours, normal[key], atol=1e-4)
    for name in ("global", "global_cmvn.stats"):
        with reading_object(data / name) as reader:
            stats = reader.matrix()
        np.testing.assert_allclose(
            CmvnStats.of(np.concatenate(list(map(features.read, features.keys)))).matrix,
            stats,
            rtol=1e-5,
            atol=0.01,
        )


def test_a_rerun_skips_what_is_current_and_redoes_what_is_stale(data):
    make_fbank(data)
    first, written = FeatureSet(data).fingerprints, (data / "feats.scp").stat().st_mtime_ns
    make_fbank(data, nj=7)
    with pytest.raises(UserError, match="num-mel-bins"):
        make_fbank(data, num_mel_bins=900)
    assert (data / "feats.scp").stat().st_mtime_ns == written
    make_mfcc(data)
    assert (FeatureSet(data).type.kind, FeatureSet(data).type.dim) == ("mfcc", 13)
    make_fbank(data, seed=1)
    assert FeatureSet(data).fingerprints != first
    make_fbank(data)
    assert FeatureSet(data).fingerprints == first


def test_audio_that_is_edited_in_place_is_noticed_and_audio_that_is_touched_is_not(tmp_path):
    data = make_data_dir(tmp_path / "data", {"a-1": (np.tile(vowel(), 8), 16000)})
    (audio,) = Path(f"{data} audio").glob("*.wav")
    make_fbank(data)
    first, written = FeatureSet(data).read("a-1"), (data / "feats.scp").stat().st_mtime_ns
    for note_is_lost in (False, True):  # Release 1.0.0 kept none.
        audio.touch()
        if note_is_lost:
            (data / ".features.contents").unlink()
        make_fbank(data)
        assert (data / "feats.scp").stat().st_mtime_ns == written
    before = audio.stat()
    with audio.open("r+b") as stream:  # a bleep, away from the start, the middle and the end
        stream.seek(16000)
        stream.write(bytes(3200))
    os.utime(audio, ns=(before.st_atime_ns, before.st_mtime_ns))
    make_fbank(data)
    changed = np.flatnonzero((FeatureSet(data).read("a-1") != first).any(axis=1))
    assert (changed[0], changed[-1]) == (48, 59)


@pytest.mark.parametrize("table", ["wav.scp", "feats.scp"])
def test_audio_that_failed_for_a_passing_cause_is_tried_again(tmp_path, monkeypatch, table):
    source = make_data_dir(tmp_path / "source", dict.fromkeys(["a-1", "a-2"], (vowel(), 16000)))
    first, second = (source / "wav.scp").read_text().splitlines()
    (source / "wav.scp").write_text(f"{first}\na-2 $READER {shlex.quote(second[4:])} |\n")
    data = source if table == "feats.scp" else tmp_path / "data"

    def run(reader):
        monkeypatch.setenv("READER", reader)
        if data == source:
            make_fbank(data, max_dropped=1)
        else:
            import_corpus(source, data, max_dropped=1)
        return len((data / table).read_text().splitlines()), (data / table).stat().st_mtime_ns

    failed = run("false")
    assert failed[0] == 1 and run("false") == failed
    assert run("cat")[0] == 2


def test_the_features_of_a_kaldi_dir_are_backed_up(data):
    (data / "feats.scp").write_text("Kaldi's")
    make_fbank(data)
    make_fbank(data, num_mel_bins=20)
    assert [path.read_text() for path in data.glob("backup*/*")] == ["Kaldi's"]


def test_features_outlive_a_rerun_with_the_audio_gone(data):
    make_fbank(data)
    before = products(data)
    shutil.rmtree(f"{data} audio")
    with pytest.raises(UserError, match=r"(?s)None of the 45 recordings.*s0-00\.wav"):
        make_fbank(data)
    assert products(data) == before


def test_a_copied_dir_uses_its_own_features(data):
    make_fbank(data)
    original = FeatureSet(data).fingerprints
    copy = shutil.copytree(data, data.with_name("copy"))
    make_mfcc(data)
    features = FeatureSet(copy)
    assert (features.type.kind, features.type.dim, features.fingerprints) == ("fbank", 23, original)
    make_fbank(copy)
    assert str(data) not in (copy / "feats.scp").read_text() + (copy / "cmvn.scp").read_text()
    assert FeatureSet(copy).fingerprints == original


def test_odd_audio_is_used_or_listed(tmp_path, data):
    whole = next(tmp_path.glob("*audio/s0-00.wav")).read_bytes()
    usable = {"a-40ms": (vowel(0.04), 16000), "a-cut": whole[:3001]}
    usable["a-silent"] = (np.zeros(800, np.int16), 16000)
    hopeless = {"b-10ms": (vowel(0.01), 16000), "b-empty": b"", "b-header": whole[:44]}
    odd = make_data_dir(tmp_path / "odd", usable | hopeless)
    with pytest.raises(UserError, match=r"(?s)3 of 6 utterances.*b-empty.*--max-dropped"):
        make_fbank(odd)
    assert not (odd / "feats.scp").exists()
    make_fbank(odd, max_dropped=0.5, dither=0)
    assert FeatureSet(odd).num_frames == {"a-40ms": 2, "a-cut": 7, "a-silent": 3}
    reasons = dict(line.split(" ", 1) for line in (odd / "feats.dropped").read_text().splitlines())
    assert list(reasons) == list(hopeless)
    assert "too short" in reasons["b-10ms"]
    make_fbank(odd, max_dropped=1, min_duration=0.06)
    assert FeatureSet(odd).keys == ["a-cut"]


def test_the_rate_follows_the_corpus_and_passes_to_other_dirs(tmp_path, data, caplog):
    caplog.set_level(logging.INFO, "asrtrain")
    rates = {"a-1": 44100, "a-2": 22050, "a-3": 22050, "a-4": 8000}
    mixed = make_data_dir(tmp_path / "mixed", {k: (vowel(rate=r), r) for k, r in rates.items()})
    make_fbank(mixed)
    features = FeatureSet(mixed)
    assert (features.type.options.sample_rate, set(features.num_frames.values())) == (22050, {28})
    assert features.frame_shift == pytest.approx(220 / 22050)
    assert "1 utterance down to 22050 Hz" in caplog.text and "a-4 (8000 Hz)" in caplog.text
    make_fbank(data, config=mixed / "feats.conf")
    assert FeatureSet(data).type.options == features.type.options


@pytest.mark.parametrize(("rate", "flag"), [(8000, "allow-downsample"), (32000, "allow-upsample")])
def test_a_given_rate_needs_leave_to_resample(data, rate, flag):
    with pytest.raises(UserError, match=f"s0-00.wav is at 16000 Hz.*--{flag}"):
        make_fbank(data, sample_frequency=rate)
    make_fbank(data, sample_frequency=rate, **{flag: True})
    assert FeatureSet(data).num_frames["s0-00"] == 18


def test_segments_do_not_run_their_command_once_each(tmp_path):
    samples, runs = vowel(3), tmp_path / "runs"
    data = make_data_dir(tmp_path / "data", {"r": (samples, 16000)})
    (data / "wav.scp").write_text(f"r echo run >> {runs}; cat '{data} audio/r.wav' |\n")
    (data / "segments").write_text("".join(f"u{n} r {n / 4} {n / 4 + 0.5}\n" for n in range(10)))
    (data / "utt2spk").write_text("".join(f"u{n} s\n" for n in range(10)))
    with pytest.raises(UserError, match="--allow-commands"):
        make_fbank(data, allow_commands=False)
    assert not runs.exists()
    make_fbank(data)
    assert len(runs.read_text().split()) <= 2  # one to learn the rate
    expected = FbankOptions().extractor()(samples[12000:20000], "u3")
    np.testing.assert_array_equal(FeatureSet(data).read("u3"), expected)


def test_the_command_line_loads_a_kaldi_conf(cli, data):
    conf = data / "hires.conf"
    conf.write_text("--use-energy=false # C0\n--num_ceps=20\n--high-freq=-400\n--channel=-1\n")
    done = cli("make-mfcc", "--config", conf, data)
    assert (done.returncode, done.stdout) == (0, "")
    assert dict(read_archive(data / "feats/cmvn.ark", DOUBLE_MATRIX))["s1"].shape == (2, 21)
