"""The synthetic corpus, and what its true phone times say about the aligner."""

import itertools
from collections import defaultdict

import numpy as np
import pytest
import soundfile

import asrtrain
from asrtrain.corpus.keyed_files import read_transcripts
from asrtrain.hmm.alignment_dir import AlignmentDir
from asrtrain.hmm.transitions import phone_segments
from asrtrain.tables.symbols import SymbolTable
from tests.conftest import ROOT


def true_phones(data):
    phones = defaultdict(list)
    for line in (data / "phones.ctm").read_text().splitlines():
        key, _, start, seconds, phone = line.split()
        phones[key].append((phone, float(start), float(seconds)))
    return phones


def test_the_test_set_has_unseen_voices_and_minimal_pairs(synthetic):
    train, test = (read_transcripts(synthetic / part / "text") for part in ("train", "test"))
    assert not {key.split("-")[0] for key in train} & {key.split("-")[0] for key in test}
    words = [word for sentence in test.values() for word in sentence]
    assert len(words) >= 200 and len(set(words)) >= 20
    pairs = itertools.combinations(read_transcripts(synthetic / "lexicon.txt").values(), 2)
    assert sum(sum(map(str.__ne__, a, b)) == 1 for a, b in pairs if len(a) == len(b)) >= 10


def test_the_phone_times_describe_the_audio(synthetic):
    centroids = defaultdict(list)
    for key, phones in true_phones(synthetic / "test").items():
        samples, rate = soundfile.read(synthetic / "test/wav" / f"{key}.wav")
        assert sum(seconds for _, _, seconds in phones) == pytest.approx(len(samples) / rate)
        for phone, start, seconds in phones:
            piece = samples[round(start * rate) : round((start + seconds) * rate)]
            power = np.abs(np.fft.rfft(piece)) ** 2
            centroids[phone].append(np.average(np.fft.rfftfreq(len(piece), 1 / rate), 0, power))
    assert np.median(centroids["S"]) > 4500 and np.median(centroids["AO"]) < 1200


@pytest.mark.slow
def test_alignments_from_a_flat_start_find_the_true_boundaries(synthetic, tmp_path):
    data, lang, mono = tmp_path / "data", tmp_path / "lang", tmp_path / "mono"
    asrtrain.import_corpus(synthetic / "train", data)
    asrtrain.make_fbank(data, config=ROOT / "conf/fbank.conf")
    asrtrain.prepare_lang(data, lang, lexicon=synthetic / "lexicon.txt")
    asrtrain.train_mono(data, lang, mono)

    truth, alignments = true_phones(synthetic / "train"), AlignmentDir(mono)
    names, errors = SymbolTable.read(lang / "phones.txt"), []
    for key, ids in alignments.transition_ids():
        segments = phone_segments(alignments.transitions, ids)
        # A frame's 10 ms lie in the middle of its 25 ms window.
        found = [
            frame / 100 + 0.0075 for phone, frame, _ in segments if "_" in names.symbol_of(phone)
        ]
        true = [start for phone, start, _ in truth.pop(key) if phone != "SIL"]
        errors += [abs(a - b) for a, b in zip(found, true, strict=True)]
    assert not truth
    assert np.median(errors) <= 0.015 and np.percentile(errors, 90) <= 0.04
