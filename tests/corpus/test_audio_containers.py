"""Joined files, videos and damaged packets: no sound is cut or moved without a word."""

import random
from fractions import Fraction

import av
import numpy as np
import pytest

import asrtrain
from asrtrain.base.errors import UserError
from asrtrain.corpus import audio_bytes
from asrtrain.corpus.audio import AudioSource, read_audio
from tests.corpus.making import damaged, dropped, table, tone, write_audio, write_files

RATE = 16000
CODECS = {".m4a": "aac", ".mp4": "aac", ".mts": "mp2", ".mkv": "flac", ".aac": "aac", ".mp3": "mp3"}
CODECS |= {".avi": "pcm_s16le", ".flv": "aac"}


def write_container(path, starts=(0,), video=False, tracks=1, rate=RATE, **options):
    """A second of tone at each start, and perhaps a picture from time 0."""
    with av.open(str(path), "w", container_options=options) as container:
        streams = [
            container.add_stream(CODECS[path.suffix], rate, layout="mono") for _ in range(tracks)
        ]
        if video:
            pictures = container.add_stream("mpeg4", 25, width=16, height=16)
            picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            for picture.pts in range(50):
                container.mux(pictures.encode(picture))
            container.mux(pictures.encode())
        samples = tone(1, rate).astype(np.float32)[None]
        for stream in streams:
            frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
            frame.rate, frame.time_base = rate, Fraction(1, rate)
            for start in starts:
                frame.pts = round(start * rate)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return path


def tone_starts(path):
    """The times at which the tone begins, to the nearest 0.1 s."""
    samples, _ = read_audio(AudioSource(path), RATE)
    probe = 32768 * tone(1)[1600:4800]
    match = np.correlate(samples, probe) / (probe @ probe)
    return sorted({round(at / RATE - 0.1, 1) for at in np.flatnonzero(match > 0.9)})


@pytest.mark.parametrize("name", ["a.m4a", "-a: video.mp4", "a.aac"])
def test_no_ffmpeg_program_is_needed(tmp_path, monkeypatch, name):
    monkeypatch.setenv("PATH", "")
    assert tone_starts(write_container(tmp_path / name)) in ([0], [0.1])  # ADTS keeps its priming


@pytest.mark.parametrize(
    "kind", ["WAV", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC", "MP3", "VORBIS", "OPUS"]
)
def test_files_joined_end_to_end_are_all_read(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(audio_bytes, "_SCAN_BYTES", 7)  # so that each join spans two blocks
    form = {"format": "OGG", "subtype": kind} if kind in ("VORBIS", "OPUS") else {"format": kind}
    parts = [write_audio(tmp_path / "a", 1, RATE, **form).read_bytes()] * 2
    if kind != "MP3":  # whose next part starts with an empty frame
        parts.append(write_audio(tmp_path / "a", 1, 8000, **form).read_bytes())
    (tmp_path / "joined").write_bytes(b"".join(parts))
    assert tone_starts(tmp_path / "joined") == pytest.approx(list(range(len(parts))), abs=0.21)
    assert read_audio(AudioSource(tmp_path / "joined"), None, 1.5, 1.75)[1] == RATE


@pytest.mark.parametrize("name", ["a.m4a", "a.mkv", "a.mp3", "a.mts", "a.aac", "a.avi", "a.flv"])
def test_joined_containers_may_differ_in_rate(tmp_path, name):
    parts = [write_container(tmp_path / name, rate=rate).read_bytes() for rate in (RATE, 48000)]
    (tmp_path / name).write_bytes(b"".join(parts))
    assert tone_starts(tmp_path / name) == pytest.approx([0, 1], abs=0.11)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.mts"])
def test_sound_that_starts_late_in_a_video(tmp_path, name):
    assert tone_starts(write_container(tmp_path / name, [1.5], video=True)) == [1.5]


def test_a_gap_in_the_timestamps_is_silence(tmp_path):
    path = write_container(tmp_path / "a.mkv", [0, 1, 5, 6])
    assert tone_starts(path)[:2] + tone_starts(path)[-1:] == [0, 1, 6]
    with pytest.raises(UserError, match=r"jump by 2\.0 hours"):
        read_audio(AudioSource(write_container(path, [0, 7200])))


def test_packets_that_cannot_be_decoded_keep_their_time(tmp_path, caplog):
    speech, comfort_noise = b"\x3c" + bytes(31), b"\x44" + bytes(5)  # 20 ms each
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + 10 * speech + 30 * comfort_noise + 10 * speech)
    assert len(read_audio(AudioSource(tmp_path / "a.amr"))[0]) == 8000
    assert "30 packets that cannot be decoded" in caplog.text


def test_import_lists_what_it_could_not_read(tmp_path, caplog):
    corpus = write_files(tmp_path / "corpus", {f"{name}.txt": "a" for name in "abcdefg"})
    write_container(corpus / "a.mts")
    write_container(corpus / "b.mkv", tracks=2)
    write_container(corpus / "c.m4a", [0, 1, 2], movflags="faststart")
    for name in ("d.wav", "e.wav", "f.aiff"):
        write_audio(corpus / name, 1)
    write_audio(corpus / "g.wav", 1, 8000)
    for name, cut in {"c.m4a": 8000, "d.wav": 2240, "e.wav": 4000, "f.aiff": 4000}.items():
        (corpus / name).write_bytes((corpus / name).read_bytes()[:-cut])
    asrtrain.import_corpus(corpus, data := tmp_path / "data", max_dropped=1)
    assert dropped(data) == dict.fromkeys("cef", "truncated audio")
    assert table(data / "utt2dur")["d"] == "0.930"
    repaired = (data / "repaired.txt").read_text()
    assert "has 2 audio tracks" in repaired and "is 70 ms shorter" in repaired
    assert "Resampled 1 recording up to 16000 Hz" in caplog.text and "(8000 Hz)" in caplog.text


def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(
        write_files(tmp_path, {"a.wav": 1, "b.wav": "ffconcat version 1.0\nfile a.wav"})
    )
    with pytest.raises(UserError, match="is not audio"):
        read_audio(AudioSource(tmp_path / "b.wav"))


@pytest.mark.parametrize("name", ["a.m4a", "a.mkv", "a.mts", "a.aac"])
def test_damaged_containers_give_samples_or_a_message(tmp_path, name):
    content, generator = write_container(tmp_path / name).read_bytes(), random.Random(name)
    for _ in range(25):
        (tmp_path / name).write_bytes(damaged(content, generator))
        try:
            assert np.isfinite(read_audio(AudioSource(tmp_path / name))[0]).all()
        except UserError as error:
            assert name in str(error)
