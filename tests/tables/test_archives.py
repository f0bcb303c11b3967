import gzip
import pickle
import struct
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from asrtrain.base.errors import UserError
from asrtrain.steps.copy_feats import copy_feats
from asrtrain.tables.codecs import INT_VECTOR, MATRIX, POSTERIOR, VECTOR, MatrixCodec
from asrtrain.tables.reading import read_archive, read_table
from asrtrain.tables.scp import read_scp
from asrtrain.tables.writing import writing_archive
from tests.tables.samples import SAMPLES, assert_same, write

COMPRESSED = [MatrixCodec(compression_method=method) for method in (2, 3, 5)]
FORMS = [*((codec, mode) for codec in SAMPLES for mode in "bt"), *((c, "b") for c in COMPRESSED)]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_bytes(data, codec, flags=""):
    Path("given.ark").write_bytes(data)
    return dict(read_table(f"ark{flags}:given.ark", codec))


def sample_bytes(codec, mode):
    write(f"ark,{mode}:sample.ark", codec, SAMPLES.get(codec, SAMPLES[MATRIX]))
    return Path("sample.ark").read_bytes()


@pytest.mark.parametrize("mode", "bt")
@pytest.mark.parametrize("codec", SAMPLES)
@pytest.mark.parametrize(
    ("wspecifier", "rspecifier"),
    [
        ("ark:é [1]: a.ark", "ark,s,cs:é [1]: a.ark"),
        ("ark,scp,f:é [1]: a.ark,a.scp", "scp,bg:a.scp"),
        ("ark:a.gz", "ark:gunzip -c a.gz |"),
        ("ark:| gzip -c > a.gz", "ark:a.gz"),
    ],
)
def test_round_trips_are_exact(codec, mode, wspecifier, rspecifier):
    write(f"{mode},{wspecifier}", codec, SAMPLES[codec])
    assert_same(dict(read_table(rspecifier, codec)), SAMPLES[codec])


def test_hand_worked_binary_records():
    matrix = b"m \0BFM " + struct.pack("<bibi2f", 4, 1, 4, 2, 1.5, -2)
    assert read_bytes(matrix, MATRIX)["m"].tolist() == [[1.5, -2]]
    header = struct.pack("<ffii4H", 10, 65535, 4, 1, 0, 64, 320, 509)
    compressed = b"m \0BCM " + header + bytes([32, 64, 193, 255])
    assert read_bytes(compressed, MATRIX)["m"].ravel().tolist() == [42, 74, 333, 519]


def test_text_as_people_write_it():
    matrices = read_bytes(b"\xef\xbb\xbfa\t[1 2\r\n3 4]\r\n\r\nb []\nc [5]", MATRIX)
    assert {k: v.tolist() for k, v in matrices.items()} == {
        "a": [[1, 2], [3, 4]],
        "b": [],
        "c": [[5]],
    }
    vectors = read_bytes(b"a\n1\r\n2 3 4\r\nb 7", INT_VECTOR)
    assert {k: v.tolist() for k, v in vectors.items()} == {"a": [], "1": [], "2": [3, 4], "b": [7]}


@pytest.mark.parametrize("codec", [*SAMPLES, *COMPRESSED])
def test_every_cut_inside_a_binary_record_is_an_error(codec):
    key, value = next(iter(SAMPLES.get(codec, SAMPLES[MATRIX]).items()))
    write("ark:one.ark", codec, {key: value})
    data = Path("one.ark").read_bytes()
    for length in range(1, len(data)):
        with pytest.raises(UserError, match=r"given\.ark"):
            read_bytes(data[:length], codec)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("codec", "mode"), FORMS)
def test_random_damage_raises_nothing_but_user_errors(codec, mode):
    data, random = sample_bytes(codec, mode), np.random.default_rng(1)
    refused = 0
    for _ in range(200):
        start = random.integers(min(len(data), random.choice([30, 1000])))
        damaged = (
            data[:start] + random.bytes(random.integers(4)) + data[start + random.integers(4) :]
        )
        try:
            read_bytes(damaged, codec)
        except UserError:
            refused += 1
    assert refused > 20


@pytest.mark.parametrize("codec", SAMPLES)
@pytest.mark.parametrize("mark", [b"", b"\0B"])
def test_a_pickle_record_is_refused(codec, mark):
    with pytest.raises(UserError, match="key a"):
        read_bytes(b"a " + mark + b"PKL" + pickle.dumps(np.eye(2)), codec)


@pytest.mark.parametrize("size", [-1, 30_000, 2**31 - 1])
def test_false_sizes_allocate_little(size):
    length = struct.pack("<bi", 4, size)
    records = [(MATRIX, b"DM " + length * 2), (VECTOR, b"FV " + length), (INT_VECTOR, length)]
    tracemalloc.start()
    for codec, record in [*records, (POSTERIOR, length * 2)]:
        with pytest.raises(UserError, match=r"limit|cut short"):
            read_bytes(b"a \0B" + record + bytes(100), codec)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_permissive_reading_warns_and_goes_on(caplog):
    assert list(read_bytes(b"a [ 1 ]\nb [ x ]\n", MATRIX, ",p")) == ["a"]
    Path("a.scp").write_text("gone gone.ark:2\na given.ark:2\n")
    assert list(dict(read_table("scp,p:a.scp", MATRIX))) == ["a"]
    assert ["key b" in caplog.messages[0], "gone.ark" in caplog.messages[1]] == [True, True]
    with pytest.raises(UserError, match=r"a\.scp:1.*gone"):
        list(read_table("scp:a.scp", MATRIX))


