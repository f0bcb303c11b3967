import json
import os
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch

import asrtrain
from asrtrain import UserError
from asrtrain.base.onnx_runtime import open_session
from asrtrain.features.encoder import EncoderOptions, EncoderStates
from asrtrain.features.feature_set import FeatureSet
from asrtrain.nnet.encoder_export import encoder_as_onnx
from asrtrain.nnet.encoders import Encoder
from tests.features.tiny_encoders import WAV2VEC2_FAMILY, publish
from tests.runtime.conftest import DEMO

RATE = 16000


def noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.05, round(seconds * RATE)).astype(np.float32)


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    model, preprocessor = publish("whisper", folder / "tiny")
    asrtrain.import_encoder(folder / "tiny", folder / "encoder")
    return folder / "encoder", model, preprocessor


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setattr("asrtrain.nnet.encoders.has_fast_bfloat16", lambda device: False)


def stock_states(model, preprocessor, samples):
    """The mean of the top two of four layers, with the audio padded to 30 s."""
    mel = preprocessor(samples, sampling_rate=RATE, return_tensors="pt").input_features
    with torch.no_grad():
        found = (encoder := model.get_encoder())(mel, output_hidden_states=True)
        mean = (encoder.layer_norm(found.hidden_states[3]) + found.last_hidden_state) / 2
    return mean[0, : len(samples) // 320].numpy()


def test_unpadded_whisper_is_the_stock_encoder_on_a_full_window(whisper):
    expected = stock_states(*whisper[1:], noise(30))
    np.testing.assert_allclose(Encoder(whisper[0], "cpu")(noise(30)), expected, atol=2e-3)
    card = json.loads((whisper[0] / "encoder.json").read_text())
    assert (card["name"], card["licence"], card["layer"], card["dim"]) == ("tiny", "mit", 4, 64)


@pytest.mark.slow
def test_a_model_from_the_hub_gains_from_the_recorded_padding(tmp_path, monkeypatch):
    import transformers

    name = "openai/whisper-tiny"
    assert "licence apache-2.0" in asrtrain.import_encoder(name, tmp_path)
    assert len(json.loads((tmp_path / "encoder.json").read_text())["revision"]) == 40
    model = transformers.WhisperModel.from_pretrained(name, dtype=torch.float32)
    monkeypatch.syspath_prepend(DEMO)
    runpy.run_path(str(DEMO / "prepare.py"))["make_data_dir"](range(40, 41), tmp_path / "speech")
    samples = soundfile.read(min((tmp_path / "speech/wav").iterdir()), dtype="float32")[0]
    samples = samples[: len(samples) // 320 * 320] * (0.05 / samples.std())
    expected = stock_states(model, transformers.AutoFeatureExtractor.from_pretrained(name), samples)
    states = (encoder := Encoder(tmp_path, "cpu"))(samples)
    encoder._network.padding = encoder._network.padding[:, :, :0]
    assert (states - expected).std() < 0.75 * (encoder(samples) - expected).std()
    monkeypatch.setattr("asrtrain.nnet.encoders.has_fast_bfloat16", lambda device: True)
    assert (Encoder(tmp_path, "cpu")(samples) - states).std() < 0.05 * states.std()


@pytest.mark.parametrize("kind", WAV2VEC2_FAMILY)
def test_the_wav2vec2_family_gives_the_chosen_layers_states(tmp_path, kind):
    model, preprocessor = publish(kind, tmp_path / "model")
    asrtrain.import_encoder(tmp_path / "model", tmp_path / "encoder", layer=2)
    samples = noise(1)
    given = preprocessor(np.pad(samples, (0, 80)), sampling_rate=RATE, return_tensors="pt")
    with torch.no_grad():
        expected = model.base_model(given.input_values, output_hidden_states=True).hidden_states[2]
        if model.config.do_stable_layer_norm:
            expected = model.base_model.encoder.layer_norm(expected)
    found = Encoder(tmp_path / "encoder", "cpu")(samples)
    assert found.shape == (50, 32)
    np.testing.assert_allclose(found, expected[0], atol=1e-4)


@pytest.mark.parametrize("kind", ["whisper", "wavlm", "mms"])
def test_onnx_gives_the_same_states(tmp_path, kind, monkeypatch):
    publish(kind, tmp_path / kind)
    asrtrain.import_encoder(tmp_path / kind, folder := tmp_path / "encoder", layer=2)
    on_torch, errors = Encoder(folder, "cpu"), []
    for tolerance in (0, 1) if kind == "whisper" else (0,):
        monkeypatch.setattr("asrtrain.nnet.encoder_export._INT8_TOLERANCE", tolerance)
        session = open_session(encoder_as_onnx(folder))
        for samples in (noise(0.04), noise(16)):
            (found,), expected = session.run(None, {"samples": samples}), on_torch(samples)
            errors.append((found - expected).std() / expected.std())
    assert max(errors[:2]) < 1e-4
    assert all(1e-3 < in_int8 < 0.05 for in_int8 in errors[2:])


def test_any_length_level_and_block_size_gives_the_same_frames(whisper):
    extractor = EncoderOptions.of(whisper[0]).extractor()
    for seconds in (0, 0.001, 0.5, 41.01):
        samples = 32768 * noise(seconds)
        whole = extractor(samples, "key")
        assert whole.shape == (-(-len(samples) // 320), 64)
        streamed = list(extractor.stream(np.array_split(samples / 100, 7), "key"))
        np.testing.assert_allclose(np.concatenate([whole[:0], *streamed]), whole, atol=2e-3)


def test_a_long_recording_is_cut_in_its_pauses_and_read_little_ahead(whisper):
    samples = noise(100)
    samples[7 * RATE : round(7.3 * RATE)] = 0
    blocks = iter(np.split(samples, 100))
    assert len(next(EncoderOptions.of(whisper[0]).extractor().stream(blocks, "key"))) == 357
    assert len(list(blocks)) > 80


@pytest.fixture
def data(tmp_path):
    (tmp_path / "corpus/s").mkdir(parents=True)
    for number in range(45):
        soundfile.write(tmp_path / f"corpus/s/{number}.wav", noise(0.2, number)[::2], RATE // 2)
        (tmp_path / f"corpus/s/{number}.txt").write_text("a b")
    asrtrain.import_corpus(tmp_path / "corpus", tmp_path / "data")
    return tmp_path / "data"


def test_a_stopped_run_goes_on_and_any_jobs_give_the_same_bytes(whisper, data, monkeypatch, caplog):
    out, encoded, encode = data.parent / "out", [], EncoderStates.__call__

    def counting(self, samples, key):
        encoded.append(key)
        if len(encoded) == 35:
            raise KeyboardInterrupt
        return encode(self, samples, key)

    with monkeypatch.context() as patch, caplog.at_level("INFO"):
        patch.setattr(EncoderStates, "__call__", counting)
        with pytest.raises(KeyboardInterrupt):
            asrtrain.make_feats(whisper[0], data, out, nj=1)
        asrtrain.make_feats(whisper[0], data, out, nj=1)
    assert len(encoded) == 35 + 15 and "will take about" in caplog.text
    asrtrain.make_feats(whisper[0], data, data.parent / "other", nj=2)
    features = FeatureSet(out)
    assert features.fingerprints == FeatureSet(data.parent / "other").fingerprints
    assert (set(features.num_frames.values()), features.frame_shift) == ({10}, 0.02)
    assert (out / "text").read_text() == (data / "text").read_text()
    assert sorted(path.name for path in (out / "feats").iterdir()) == [
        "cmvn.ark",
        *(f"shard.{n}.ark" for n in (1, 2, 3)),
    ]


def test_features_that_would_not_fit_are_refused_at_once(whisper, data, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=30_000))
    with pytest.raises(UserError, match="Make room"):
        asrtrain.make_feats(whisper[0], data, data.parent / "out")


def test_what_is_no_safe_speech_encoder_is_refused_and_nothing_is_written(tmp_path):
    def refused(message, **options):
        with pytest.raises(UserError, match=message):
            asrtrain.import_encoder(source, tmp_path / "encoder", **options)
        assert not (tmp_path / "encoder").exists()

    (source := tmp_path / "model").mkdir()
    refused("has no config.json")
    for content, message in [
        ('{"model_type": "gpt2"}', "gpt2, not a speech"),
        ("{", "Cannot load"),
    ]:
        (source / "config.json").write_text(content)
        refused(message)
    model, _ = publish("hubert", source)
    refused("has 4 layers", layer=5)
    weights = source / "model.safetensors"
    safetensors.torch.save_file(dict(list(model.state_dict().items())[:3]), weights)
    refused("lack")
    weights.write_bytes(weights.read_bytes()[:-9])
    refused("Cannot load")
    weights.unlink()
    torch.save(model.state_dict(), source / "pytorch_model.bin")
    refused("as safetensors")


def test_without_the_hub_there_is_one_message(cli, tmp_path):
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "cache")}
    done = cli("import-encoder", "openai/whisper-tiny", tmp_path / "encoder", env=offline)
    assert done.returncode == 1 and done.stderr.count("\n") == 1
    assert "cannot be reached" in done.stderr
