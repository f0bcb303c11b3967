import numpy as np
import pytest
import soundfile

from asrtrain.base.errors import UserError
from asrtrain.features.dither import dithered
from asrtrain.features.options import FbankOptions, MfccOptions
from asrtrain.features.transforms import add_deltas, cepstra
from asrtrain.tables.codecs import MATRIX
from asrtrain.tables.reading import read_archive
from tests.features.make_references import CASES, REFERENCES, command_of, key_of, options_of
from tests.features.signals import vowel
from tests.tables.samples import write


def assert_close(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, np.float32)
    np.testing.assert_allclose(found, expected, rtol=0, atol=5e-3)


@pytest.mark.parametrize(("kind", "flags"), CASES)
def test_features_match_those_that_kaldi_made(kind, flags):
    expected = dict(read_archive(REFERENCES / f"{kind}.ark", MATRIX))[key_of(flags)]
    options = options_of(kind, flags)
    found = options.extractor()(vowel(rate=options.sample_rate), "key")
    if "use-log-fbank=false" in flags:
        found, expected = np.log1p(found), np.log1p(expected)
    assert_close(found, expected)


@pytest.mark.parametrize("kind", ["fbank", "mfcc"])
@pytest.mark.parametrize("flags", ["use-energy=true", "snip-edges=false"])
def test_any_length_matches_kaldi(kaldi, tmp_path, kind, flags):
    lengths = [79, 80, 130, 399, 400, 559, 560, 640, 81920, 100_000]
    signals = {str(length): vowel(7)[1000 : 1000 + length] for length in lengths}
    for key, samples in signals.items():
        soundfile.write(tmp_path / f"{key}.wav", samples, 16000)
    (tmp_path / "wav.scp").write_text("".join(f"{key} {key}.wav\n" for key in signals))
    kaldi(f"{command_of(kind, flags)} > a.ark", cwd=tmp_path)
    expected = dict(read_archive(tmp_path / "a.ark", MATRIX))
    extractor = options_of(kind, flags).extractor()
    for key, samples in signals.items():
        assert_close(extractor(samples, key), expected[key].reshape(-1, extractor.dim))


def test_dither_gives_silence_the_level_that_it_has_in_kaldi(kaldi, tmp_path):
    silence = np.zeros(320_000, np.int16)
    soundfile.write(tmp_path / "a.wav", silence, 16000)
    kaldi("echo a a.wav | compute-fbank-feats scp:- ark:a.ark", cwd=tmp_path)
    [(_, expected)] = read_archive(tmp_path / "a.ark", MATRIX)
    found = FbankOptions().extractor()(silence, "a")
    np.testing.assert_allclose(found.mean(axis=0), expected.mean(axis=0), atol=0.12)
    np.testing.assert_allclose(found.std(axis=0), expected.std(axis=0), atol=0.12)


def test_dither_is_white_and_gaussian():
    noise = dithered(np.zeros(400_000, np.float32), 2.0, seed=5, position=0) / 2
    moments = [np.mean(noise**power) for power in (1, 2, 3, 4)]
    np.testing.assert_allclose(moments, [0, 1, 0, 3], atol=0.04)
    assert max(abs(np.mean(noise[lag:] * noise[:-lag])) for lag in range(1, 20)) < 0.008


def test_dither_depends_on_the_seed_and_the_key_alone():
    runs = [(0, "a"), (0, "b"), (1, "a"), (0, "a")]
    found = [FbankOptions(seed=seed).extractor()(vowel(), key).tobytes() for seed, key in runs]
    assert (len(set(found)), found[0]) == (3, found[3])


@pytest.mark.parametrize(
    "flags",
    ["dither=1", "dither=1 snip-edges=false", "frame-shift=70 snip-edges=0"],
)
def test_streaming_gives_the_same_frames_however_the_audio_is_cut(flags):
    extractor, random = options_of("fbank", flags).extractor(), np.random.default_rng(0)
    for _ in range(20):
        samples = vowel(random.uniform(0.05, 0.4))
        blocks = np.split(samples, np.sort(random.integers(len(samples), size=random.integers(60))))
        streamed = np.concatenate(list(extractor.stream(blocks, "key")))
        np.testing.assert_array_equal(streamed, extractor(samples, "key"))


def test_streaming_reads_little_ahead():
    blocks = iter([vowel()] * 100)
    next(FbankOptions().extractor().stream(blocks, "key"))
    assert len(list(blocks)) == 99


@pytest.mark.parametrize(
    "flags",
    [
        "num-mel-bins=500",
        "high-freq=9000",
        "low-freq=8000",
        "frame-length=0.025",
        "frame-shift=0.01",
        "vtln-low=10 vtln-warp=0.9",
        "num-ceps=24",
    ],
)
def test_impossible_options_are_named(flags):
    with pytest.raises(UserError, match=flags.split("=")[0]):
        options_of("mfcc", flags).extractor()


@pytest.mark.parametrize("frames", [1, 3, 20])
def test_deltas_match_kaldi(kaldi, tmp_path, frames):
    matrix = np.random.default_rng(0).normal(size=(frames, 4)).astype(np.float32)
    write(f"ark:{tmp_path}/in.ark", MATRIX, {"a": matrix})
    for command, found in {
        "add-deltas": add_deltas(matrix),
        "add-deltas --delta-order=3 --delta-window=1": add_deltas(matrix, 3, 1),
    }.items():
        kaldi(f"{command} ark:in.ark ark:out.ark", cwd=tmp_path)
        assert_close(found, dict(read_archive(tmp_path / "out.ark", MATRIX))["a"])


def test_cepstra_of_filterbanks_are_kaldis_mfccs():
    log_mel = dict(read_archive(REFERENCES / "fbank.ark", MATRIX))["defaults"]
    expected = dict(read_archive(REFERENCES / "mfcc.ark", MATRIX))["cepstral-lifter=0"]
    assert_close(cepstra(log_mel, 13)[:, 1:], expected[:, 1:])


def test_no_samples_give_no_frames():
    empty = MfccOptions(snip_edges=False).extractor()(np.zeros(0), "key")
    assert add_deltas(empty).shape == (0, 39)
