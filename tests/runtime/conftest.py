"""One tiny network, trained on the demo's synthetic speech and exported in two ways.

Each phone is named by one Cyrillic letter. So the same network is a model of phones, with a lexicon
of English words, and a model of letters, with those words spelt as they sound.
"""

import runpy
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import soundfile

import asrtrain
from tests.conftest import ROOT

RATE = 16000
DEMO = ROOT / "recipes/demo/local"


class Said(NamedTuple):
    path: Path
    samples: np.ndarray
    words: list[str]
    times: list[tuple[float, float]]


class Work(NamedTuple):
    folder: Path
    spelling: dict[str, str]
    held_out: list[Said]


def joined(utterances, pause=()):
    """The utterances as one recording, with `pause` after each."""
    parts, words, times, offset = [], [], [], 0.0
    for each in utterances:
        parts += [each.samples, np.asarray(pause, np.float32)]
        words += each.words
        times += [(offset + start, offset + end) for start, end in each.times]
        offset += (len(each.samples) + len(pause)) / RATE
    return Said(None, np.concatenate(parts), words, times)


def streamed(recogniser, samples, rate=RATE, size=4000):
    stream = recogniser.stream(rate)
    for at in range(0, len(samples), size):
        stream.accept(samples[at : at + size])
    return stream.finish()


def read_truth(data, lexicon):
    phones = [line.split() for line in (data / "phones.ctm").read_text().splitlines()]
    for line in (data / "text").read_text().splitlines():
        key, *words = line.split()
        spans = [
            (float(start), float(start) + float(length))
            for name, _, start, length, phone in phones
            if name == key and phone != "SIL"
        ]
        ends = np.cumsum([0, *(len(lexicon[word].split()) for word in words)])
        times = [(spans[ends[i]][0], spans[ends[i + 1] - 1][1]) for i in range(len(words))]
        samples, rate = soundfile.read(path := data / f"wav/{key}.wav", dtype="float32")
        assert rate == RATE
        yield Said(path, samples, words, times)


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(DEMO)
        demo = runpy.run_path(str(DEMO / "prepare.py"))
    lexicon, train, lang = demo["LEXICON"], folder / "train", folder / "lang"
    demo["make_data_dir"](range(20), train)
    demo["make_data_dir"](range(40, 43), folder / "test")
    phones = sorted({phone for each in lexicon.values() for phone in each.split()})
    letter = {phone: chr(0x410 + number) for number, phone in enumerate(phones)}
    spelling = {word: "".join(map(letter.get, each.split())) for word, each in lexicon.items()}
    entries = [f"{word} {' '.join(letters)}" for word, letters in spelling.items()]
    demo["update_lines"](folder / "lexicon.txt", entries)
    # MOON is left for the tests to add.
    known = [word for word in lexicon if word != "MOON"]
    demo["update_lines"](folder / "lm.arpa", demo["flat_lm"](list(lexicon)))
    demo["update_lines"](folder / "spelt.arpa", demo["flat_lm"]([spelling[w] for w in known]))
    asrtrain.make_fbank(train, num_mel_bins=24, nj=1)
    asrtrain.prepare_lang(train, lang, lexicon=folder / "lexicon.txt")
    asrtrain.train_mono(train, lang, folder / "mono", nj=1)
    asrtrain.train_dnn(train, "none", folder / "mono", folder / "dnn", **SMALL_NETWORK)
    asrtrain.make_graph(lang, folder / "lm.arpa", folder / "dnn", folder / "graph")
    return Work(folder, spelling, list(read_truth(folder / "test", lexicon)))


SMALL_NETWORK = {
    "network": "tdnn",
    "layers": 2,
    "width": 96,
    "minibatch_size": 512,
    "warmup_steps": 20,
    "average_decay": 0.9,
    "hold_epochs": 4,
    "max_epochs": 6,
    "threads": 1,
}


def export_arguments(work):
    return [work.folder / name for name in ("dnn", "graph", "lang", "lm.arpa", "train")]


@pytest.fixture(scope="session")
def model(work, tmp_path_factory):
    """Moved after its export, to a path with a space and an accent."""
    asrtrain.export_model(*export_arguments(work), work.folder / "model", lm_weight=6)
    return Path(shutil.move(work.folder / "model", tmp_path_factory.mktemp("moved") / "my modèle"))


@pytest.fixture(scope="session")
def letter_model(work):
    names = ("dnn", "spelt_graph", "spelt_lang", "spelt.arpa", "train", "letter_model")
    dnn, graph, lang, arpa, train, model = (work.folder / name for name in names)
    spelt = [letters for word, letters in work.spelling.items() if word != "MOON"]
    (work.folder / "spelt.txt").write_text("\n".join(spelt), encoding="utf-8")
    asrtrain.prepare_lang(work.folder / "spelt.txt", lang, phones=dnn / "phones.txt")
    asrtrain.make_graph(lang, arpa, dnn, graph)
    asrtrain.export_model(dnn, graph, lang, arpa, train, model, lm_weight=6)
    return model


@pytest.fixture(scope="session")
def recogniser(model):
    return asrtrain.Recogniser(model)
