import base64
import io
import json
import logging
import math
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
import soundfile
from matplotlib.image import imread

import asrtrain
from asrtrain.corpus.audio_source import AudioSource
from asrtrain.reporting.clips import Excerpt, read_clips
from asrtrain.scoring.confidences import Calibration
from asrtrain.training.signals import Interrupted
from tests.training.toy_task import run, scaling, signal_at

HOSTILE = "<script>alert(1)</script>"
KEY = 'a"><img/src=x>$\\frac$'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(path.read_text())
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def images(self, kind):
        sources = [each["src"] for tag, each in self.elements if tag == "img"]
        return [base64.b64decode(x.split(",")[1]) for x in sources if kind in x.split(",")[0]]


def report(folder, *experiments, **options):
    asrtrain.report(experiments, output=folder / "report.html", **options)
    return Page(folder / "report.html")


@pytest.fixture
def gmm(tmp_path):
    """Two segments of one recording, in which a tone starts half-way through the second."""
    data, decode = tmp_path / "données", tmp_path / "exp/<b>tri/decode_test"
    data.mkdir()
    decode.mkdir(parents=True)
    times = np.arange(24000) / 8000
    soundfile.write(data / "one.wav", 0.5 * np.sin(2 * np.pi * 500 * times) * (times > 2), 8000)
    files = {
        data / "wav.scp": f"rec {data / 'one.wav'}",
        data / "segments": f"{KEY} rec 1 3\nfine rec 0 1",
        data / "utt2spk": f"{KEY} <i>\nfine <i>",
        data / "text": f"{KEY} ONE {HOSTILE} 三\nfine YES",
        decode / "text": f"{KEY} ONE <unk>\nfine YES",
        decode / "ctm": "rec 1 0.2 0.5 YES 1\nrec 1 1.5 0.5 ONE 1\nrec 1 2.0 1.0 <unk> 0.5",
        decode / "data_dir": "../../../données",
    }
    for path, text in files.items():
        path.write_text(text + "\n")
    asrtrain.score(data, decode, details=decode / "scoring")
    return decode.parent


def test_a_decode_shows_its_errors_and_sound_as_text_and_pictures(tmp_path, gmm):
    page = report(tmp_path, gmm, title="</title>&")
    assert {HOSTILE, KEY, "<unk>", "<i>", "<b>tri", "</title>&", "三"} <= set(page.texts)
    assert "%WER 50.00 [ 2 / 4, 0 ins, 1 del, 1 sub ]" in page.texts
    assert "fine" not in page.texts
    assert [tag for tag, _ in page.elements if tag in ("script", "link", "unk")] == ["script"]
    links = [x[key] for _, x in page.elements for key in ("src", "href") if key in x]
    assert links and all(link.startswith(("data:", "#")) for link in links)

    (picture,) = page.images("png")
    brightness = imread(io.BytesIO(picture))[..., :3].sum(2)
    assert brightness.shape == (40, 198)
    assert brightness[:, 110:].mean(1).argmax() > 25  # a low tone is near the bottom
    assert brightness[:, :90].max() < brightness[:, 110:].max() / 2
    boxes = [(x["class"], x["title"]) for tag, x in page.elements if tag == "button"]
    assert boxes == [("right", "ONE: 0.50 to 1.00 s"), ("wrong", "<unk>: 1.00 to 2.00 s")]


def test_stored_features_serve_when_the_audio_has_gone(tmp_path, gmm):
    asrtrain.make_fbank(tmp_path / "données", num_mel_bins=20)
    (tmp_path / "données/one.wav").unlink()
    (picture,) = (page := report(tmp_path, gmm)).images("png")
    assert imread(io.BytesIO(picture)).shape[:2] == (20, 198)
    assert "No audio: Cannot read" in page.text


