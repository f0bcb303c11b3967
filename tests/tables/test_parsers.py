import random
from pathlib import Path

import numpy as np
import pytest

from asrtrain.base.errors import UserError
from asrtrain.tables.codecs import MATRIX
from asrtrain.tables.objects import reading_object, writing_object
from asrtrain.tables.scp import read_scp
from asrtrain.tables.specifiers import parse_rspecifier, parse_wspecifier
from asrtrain.tables.symbols import SymbolTable
from tests.tables.samples import write

FRAMES = np.arange(60.0).reshape(12, 5)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("ark:a.ark", MATRIX, {"m": FRAMES})


def from_file(read, text):
    Path("given").write_bytes(text.encode())
    return read(Path("given"))


def test_specifiers():
    assert parse_rspecifier("ark,s,cs:a:b |") == ("ark", "a:b |", False)
    assert parse_rspecifier("p,scp:-") == ("scp", "-", True)
    assert not parse_rspecifier("scp,p,np:a").permissive
    assert parse_wspecifier("ark,t,scp,f:a,b,c") == ("a", "b,c", False, True, False)
    assert parse_wspecifier("ark:| tee a,b").archive == "| tee a,b"


@pytest.mark.parametrize("text", ["a.ark", "ark:", "ark,x:a", "scp,ark:a,b", "ark,scp:a,a", "t:a"])
@pytest.mark.parametrize("parse", [parse_rspecifier, parse_wspecifier])
def test_bad_specifiers(parse, text):
    with pytest.raises(UserError, match=text):
        parse(text)


def test_random_ranges_are_slices_or_errors():
    chance = np.random.default_rng(0)
    for top, bottom, left, right in chance.integers(0, [13, 17, 4, 7], (300, 4)):
        line = f"k a.ark:2[{top}:{bottom},{left}:{right}]"
        if top <= min(bottom, 11) and bottom < 15 and left <= right < 5:
            entry, expected = (
                from_file(read_scp, line)["k"],
                FRAMES[top : bottom + 1, left : right + 1],
            )
            assert (entry.read(MATRIX).tolist(), entry.shape()) == (
                expected.tolist(),
                expected.shape,
            )
        else:
            with pytest.raises(UserError, match="range"):
                from_file(read_scp, line)["k"].read(MATRIX)


def test_scp_as_editors_save_it():
    entries = from_file(read_scp, "\ufeffa\ta.ark:2 \r\n\r\nb tail -c +3 a.ark |")
    assert [(key, each.shape()) for key, each in entries.items()] == [
        ("a", (12, 5)),
        ("b", (12, 5)),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("k a.ark:2\nk a.ark:2", "given:2.*repeated"),
        ("k", "given:1.*location"),
        ("k a.ark:999", "a.ark:999, key k.*cut short"),
        ("k a.ark:999999999999999999", "a.ark"),
        ("k gone.ark:2", "Key k.*gone.ark"),
        ("k touch ran |:0", "Cannot read touch ran"),
    ],
)
def test_bad_scp_lines(line, message):
    with pytest.raises(UserError, match=message):
        from_file(read_scp, line)["k"].read(MATRIX)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("parse", "valid"),
    [
        (parse_rspecifier, "ark,s,cs:a.ark"),
        (parse_wspecifier, "ark,scp,t:a.ark,a.scp"),
        (lambda text: from_file(SymbolTable.read, text), "<eps> 0\nA 1\n#0 12\n"),
        (
            lambda text: [each.read(MATRIX) for each in from_file(read_scp, text).values()],
            "a a.ark:2[1:2,0:3]\nb a.ark:2[:]\n",
        ),
    ],
)
def test_random_edits_raise_nothing_but_user_errors(parse, valid):
    chance, refused = random.Random(0), 0
    for _ in range(400):
        at = chance.randrange(len(valid))
        inserted = "".join(chance.choices(",:[] \n\0-19²é", k=chance.randrange(3)))
        try:
            parse(valid[:at] + inserted + valid[at + chance.randrange(3) :])
        except UserError:
            refused += 1
    assert 0 < refused < 400


def test_symbol_tables():
    table = from_file(SymbolTable.read, "B\t7\r\n<eps> 0\nA\xa0A 1")
    assert (list(table), table.id_of("B"), table.symbol_of(0)) == (
        ["<eps>", "A\xa0A", "B"],
        7,
        "<eps>",
    )
    SymbolTable.from_symbols("xyx").write(Path("out"))
    assert Path("out").read_text() == "x 0\ny 1\n"
    for text in ("A 0\nA 1", "A 0\nB 0", "A 0\nB -1", "A 0\nB 9999999999"):
        with pytest.raises(UserError, match="given:2"):
            from_file(SymbolTable.read, text)


@pytest.mark.parametrize("binary", [True, False])
def test_an_object_reads_alike_in_both_modes(binary):
    Path("model").write_text("<A> -3 7 0.5 [ 1 2 ] [ 0.25 ] [\n 1 2\n 3 4 ] </A>\n")
    if binary:
        with writing_object(Path("model")) as writer:
            writer.token("<A>")
            writer.int32(-3)
            writer.uint32(7)
            writer.float32(0.5)
            writer.int_vector([1, 2])
            writer.vector([0.25])
            writer.matrix([[1, 2], [3, 4]])
            writer.token("</A>")
    with reading_object(Path("model")) as reader:
        assert (reader.binary, reader.peek_token(), reader.token()) == (binary, "<A>", "<A>")
        assert (reader.int32(), reader.uint32(), reader.float32()) == (-3, 7, 0.5)
        assert (reader.int_vector().tolist(), reader.vector().tolist()) == ([1, 2], [0.25])
        assert reader.peek_token() == ("FM" if binary else "[")
        assert reader.matrix().tolist() == [[1, 2], [3, 4]]
        with pytest.raises(UserError, match="model: expected </B> and found '</A>'"):
            reader.expect("</B>")
        assert reader.peek_token() == ""
