"""The audio in both pages. Each second of the recording has a pitch of its own."""

import base64
import io
import json
import shutil

import numpy as np
import pytest
import soundfile

import asrtrain
from asrtrain.corpus.audio_source import AudioSource
from asrtrain.decoder.word_times import TimedWord
from asrtrain.reporting.clips import Excerpt, read_clips
from asrtrain.reporting.listening import DoubtfulStretches
from tests.report.test_report import Page, report

RATE, SECONDS = 8000, 20
HOSTILE = [
    "</script><script>alert(1)</script>",
    '"><img/src=http://localhost:1/x/onerror=alert(2)>',
    "'onfocus='alert(3)'autofocus='",
    "{{7*7}}&amp;<!--",
    "\u202eשלום",
]
NAME = "<svg onload=alert(4)>\"'&lt;.wav"

# Notes the samples that go to the speakers, once they have been played.
LISTENER = """
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when, offset, duration) {
  const rate = this.buffer.sampleRate, samples = this.buffer.getChannelData(0);
  const played = Array.from(samples.slice(offset * rate, (offset + duration) * rate));
  this.onended = () => {
    window.heard = [played, rate];
    document.body.classList.add("heard");
  };
  start.call(this, when, offset, duration);
};
"""


def pitch_at(second):
    return 300 + 100 * second


