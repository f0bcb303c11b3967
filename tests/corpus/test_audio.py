import random
import shlex
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile

import asrtrain
from asrtrain.base.errors import UserError
from asrtrain.corpus import audio_file
from asrtrain.corpus.audio import AudioSource, probe_audio, read_audio, stream_audio
from asrtrain.runtime.audio_inputs import mono_samples
from tests.corpus.making import damaged, ffmpeg, table, tone, write_audio, write_files


def assert_is_tone(samples, seconds=0.5, tolerance=0.01):
    expected = 32768 * tone(seconds)
    assert (samples.dtype, len(samples)) == (np.float32, len(expected))
    assert np.std(samples - expected) < tolerance * np.std(expected)


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        *(
            ("a.wav", {"subtype": s}, 1e-3)
            for s in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")
        ),
        *(("a.wav", {"subtype": s}, 0.03) for s in ("PCM_U8", "ULAW", "ALAW")),
        *(("a.WAV", {"format": f}, 1e-3) for f in ("WAVEX", "RF64", "W64", "NIST")),
        ("a.wav", {"endian": "BIG"}, 1e-3),
        ("a.raw", {"format": "WAV"}, 1e-3),
        ("a.flac", {}, 1e-3),
        *((name, {}, 0.1) for name in ("a.mp3", "a.ogg")),
        ("a.opus", {"format": "OGG", "subtype": "OPUS"}, 0.15),
    ],
)
def test_formats(tmp_path, name, options, tolerance):
    source = AudioSource(write_audio(tmp_path / "é dir" / name, **options))
    assert_is_tone(read_audio(source)[0], tolerance=tolerance)
    assert probe_audio(source) == (16000, 0.5)


@pytest.mark.parametrize("subtype", ["PCM_16", "FLOAT"])
@pytest.mark.parametrize(
    ("riff", "data"),
    [(0, 0), (36, 0), (2**32 - 1, 2**32 - 1), (0x7FFFF024, 0x7FFFF000), (1036, 1000), (0, None)],
)
def test_sizes_that_a_pipe_or_a_recorder_left(tmp_path, caplog, subtype, riff, data):
    path = write_audio(tmp_path / "a.wav", subtype=subtype)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, 4, riff)
    if data is not None:
        struct.pack_into("<I", content, content.index(b"data") + 4, data)
    path.write_bytes(content)
    assert_is_tone(read_audio(AudioSource(path))[0])
    assert_is_tone(read_audio(AudioSource.parse(f"cat {shlex.quote(str(path))} |"))[0])
    assert not caplog.text


@pytest.mark.parametrize("tail", [b"LIST\4\0\0\0INFO", b"id3 \2\0\0\0ab", b"TAG" + bytes(125)])
def test_metadata_after_the_samples_is_not_audio(tmp_path, tail):
    path = write_audio(tmp_path / "a.wav")
    path.write_bytes(path.read_bytes() + tail)
    assert_is_tone(read_audio(AudioSource(path))[0])


@pytest.mark.parametrize(
    "form", ["-f flac", "-f mp3 -q:a 4", "-f mp3 -b:a 32k", "-f wav -rf64 always"]
)
def test_other_formats_written_to_a_pipe_are_read_to_the_end(tmp_path, form):
    # Noise and then silence, so that a length guessed from the first frames is far too short.
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 16000)
    soundfile.write(tmp_path / "a.wav", np.concatenate([noise, np.zeros(48000)]), 16000)
    (tmp_path / "piped").write_bytes(ffmpeg("-i", tmp_path / "a.wav", *form.split(), "-"))
    source = AudioSource(tmp_path / "piped")
    assert len(read_audio(source)[0]) / 16000 == pytest.approx(4, abs=0.15)
    assert probe_audio(source)[1] == pytest.approx(4, abs=0.15)


@pytest.mark.parametrize("stated", [0xFFFFFFFF, 16000])
def test_a_wav_past_4_gib_is_read_to_its_end(tmp_path, stated):
    content = write_audio(tmp_path / "a.wav").read_bytes()
    with (tmp_path / "a.wav").open("wb") as sparse:
        sparse.write(content[:40] + struct.pack("<I", stated))
        sparse.seek(44 + 2**32)
        sparse.write(content[44:])
    assert_is_tone(read_audio(AudioSource(tmp_path / "a.wav"), None, 2**31 / 16000)[0])


def test_segments_of_a_gsm_wav_which_cannot_seek(tmp_path):
    path = write_audio(tmp_path / "a.wav", 2, 8000, subtype="GSM610")
    found, _ = read_audio(AudioSource(path), None, 1.25, 1.5)
    np.testing.assert_array_equal(found, soundfile.read(path, 12000, dtype="int16")[0][10000:])


@pytest.mark.parametrize(
    ("gains", "mixed"), [([1, -1], 1), ([0.8, -1.2], 1), ([1, 1, -1, -1], 1), ([1, -0.2], 0.4)]
)
def test_channels_in_opposite_phase_do_not_cancel(tmp_path, gains, mixed):
    channels = np.outer(tone(), gains) / mixed
    soundfile.write(tmp_path / "a.wav", channels, 16000)
    assert_is_tone(read_audio(AudioSource(tmp_path / "a.wav"))[0])
    assert_is_tone(mono_samples(channels.T, 16000, 16000))


