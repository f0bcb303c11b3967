import http.server
import io
import runpy
import sys
import tarfile
import threading

import pytest

from tests.conftest import ROOT
from tests.recipes.shell import run_script

LOCAL = ROOT / "recipes/an4/local"
DOWNLOAD = runpy.run_path(str(LOCAL / "download.py"))

TINY_AN4 = {
    "LICENSE": b"licence",
    "etc/an4.dic": b"GO G OW\n",
    "etc/an4.lm": b"lm",
    "etc/an4_train.fileids": b"an4_clstk/mb/an1-mb-b\nan4_clstk/fa/an2-fa-b\n",
    "etc/an4_train.transcription": b"<s> GO </s> (an1-mb-b)\n<s> GO GO </s> (an2-fa-b)\n",
    "etc/an4_test.fileids": b"an4test_clstk/fc/an3-fc-b\n",
    "etc/an4_test.transcription": b"GO (an3-fc-b)\n",
    "wav/an4_clstk/mb/an1-mb-b.wav": b"one",
    "wav/an4_clstk/fa/an2-fa-b.wav": b"two",
    "wav/an4test_clstk/fc/an3-fc-b.wav": b"three",
}


def archive_of(files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"an4-revision/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def files_under(folder):
    paths = filter(lambda path: path.is_file(), folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my àn4")
    for name, content in TINY_AN4.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture
def download(corpus, tmp_path, monkeypatch):
    """Downloads into tmp_path/an4 from a server on loopback that sends the given bytes."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(404 if server.body is None else 200)
            self.end_headers()
            self.wfile.write(server.body or b"")

    def run(body):
        server.body = body
        url = f"http://127.0.0.1:{server.server_port}/an4.tar.gz"
        DOWNLOAD["download"](tmp_path / "an4", url, DOWNLOAD["content_digest"](corpus))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield run
        server.shutdown()


def test_only_the_corpus_is_unpacked_and_only_once(download, tmp_path):
    others = {"../outside": b"x", "wav/../../outside.wav": b"x", "README": b"x"}
    download(archive_of(TINY_AN4 | others))
    download(None)
    assert files_under(tmp_path) == {f"an4/{name}": data for name, data in TINY_AN4.items()}


@pytest.mark.parametrize(
    "body",
    [
        None,
        b"<html>Sign in to this network</html>",
        archive_of(TINY_AN4)[:200],
        archive_of(TINY_AN4 | {"wav/an4_clstk/mb/an1-mb-b.wav": b"altered"}),
    ],
    ids=["missing", "not an archive", "cut short", "altered"],
)
def test_a_bad_download_leaves_nothing(download, body, tmp_path):
    with pytest.raises(SystemExit, match="--corpus"):
        download(body)
    assert not list(tmp_path.iterdir())


def test_the_digest_is_that_of_the_real_corpus(shared):
    assert DOWNLOAD["content_digest"](shared / "corpora/an4") == DOWNLOAD["DIGEST"]


def test_ids_start_with_the_speaker(corpus, tmp_path):
    assert run_script(sys.executable, LOCAL / "prepare.py", corpus, tmp_path).returncode == 0
    assert (tmp_path / "train/text").read_text() == "fa-an2-b GO GO\nmb-an1-b GO\n"
    audio = corpus / "wav/an4test_clstk/fc/an3-fc-b.wav"
    assert (tmp_path / "test/wav.scp").read_text() == f"fc-an3-b {audio}\n"


def test_a_damaged_transcription_is_named(corpus, tmp_path):
    (corpus / "etc/an4_test.transcription").write_text("GO (an3-fc-b)\nGO (an4\n")
    done = run_script(sys.executable, LOCAL / "prepare.py", corpus, tmp_path)
    assert done.returncode == 1 and "an4_test.transcription:2" in done.stderr
