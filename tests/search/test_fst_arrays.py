import numpy as np
import pytest

from asrtrain.base.errors import UserError
from asrtrain.graph.fst_arrays import read_fst, write_fst
from tests.search.random_graphs import fst_of, random_fst

TEXT = "0 1 3 4 0.5\n0 2 0 0 1\n1 2 1 0 -2\n2 1.5\n"
FST = fst_of([np.inf, np.inf, 1.5], [(1, 1, 0, -2, 2), (0, 3, 4, 0.5, 1), (0, 0, 0, 1, 2)])


def contents(fst):
    return fst.start, fst.finals.tolist(), fst.offsets.tolist(), fst.arcs.tolist()


@pytest.mark.parametrize(
    "convert",
    [
        "cat",
        "fstconvert --fst_type=const",
        "fstconvert --fst_type=const --fst_align /dev/stdin aligned && cat aligned",
        "fstsymbols --isymbols=symbols --osymbols=symbols",
    ],
)
def test_reads_what_openfst_writes(kaldi, tmp_path, convert):
    (tmp_path / "text").write_text(TEXT)
    (tmp_path / "symbols").write_text("".join(f"s{i} {i}\n" for i in range(5)))
    kaldi(f"fstcompile text | {convert} > a.fst", cwd=tmp_path)
    assert contents(read_fst(tmp_path / "a.fst")) == contents(FST)


def test_openfst_reads_what_we_write(kaldi, tmp_path):
    write_fst(FST, tmp_path / "a.fst")
    assert kaldi("fstprint a.fst", cwd=tmp_path).split() == TEXT.split()


def test_other_arc_types_are_refused(kaldi, tmp_path):
    (tmp_path / "text").write_text(TEXT)
    kaldi("fstcompile --arc_type=log text a.fst", cwd=tmp_path)
    with pytest.raises(UserError, match="'log' arcs"):
        read_fst(tmp_path / "a.fst")


def test_a_damaged_file_is_refused_or_safe_to_index(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "a.fst"
    fst = random_fst(rng)
    write_fst(fst, path)
    assert contents(read_fst(path)) == contents(fst)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(UserError, match=r"a\.fst"):
            read_fst(path)
    for _ in range(500):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] = rng.integers(256)
        path.write_bytes(damaged)
        try:
            fst = read_fst(path)
        except UserError:
            continue
        assert set(fst.arcs["nextstate"]) <= set(range(fst.num_states))
        assert fst.offsets[-1] == len(fst.arcs)