def test_the_reliability_plot_has_a_dot_for_each_tenth_that_has_words(tmp_path, gmm, monkeypatch):
    """YES and ONE are right, and TWO is wrong. The calibration squares the odds."""
    decode, dots = gmm / "decode_test", []
    (decode / "text").write_text(f"{KEY} ONE TWO\nfine YES\n")
    (decode / "confidences").write_text(f"{KEY} 0.25 0.25\nfine 0.75\n")
    asrtrain.score(tmp_path / "données", decode, details=decode / "scoring")
    Calibration(2, 0).write(gmm / "calibration")
    monkeypatch.setattr("matplotlib.axes.Axes.scatter", lambda _, *xys, color: dots.append(xys))
    (plot,) = report(tmp_path, gmm, worst_utterances=0).images("svg")
    accuracy, areas = [0.5, 1], [200, 100]
    np.testing.assert_allclose(dots, [[x, accuracy, areas] for x in ([0.25, 0.75], [0.1, 0.9])])
    assert b">posteriors, ECE 0.250<" in plot and b">calibrated, ECE 0.300<" in plot


def test_a_command_in_wav_scp_is_not_run(tmp_path, gmm):
    (tmp_path / "données/wav.scp").write_text(f"rec touch {tmp_path}/ran |\n")
    assert HOSTILE in report(tmp_path, gmm).texts
    ((_, note),) = read_clips([Excerpt(AudioSource(command=f"touch {tmp_path}/ran"), 0, 1)], False)
    assert "was not run" in note
    assert not (tmp_path / "ran").exists()


def test_runs_are_compared_whether_finished_or_not(tmp_path):
    done = run(tmp_path / "a/dnn", scaling({2}, math.nan), parts={"unit": "$\\x{$"})
    with pytest.raises(Interrupted):
        run(tmp_path / "b/dnn", signal_at((2, 1)), {"valid": None}, optimiser="sgd")
    page = report(tmp_path, tmp_path / "a/dnn", tmp_path / "b/dnn")
    assert {"a/dnn", "b/dnn", "finished", "interrupted"} <= set(page.texts)
    assert "Options that differ a/dnn b/dnn --optimiser adamw sgd" in page.text
    assert f"{done.best['valid']['loss']:.5g}" in page.texts
    assert "rejected: the loss is not finite" in page.texts
    marked = [b">rejected<" in svg and b">rate lowered<" in svg for svg in page.images("svg")]
    assert sum(marked) == 2


@pytest.mark.parametrize("name", ["scoring/scoring.json", "ctm", "data_dir"])
def test_a_damaged_file_costs_only_its_part(tmp_path, gmm, caplog, name):
    (gmm / "decode_test" / name).write_text("{ not this")
    (gmm / "decode_cv").mkdir()
    page = report(tmp_path, gmm)
    (warning,) = [each.message for each in caplog.records if each.levelno == logging.WARNING]
    assert warning in page.texts
    assert "decode_cv has not been scored" in page.text


@pytest.mark.slow
def test_json_with_a_part_missing_or_of_the_wrong_type(tmp_path, gmm, monkeypatch):
    monkeypatch.setattr("asrtrain.reporting.plots.score_curves", lambda *_: b"")
    monkeypatch.setattr("asrtrain.reporting.plots.overlaid", lambda *_: b"")
    run(gmm, max_epochs=1)
    rng = np.random.default_rng(0)
    for path in (gmm / "status.json", gmm / "decode_test/scoring/scoring.json"):
        whole = path.read_text()
        for _ in range(40):
            node = document = json.loads(whole)
            while True:
                key = str(rng.choice(list(node))) if isinstance(node, dict) else len(node) - 1
                if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.8):
                    break
                node = node[key]
            node[key] = [None, "<x>", [], {}, -1][rng.integers(5)]
            path.write_text(json.dumps(document))
            assert "x" not in {tag for tag, _ in report(tmp_path, gmm).elements}
        path.write_text(whole)


def test_a_wrong_path_is_named(tmp_path):
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(asrtrain.UserError, match="has no model, training run or decode"):
            report(tmp_path, path)


def test_the_report_does_not_wait_for_torch():
    code = "import sys, asrtrain.reporting.page; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