@pytest.mark.parametrize("command", ["exit 3", "echo 'a [ 1'; exit 3", "(exit 3) | cat"])
def test_a_failed_read_pipe_is_an_error(command):
    with pytest.raises(UserError, match="status 3"):
        list(read_table(f"ark:{command} |", MATRIX))


def test_a_pipeline_may_end_before_its_first_program_does():
    assert list(dict(read_table("ark:yes 'a [ 1 ]' | head -n 3 |", MATRIX))) == ["a"]
    with pytest.raises(UserError, match="key a"):
        list(read_table("ark:yes 'a [ 1 ]' | head -c 12 |", MATRIX))


@pytest.mark.parametrize("data", [b"\0BFM \4\0\0\0\0\4\0\0\0\0", b" [\n  1 2\n  3 4 ]\n"])
def test_a_matrix_without_a_key_is_called_one(data):
    with pytest.raises(UserError, match="matrix or vector without a key"):
        read_bytes(data, MATRIX)


@pytest.mark.parametrize("command", ["exit 3", "cat > /dev/null; exit 3", "true"])
def test_a_failed_write_pipe_is_an_error(command):
    with pytest.raises(UserError, match="The command"):
        write(f"ark:| {command}", MATRIX, {"a": np.zeros((1000, 100))})


def test_we_may_stop_reading_a_pipe():
    table = read_table("ark:yes 'a 1 2' |", INT_VECTOR)
    assert next(table)[1].tolist() == [1, 2]
    table.close()


def test_a_reader_may_stop_reading_our_output():
    write("ark:a.ark", MATRIX, {f"k{n}": np.zeros((1000, 100)) for n in range(3)})
    line = ["bash", "-c", '"$0" -O -m asrtrain copy-feats ark:- ark,t:- < a.ark | head -c 2']
    done = subprocess.run([*line, sys.executable], capture_output=True)
    assert (done.stdout, done.stderr) == (b"k0", b"")


def test_gzip_is_reproducible_and_checked():
    for name in ("a.gz", "b |.gz"):
        with writing_archive(Path(name), INT_VECTOR) as writer:
            writer.write("u", np.arange(100))
    data = Path("a.gz").read_bytes()
    assert data == Path("b |.gz").read_bytes()
    assert gzip.decompress(data).startswith(b"u \0B")
    Path("a.gz").write_bytes(data[:-4])
    with pytest.raises(UserError, match="cut short"):
        list(read_archive(Path("a.gz"), INT_VECTOR))


@pytest.mark.parametrize(
    ("key", "value"), [("a b", 1), ("", 1), ("a\n", 1), ("nan", np.nan), ("inf", np.inf)]
)
def test_a_failed_write_leaves_the_old_files(key, value):
    write("ark,scp:a.ark,a.scp", MATRIX, SAMPLES[MATRIX])
    with pytest.raises(UserError):
        write("ark,scp:a.ark,a.scp", COMPRESSED[0], {"ok": np.eye(2), key: np.full((9, 2), value)})
    assert_same(dict(read_table("scp:a.scp", MATRIX)), SAMPLES[MATRIX])
    assert sorted(path.name for path in Path().iterdir()) == ["a.ark", "a.scp"]


def test_an_archives_index_is_not_taken_for_a_list_of_files_to_write():
    copy_feats("ark:echo 'a [ 1 2 ]' |", "ark,scp:a.ark,a.scp")
    with pytest.raises(UserError, match="index of an archive"):
        copy_feats("ark:a.ark", "scp:a.scp")
    assert sorted(path.name for path in Path().iterdir()) == ["a.ark", "a.scp"]


def test_an_existing_scp_says_where_to_write():
    Path("a.scp").write_text("a a.mat\n")
    write("scp,p:a.scp", MATRIX, SAMPLES[MATRIX])
    assert_same(dict(read_table("scp:a.scp", MATRIX)), {"a": SAMPLES[MATRIX]["a"]})
    with pytest.raises(UserError, match="where to write empty"):
        write("scp:a.scp", MATRIX, SAMPLES[MATRIX])


@pytest.mark.parametrize("codec", [MATRIX, COMPRESSED[0]])
def test_threaded_reads_are_right(codec):
    write("ark,scp:a.ark,a.scp", codec, {str(n): np.full((50, 4), n) for n in range(100)})
    entries = list(read_scp(Path("a.scp")).values()) * 10
    with ThreadPoolExecutor(4) as pool:
        matrices = list(pool.map(lambda entry: entry.read(MATRIX), entries))
    assert [round(matrix.mean()) for matrix in matrices] == list(range(100)) * 10
    assert all(matrix.flags.writeable and matrix.flags.c_contiguous for matrix in matrices)


def test_copy_feats_counts_frames_and_refuses_an_empty_table():
    write("ark:a.ark", MATRIX, SAMPLES[MATRIX])
    copy_feats("ark:a.ark", "ark:a.ark", write_num_frames="ark,t:lengths")
    assert Path("lengths").read_text() == "a 10\nempty 0\né-1 1\n"
    with pytest.raises(UserError, match="no matrices"):
        copy_feats("ark:true |", "ark:a.ark")
    assert_same(dict(read_table("ark:a.ark", MATRIX)), SAMPLES[MATRIX])
