"""usage: download.py DIR

Downloads CMU AN4 into DIR and checks its content, unless DIR already holds it.
"""

import hashlib
import http.client
import re
import shutil
import sys
import tarfile
import urllib.request
import zlib
from pathlib import Path
from typing import IO

from tqdm import tqdm

REVISION = "b567d132f43304e70a2b2eca6077f22255311812"
URL = f"https://github.com/cmusphinx/an4/archive/{REVISION}.tar.gz"
# GitHub may compress the same files differently, so the digest is of the files, not the archive.
DIGEST = "373ea352b9bc8b16f14388b6f9540825133b961badb7ac93bbd83df747ddf1bf"

# A name that matches cannot escape the folder.
USED = re.compile(
    r"etc/an4\.(dic|lm)|etc/an4_(train|test)\.(fileids|transcription)|wav/\w+/\w+/[\w-]+\.wav"
)
MAX_UNPACKED_BYTES = 1 << 30  # ten times AN4's size
CURE = "Try again, or get AN4 another way and name its folder with --corpus."


def content_digest(corpus: Path) -> str:
    """A digest of the lexicon, the LM, the lists, and the audio that the lists name."""
    names = {f"etc/{path.name}" for path in corpus.glob("etc/*")}
    for listing in corpus.glob("etc/*.fileids"):
        names |= {f"wav/{name}.wav" for name in listing.read_text(errors="replace").split()}
    digest = hashlib.sha256()
    for name in sorted(filter(USED.fullmatch, names)):
        if (corpus / name).is_file():
            digest.update(name.encode() + hashlib.sha256((corpus / name).read_bytes()).digest())
    return digest.hexdigest()


def unpack(archive: IO[bytes], corpus: Path) -> None:
    """Copy out the plain files that the recipe uses, and the licence."""
    unpacked = 0
    with tarfile.open(fileobj=archive, mode="r|gz") as members:
        for member in members:
            if (unpacked := unpacked + member.size) > MAX_UNPACKED_BYTES:
                raise tarfile.TarError("the archive is far larger than AN4")
            name = member.name.partition("/")[2]
            wanted = member.isfile() and (USED.fullmatch(name) or name == "LICENSE")
            if wanted and (content := members.extractfile(member)):
                (corpus / name).parent.mkdir(parents=True, exist_ok=True)
                (corpus / name).write_bytes(content.read())


def fetch(url: str, corpus: Path) -> None:
    # The bar is on standard output, because the recipe copies standard error to its log.
    with (
        urllib.request.urlopen(url, timeout=60) as reply,
        tqdm.wrapattr(reply, "read", reply.length, file=sys.stdout, disable=None) as archive,
    ):
        unpack(archive, corpus)


def download(corpus: Path, url: str = URL, digest: str = DIGEST) -> None:
    if content_digest(corpus) == digest:
        print(f"{corpus} is up to date.", file=sys.stderr)
        return
    print(f"Downloading {url}", file=sys.stderr)
    partial = corpus.with_name(f".{corpus.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        fetch(url, partial)
        if content_digest(partial) != digest:
            sys.exit(f"ERROR: The files in {url} are not the expected ones. {CURE}")
        shutil.rmtree(corpus, ignore_errors=True)
        partial.rename(corpus)
    except (OSError, EOFError, http.client.HTTPException, tarfile.TarError, zlib.error) as error:
        sys.exit(f"ERROR: Cannot download {url}: {error}. {CURE}")
    finally:
        shutil.rmtree(partial, ignore_errors=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    download(Path(sys.argv[1]))
