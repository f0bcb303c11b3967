"""The simulation on filterbanks, beside the filterbanks of audio that was really changed."""

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve

import asrtrain
from asrtrain import UserError
from asrtrain.features.options import FbankOptions, PipelineOptions
from asrtrain.loading.options import RoomOptions
from asrtrain.loading.room_sounds import add_rooms
from asrtrain.loading.rooms import Rooms
from tests.tasks.frame_corpus import make_frame_corpus, open_examples

RATE = 16000
FBANK = FbankOptions().extractor()
RNG = np.random.default_rng(0)
BURST = np.concatenate([RNG.normal(0, 3000, RATE // 2), np.zeros(RATE)]).astype(np.float32)
CLEAN = FBANK(BURST, "")


def draws(rooms, count=60):
    return [rooms(CLEAN, np.random.default_rng(seed)) for seed in range(count)]


def simulated(**chances):
    return draws(Rooms(RoomOptions(**chances), 0.01, lambda rng: CLEAN))


def test_noise_is_added_at_0_to_25_db():
    power = np.exp(CLEAN.astype(float)).sum()
    snrs = [
        10 * np.log10(power / (np.exp(x.astype(float)).sum() - power))
        for x in simulated(noise_chance=1)
    ]
    assert -0.1 < min(snrs) < 3 and 22 < max(snrs) < 25.1


def test_a_narrow_band_keeps_the_low_bins_and_empties_the_high():
    for features in simulated(narrow_band_chance=1):
        np.testing.assert_allclose(features[:, :14], CLEAN[:, :14], atol=1e-4)
        assert features[:45, -1].mean() < CLEAN[:45, -1].mean() - 6


def test_the_band_is_as_narrow_in_hertz_at_any_sample_rate():
    rooms = Rooms(RoomOptions(narrow_band_chance=1), 0.01, lambda rng: CLEAN, sample_rate=8000)
    below = round(0.8 * CLEAN.shape[1])  # 2.5 kHz, on the mel scale up to 4 kHz
    for features in draws(rooms):
        np.testing.assert_allclose(features[:, :below], CLEAN[:, :below], atol=1e-4)


def test_the_chance_decides_how_many_utterances_change():
    assert 10 < sum(x is not CLEAN for x in simulated(reverb_chance=0.3)) < 26


@pytest.fixture
def examples(tmp_path):
    (tmp_path / "corpus").mkdir()
    soundfile.write(tmp_path / "corpus/a.wav", BURST / 32768, RATE)
    (tmp_path / "corpus/a.txt").write_text("a")
    asrtrain.import_corpus(tmp_path / "corpus", tmp_path / "data")
    asrtrain.make_fbank(tmp_path / "data")
    (tmp_path / "sounds").mkdir()
    return open_examples(tmp_path / "data", PipelineOptions())


def test_a_users_impulse_response_gives_the_decay_of_true_convolution(examples, tmp_path):
    response = RNG.normal(0, 0.01, RATE) * np.logspace(0, -3, RATE)
    response[0] = 0.5
    soundfile.write(tmp_path / "sounds/hall.wav", np.pad(response, (300, 0)), RATE, "FLOAT")
    inputs = add_rooms(examples, RoomOptions(reverb_chance=1, room_responses=tmp_path / "sounds"))
    true = FBANK(fftconvolve(BURST, response / np.linalg.norm(response))[: len(BURST)], "")
    errors = [np.abs((x - true).mean(axis=1))[10:120].mean() for x in draws(examples.rooms)]
    assert 20 < sum(error < 0.5 for error in errors) < 40
    assert list(inputs) == ["the room responses"]


def test_a_users_noise_shows_in_its_own_bin(examples, tmp_path):
    hum = 0.1 * np.sin(2 * np.pi * 1000 * np.arange(RATE // 4) / RATE)
    soundfile.write(tmp_path / "sounds/hum.flac", hum, RATE)
    add_rooms(examples, RoomOptions(noise_chance=1, noises=tmp_path / "sounds"))
    peak = FBANK(32768 * hum, "").mean(axis=0).argmax()
    assert 20 < sum(x[60:].mean(axis=0).argmax() == peak for x in draws(examples.rooms)) < 42

    soundfile.write(tmp_path / "sounds/empty.wav", np.zeros(100), RATE)
    with pytest.raises(UserError, match=r"empty\.wav has no sound"):
        add_rooms(examples, RoomOptions(noise_chance=1, noises=tmp_path / "sounds"))


def test_a_users_sounds_are_never_ignored(tmp_path):
    examples = open_examples(make_frame_corpus(tmp_path).train, PipelineOptions())
    with pytest.raises(UserError, match="need log filterbanks from make-fbank"):
        add_rooms(examples, RoomOptions(noise_chance=1, noises=tmp_path))
    with pytest.raises(UserError, match="--noise-chance is 0"):
        add_rooms(examples, RoomOptions(reverb_chance=1, noises=tmp_path))
    with pytest.raises(UserError, match="--reverb-chance is 0"):
        add_rooms(examples, RoomOptions(noise_chance=1, room_responses=tmp_path))
