"""Whatever bytes a parser gets, it gives a result or a UserError, in bounded time and memory.

ASRTRAIN_FUZZ_ROUNDS=20000 looks further. A failure leaves its input in the test's folder.
"""

import gzip
import logging
import os
import random
import re
import signal
import struct
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest

from asrtrain.base.errors import UserError
from asrtrain.corpus.source_options import SourceOptions
from asrtrain.corpus.sources import list_source
from asrtrain.lattice.codec import LATTICE
from asrtrain.lattice.lattice import LATTICE_ARC, Lattice
from asrtrain.lattice.nbest import best_hypotheses
from asrtrain.lattice.weights import Weights
from asrtrain.lm.arpa import read_arpa
from asrtrain.lm.ngrams import Perplexity
from asrtrain.tables import codecs
from asrtrain.tables.reading import read_archive
from tests.corpus.test_manifests import FORMS
from tests.lang.test_arpa import DIALECTS
from tests.tables.samples import SAMPLES, write

pytestmark = pytest.mark.filterwarnings("error")

ROUNDS = int(os.environ.get("ASRTRAIN_FUZZ_ROUNDS", 200))
# For an input of at most 64 kB, which takes milliseconds: only a runaway comes near them.
CPU_SECONDS, MEMORY, LONGEST_INPUT = 10, 100e6, 1 << 16

BINARY = [
    *(struct.pack("<i", n) for n in (0, 1, -1, 255, 2**15, 2**24, 2**30, 2**31 - 1, -(2**31))),
    *(struct.pack("<f", x) for x in (np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-45)),
]
NUMBERS = b"0 -1 -98 98 1e308 -1e308 1e999 nan -inf 4294967296 1_0 0x1 . \xd9\xa3".split()
NUMBERS += [b"", b"9" * 400, b"9" * 5000]
MARKS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"',:;[]{}\\|~/\xff"),
    *(b"\0B", b"\xef\xbb\xbf", b"\xff\xfe", b"\x1f\x8b", b"\\ud800", b"\\u0000", b"null", b"{}"),
]


def mutated(rng, samples):
    data = rng.choice(samples)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        start = rng.randrange(len(data) + 1)
        end = start + rng.choice([0, 1, 2, 4, 30])
        match rng.randrange(7):
            case 0:
                new, end = rng.choice(BINARY), start + 4
            case 1 | 2 if numbers := list(re.finditer(rb"-?[\d.]+", data)):
                new, (start, end) = rng.choice(NUMBERS), rng.choice(numbers).span()
            case 3:
                new = rng.choice(MARKS) * rng.choice([1, 1, 1, 3000])
            case 4:
                new = data[start:end] * rng.choice([0, 2, 300])
            case 5:
                new, end = (other := rng.choice(samples))[rng.randrange(len(other) + 1) :], None
            case _:
                new = rng.randbytes(end - start)
        data = (data[:start] + new + (b"" if end is None else data[end:]))[:LONGEST_INPUT]
    if rng.random() < 0.03:
        return gzip.compress(data, mtime=0)[: rng.choice([None, 1, 20, -3])]
    return data


@contextmanager
def capped():
    def stop(*_):
        pytest.fail(f"over {CPU_SECONDS} s of CPU time")

    previous = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < MEMORY
    finally:
        tracemalloc.stop()
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def fuzz(path, samples, use):
    for sample in samples:  # uncapped, since kernels may have to be compiled
        path.write_bytes(sample)
        use(path)
    rng, refused = random.Random(0), 0
    for _ in range(ROUNDS):
        path.write_bytes(mutated(rng, samples))
        with capped():
            try:
                use(path)
            except UserError as error:
                assert path.name in str(error)
                refused += 1
    assert 0 < refused < ROUNDS


@pytest.fixture(autouse=True)
def no_log(caplog):
    caplog.set_level(logging.ERROR, "asrtrain")


def archives(path, codec, table, modes=("ark", "ark,t")):
    for mode in modes:
        write(f"{mode}:{path}", codec, table)
        yield path.read_bytes()


@pytest.mark.parametrize(
    ("reader", "kinds"),
    [
        ("MATRIX", "MATRIX DOUBLE_MATRIX"),
        ("VECTOR", "VECTOR"),
        ("MATRIX_OR_VECTOR", "MATRIX VECTOR"),
        ("INT_VECTOR", "INT_VECTOR"),
        ("POSTERIOR", "POSTERIOR"),
        ("INT_VECTOR_OR_POSTERIOR", "INT_VECTOR POSTERIOR"),
    ],
)
def test_archives(tmp_path, reader, kinds):
    path, samples = tmp_path / "given.ark", []
    for codec in (getattr(codecs, kind) for kind in kinds.split()):
        samples += archives(path, codec, SAMPLES[codec])
    for method in (2, 3, 5) if reader == "MATRIX" else ():
        compressing = codecs.MatrixCodec(compression_method=method)
        samples += archives(path, compressing, SAMPLES[codecs.MATRIX], ["ark"])
    fuzz(path, samples, lambda path: list(read_archive(path, getattr(codecs, reader))))


def test_lattices(tmp_path):
    def use(path):
        for _, lattice in read_archive(path, LATTICE):
            if lattice is not None:
                best = lattice.best_path(Weights())
                assert lattice.arcs["target"][best[-1]] == lattice.num_states - 1
                assert best_hypotheses(lattice, 3, Weights())
                assert not np.isnan(lattice.arc_posteriors(Weights())).any()

    arcs = [(0, 1, 7, 1, 10), (0, 2, 8, 2, 5), (1, 2, 0, 0, 3), (1, 3, 0, 4, 0), (2, 3, 0, 0.5, 0)]
    lattice = Lattice(4, np.array(arcs, LATTICE_ARC), [np.int32([4, 4])] * len(arcs))
    path = tmp_path / "given.lat"
    fuzz(path, list(archives(path, LATTICE, {"u": lattice}, ["ark"])), use)


def test_language_models(tmp_path):
    def use(path):
        assert Perplexity.of(read_arpa(path), [["a", "a", "b"], []]).value >= 0

    fuzz(tmp_path / "given.arpa", [text.encode() for text in DIALECTS.values()], use)


def test_a_language_model_of_absurd_order(tmp_path):
    """Its missing histories would take time in the cube of the order."""
    orders = range(2, 2001)
    header = "".join(f"ngram {n}=1\n" for n in orders)
    sections = "".join(f"\\{n}-grams:\n" for n in orders)
    text = (
        f"\\data\\\nngram 1=1\n{header}\\1-grams:\n-1 </s>\n{sections}-1{' </s>' * 2000}\n\\end\\"
    )
    (tmp_path / "lm").write_text(text)
    with capped(), pytest.raises(UserError, match=r"lm:102: .* limit is 100"):
        read_arpa(tmp_path / "lm")


def test_manifests(tmp_path):
    def use(path):
        listing = list_source(path, SourceOptions())
        for utt in listing.candidates:
            assert utt.fault or 0 <= (utt.start or 0) < (np.inf if utt.end is None else utt.end)

    (tmp_path / "é.wav").touch()
    samples = [form.encode() if isinstance(form, str) else form for form in FORMS.values()]
    fuzz(tmp_path / "given.csv", [*samples, "é|One|One\né|two|two\n".encode()], use)
