"""asrtrain transcribe MODEL -"""

import io
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr

import asrtrain
from asrtrain import UserError
from tests.runtime.conftest import RATE, joined


@pytest.fixture(scope="module")
def said(work):
    return joined(work.held_out[:2], np.zeros(2 * RATE))


@pytest.fixture
def piped(model, recogniser, tmp_path, monkeypatch):
    monkeypatch.setattr("asrtrain.steps.transcribe.Recogniser", lambda *_, **__: recogniser)

    def run(data, **options):
        (tmp_path / "input").write_bytes(data)
        with (tmp_path / "input").open("rb") as source:
            monkeypatch.setattr(sys, "stdin", source)
            return asrtrain.transcribe(model, "-", **options)

    return run


def encoded(samples, rate=RATE, kind="WAV", subtype=None):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=kind)
    return file.getvalue()


def of_size(wav, size):
    at = wav.index(b"data") + 4
    return wav[:at] + size.to_bytes(4, "little") + wav[at + 4 :]


def lines(work):
    return [f"-\t{' '.join(each.words)}" for each in work.held_out[:2]]


def test_each_kind_of_input_gives_a_line_for_each_utterance(work, said, piped, caplog):
    wav, half = encoded(said.samples), len(said.samples) // 2
    stereo = np.tile(said.samples[:, None], 2)
    inputs = {
        "metadata at the end": wav + b"LIST" + (30000).to_bytes(4, "little") + wav[5000:35000],
        "ffmpeg's unknown length": of_size(wav, 0xFFFFFFFF)[:-1],
        "a length of nothing": of_size(wav, 0),
        "a length that is too small": of_size(wav, 3200),
        "two files": encoded(said.samples[:half]) + encoded(said.samples[half:], subtype="FLOAT"),
        "24-bit stereo": encoded(stereo, RATE, "WAVEX", "PCM_24"),
        "FLAC": encoded(said.samples, kind="FLAC"),
    }
    assert {name: piped(data) for name, data in inputs.items()} == dict.fromkeys(
        inputs, lines(work)
    )
    assert "no WAV header" not in caplog.text
    assert piped(encoded(said.samples, kind="RAW", subtype="PCM_16")) == lines(work)
    assert "no WAV header" in caplog.text


def test_formats_keep_the_streams_times(work, said, piped, tmp_path):
    wav, faster = encoded(said.samples), encoded(soxr.resample(said.samples, RATE, 44100), 44100)
    last = json.loads(piped(faster, format="json")[-1])["words"][-1]
    assert last["start"] == pytest.approx(said.times[-1][0], abs=0.06)
    (subtitles,) = piped(wav, format="srt")
    assert subtitles.count("-->") == 2 and "\n2\n" in subtitles
    assert piped(wav, format="ctm", output_dir=tmp_path / "out") == lines(work)
    ctm = (tmp_path / "out/stdin.ctm").read_text().splitlines()
    assert [line.split()[4] for line in ctm] == said.words


def test_bad_input_is_named_and_what_came_before_it_is_kept(said, piped, model, tmp_path):
    wav = encoded(said.samples)
    for data, message in [
        (b"", "is empty"),
        (wav[:30], "damaged header"),
        (encoded(said.samples, subtype="IMA_ADPCM"), "compressed"),
        (b"fLaC" + bytes(100), "standard input"),
        (wav + encoded(said.samples, 8000), "differ in their rates"),
    ]:
        with pytest.raises(UserError, match=message):
            piped(data)
    with pytest.raises(UserError, match=r"Standard input.*NaN"):
        piped(
            encoded(np.append(said.samples, np.nan), subtype="FLOAT"), output_dir=tmp_path / "out"
        )
    assert (tmp_path / "out/stdin.txt").read_text().split() == said.words
    with pytest.raises(UserError, match="- alone"):
        asrtrain.transcribe(model, ["-", "talk.wav"])


def test_lines_come_while_the_pipe_is_open_and_ctrl_c_loses_nothing(work, model, said):
    wav = of_size(encoded(said.samples[: -2 * RATE]), 0x7FFFFFFF)
    command = [sys.executable, "-m", "asrtrain", "transcribe", model, "-"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        process.stdin.write(wav)
        process.stdin.flush()
        first = process.stdout.readline()
        os.kill(process.pid, signal.SIGINT)
        assert (first + process.stdout.read()).decode().splitlines() == lines(work)
        assert process.wait() == 130
        assert b"Traceback" not in process.stderr.read()