def pitches(samples, rate):
    """Those of the first and the last 20 ms, to the nearest 50 Hz."""
    ends = np.array([samples[: rate // 50], samples[-(rate // 50) :]])
    return (np.abs(np.fft.rfft(ends)).argmax(axis=1) * 50).tolist()


def clips_of(page):
    sources = [each["src"] for tag, each in page.elements if tag == "audio"]
    return [soundfile.read(io.BytesIO(base64.b64decode(x.split(",")[1]))) for x in sources]


@pytest.fixture
def source(tmp_path):
    times = np.arange(SECONDS * RATE) / RATE
    soundfile.write(tmp_path / NAME, 0.01 * np.sin(2 * np.pi * pitch_at(times // 1) * times), RATE)
    return AudioSource(tmp_path / NAME)


@pytest.fixture
def experiment(tmp_path, source):
    """One utterance from 5 s to 10 s, in which each second was heard as a hostile word."""
    data, decode = tmp_path / "data", tmp_path / NAME[:-4] / "decode_test"
    key = HOSTILE[1]
    files = {
        data / "wav.scp": f"rec {source}",
        data / "segments": f"{key} rec 5 10",
        data / "utt2spk": f"{key} {HOSTILE[0]}",
        data / "text": f"{key} {HOSTILE[0]} two",
        decode / "text": " ".join([key, *HOSTILE]),
        decode / "ctm": "\n".join(f"rec 1 {n} 1 {word} 1" for n, word in enumerate(HOSTILE, 5)),
        decode / "data_dir": str(data),
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    asrtrain.score(data, decode, details=decode / "scoring")
    return decode.parent


def listening_page(folder, source, fits, embed_audio=True, start=0):
    """`fits` has the misfit, the worst time and the words of each utterance."""
    doubtful = DoubtfulStretches()
    for misfit, time, words in fits:
        doubtful.add(f"{misfit} {NAME}", Excerpt(source, start, SECONDS), words, misfit, time)
    (folder / "listen.html").write_text(doubtful.page(embed_audio, allow_commands=False))
    return Page(folder / "listen.html")


def buttons_of(page):
    found = [each for tag, each in page.elements if tag == "button"]
    return [(float(x["data-start"]), float(x["data-duration"]), x["class"].split()) for x in found]


def test_a_report_holds_just_the_utterance_at_full_level_or_no_audio(tmp_path, experiment):
    ((samples, rate),) = clips_of(report(tmp_path, experiment))
    assert len(samples) == 5 * rate and pitches(samples, rate) == [pitch_at(5), pitch_at(9)]
    assert np.abs(samples).max() == pytest.approx(0.9, abs=0.001)
    assert not clips_of(report(tmp_path, experiment, embed_audio=False))
    assert "data:audio" not in (tmp_path / "report.html").read_text()


def test_the_limit_holds_for_noise_and_says_what_it_left_out(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).uniform(-1, 1, 16000 * 60), 16000)
    noise, gone = AudioSource(tmp_path / "a.wav"), AudioSource(tmp_path / "gone.wav")
    excerpts = [*[Excerpt(noise, 0, 59)] * 5, Excerpt(gone, 0, 1), Excerpt(noise, 0, 3)]
    clips = read_clips(excerpts, allow_commands=False)
    assert [bool(clip.flac) for clip in clips] == [True] * 4 + [False, False, True]
    assert "4 minutes" in clips[4].note and "gone.wav" in clips[5].note
    assert 9e6 < sum(len(base64.b64encode(clip.flac)) for clip in clips) < 11e6


def test_a_stretch_has_whole_words_and_the_pause_that_fits_worst(tmp_path, source):
    words = [TimedWord(f"w{n}", n, 1, 1) for n in range(SECONDS) if n not in (10, 11)]
    page = listening_page(tmp_path, source, [(3.0, 10.5, words)])
    assert "0:00:07.00 to 0:00:14.00, log-likelihood gap 3.0 w7 w8 w9 2.0 s w12 w13" in page.text
    assert buttons_of(page)[2:5] == [(2, 1, []), (3, 2, ["note", "worst"]), (5, 1, [])]
    ((samples, rate),) = clips_of(page)
    assert len(samples) == 7 * rate and pitches(samples, rate) == [pitch_at(7), pitch_at(13)]


def test_a_stretch_stays_within_its_utterance_and_cuts_an_endless_word(tmp_path, source):
    page = listening_page(tmp_path, source, [(3.0, 3, [TimedWord("w", 2, 18, 0)])], start=2)
    assert buttons_of(page) == [(0, 5, ["worst"])]
    assert pitches(*clips_of(page)[0]) == [pitch_at(2), pitch_at(6)]


def test_the_thirty_worst_are_listed_in_order(tmp_path, source):
    fits = [(misfit, 1, []) for misfit in np.random.default_rng(0).permutation(50)]
    page = listening_page(tmp_path, source, fits, embed_audio=False)
    assert [text for text in page.texts if NAME in text] == [
        f"{misfit} {NAME}" for misfit in range(49, 19, -1)
    ]
    assert not clips_of(page) and "This page holds no audio" in page.text


@pytest.mark.slow
def test_a_click_in_a_browser_plays_the_word_and_text_stays_text(tmp_path, source, experiment):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        pytest.skip("needs Chromium")
    report(tmp_path, experiment, title=HOSTILE[0])
    words = [TimedWord(word, n, 1, 0.5) for n, word in enumerate(HOSTILE, 5)]
    listening_page(tmp_path, source, [(9.0, 15, []), (3.0, 7.5, words)], start=5)
    source.path.unlink()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        tab, faults, requests = browser.new_page(offline=True), [], []
        for event in ("dialog", "pageerror", "console"):
            tab.on(event, lambda fault: faults.append(fault))
        tab.on("request", lambda request: requests.append(request.url))
        tab.add_init_script(LISTENER)
        for path in (tmp_path / "report.html", tmp_path / "listen.html"):
            tab.goto(path.as_uri())
            assert NAME[:-4] in tab.inner_text("body")
            assert tab.locator("script").count() == 1 and not tab.locator("svg").count()
            figure = tab.locator("figure").last
            buttons, audio = figure.locator("button:not(.note)"), figure.locator("audio")
            assert buttons.all_text_contents() == HOSTILE

            audio.click(position={"x": 20, "y": 16})
            assert audio.evaluate("audio => !audio.paused && audio.duration >= 5")
            buttons.nth(1).click()
            tab.wait_for_selector("body.heard")
            played, rate = json.loads(tab.evaluate("JSON.stringify(window.heard)"))
            assert len(played) == rate and pitches(played, rate) == [pitch_at(6)] * 2
            assert audio.evaluate("audio => audio.paused")
    assert not faults
    assert len([url for url in requests if not url.startswith("data:")]) == 2