def test_resampling_upwards_is_announced_once_for_a_folder(tmp_path, caplog):
    for name, rate in {"a.wav": 44100, "b.wav": 8000, "c.wav": 8000}.items():
        list(stream_audio(AudioSource(write_audio(tmp_path / name, rate=rate)), 16000))
    [message] = caplog.messages
    assert "b.wav is at 8000 Hz. It is resampled up to 16000 Hz" in message


def test_stereo_is_averaged_and_resampled(tmp_path):
    left = 2 * tone(rate=44100)
    soundfile.write(tmp_path / "a.wav", np.column_stack([0 * left, left]), 44100)
    assert_is_tone(read_audio(AudioSource(tmp_path / "a.wav"), 16000)[0])


@pytest.mark.parametrize("name", ["a.wav", "a.mp3"])
def test_blocks_join_without_clicks(tmp_path, monkeypatch, name):
    path = write_audio(tmp_path / name, 2)
    monkeypatch.setattr(audio_file, "_BLOCK_SAMPLES", 5000)
    blocks = list(stream_audio(AudioSource(path), 16000))
    assert max(map(len, blocks)) == 5000
    np.testing.assert_allclose(np.concatenate(blocks), 32768 * soundfile.read(path)[0], atol=0.1)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3"])
def test_segments(tmp_path, name):
    source = AudioSource(write_audio(tmp_path / name, 2))
    whole, _ = read_audio(source)
    np.testing.assert_allclose(read_audio(source, None, 1.25, 1.5)[0], whole[20000:24000], atol=30)
    assert len(read_audio(source, None, 1.5, 2.4)[0]) == 8000
    with pytest.raises(UserError, match=r"lasts 2\.00 s"):
        read_audio(source, None, 1.5, 2.6)


def test_a_command_runs_once_for_all_its_segments(tmp_path):
    write_audio(tmp_path / "a.wav")
    source = AudioSource(command=f"cd {shlex.quote(str(tmp_path))}; echo >> runs; cat a.wav")
    parts = [read_audio(source, None, start, start + 0.25)[0] for start in (0, 0.25)]
    assert_is_tone(np.concatenate(parts))
    with pytest.raises(UserError, match="--allow-commands"):
        read_audio(source, allow_commands=False)
    assert (tmp_path / "runs").read_text() == "\n"


def test_faults_name_their_cause(tmp_path, monkeypatch):
    sphere = b"NIST_1A\n   1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    (tmp_path / "shorten.WAV").write_bytes(sphere.ljust(2000))
    (tmp_path / "empty.wav").touch()
    (tmp_path / "words.wav").write_text("not sound")
    soundfile.write(tmp_path / "nan.wav", [0.1, np.nan], 16000, subtype="FLOAT")
    write_audio(tmp_path / "long.wav", 2)
    monkeypatch.setattr(audio_file, "MAX_SECONDS_IN_MEMORY", 1)
    monkeypatch.chdir(tmp_path)
    for entry, cause in {
        "shorten.WAV": "sph2pipe",
        "empty.wav": "is empty",
        "words.wav": "audio",
        "nan.wav": "NaN",
        "long.wav": "Cut it into segments",
        "absent.wav": "No such file",
        ".": "not a file",
        "cat long.wav; echo oh dear >&2; exit 3 |": r"failed \(oh dear\)",
        "echo hello |": "is not audio",
        "(head -c 9000 long.wav; exit 4) | cat |": "exit status 4",
    }.items():
        with pytest.raises(UserError, match=cause):
            read_audio(AudioSource.parse(entry))


@pytest.mark.parametrize("name", ["/a b/it's.flac", "/$(x); y |", "/a\nb.wav", "/caf\udce9.wav"])
def test_any_file_name_survives_wav_scp_as_a_file(name):
    source = AudioSource(Path(name), wav_rate=8000)
    assert source.entry().isprintable()
    assert AudioSource.parse(source.entry()) == source


@pytest.mark.parametrize("kind", ["WAV", "RF64", "NIST", "FLAC", "MP3"])
def test_damaged_files_give_samples_or_a_message(tmp_path, kind):
    content = write_audio(tmp_path / "a", 0.2, format=kind).read_bytes()
    generator = random.Random(kind)
    for _ in range(100):
        (tmp_path / "b").write_bytes(damaged(content, generator, within=120))
        try:
            samples, _ = read_audio(AudioSource(tmp_path / "b"), 16000)
        except UserError as error:
            assert str(tmp_path / "b") in str(error)
        else:
            assert np.isfinite(samples).all()


def test_recordings_in_an_archive_that_kaldi_wrote(tmp_path, kaldi):
    source = write_files(tmp_path / "source", {"a.wav": 1, "b.wav": 0.5, "in": "a a.wav\nb b.wav"})
    kaldi("wav-copy scp:in ark,scp:wav.ark,wav.scp", cwd=source)
    asrtrain.import_corpus(source, data := tmp_path / "data")
    entries = table(data / "wav.scp")
    assert entries["a"] == f"{source}/wav.ark:2"
    assert table(data / "utt2dur") == {"a": "1.000", "b": "0.500"}
    assert_is_tone(read_audio(AudioSource.parse(entries["b"]))[0])
    with pytest.raises(UserError, match="not the start of a WAV"):
        read_audio(AudioSource(source / "wav.ark:3"))
