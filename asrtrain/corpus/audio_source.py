"""Where a recording comes from, and how wav.scp says so."""

import os
import re
import shlex
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote_to_bytes

from asrtrain.base.outputs import fingerprint

# Users' data dirs hold this name, so the module cannot move.
_CONVERTER = ["-m", "asrtrain.corpus.as_wav"]
_SIMPLE_WORD = re.compile(r"(?:[^ \t']|'[^']*')+")
_ARCHIVE_OFFSET = re.compile(r"(?<=[^/]):([0-9]{1,18})\Z")
_SAMPLED_BYTES = 4096


@dataclass(frozen=True, slots=True)
class AudioSource:
    """A file, or a shell command that prints audio. Only a wav.scp entry can make a command.

    Kaldi reads nothing but 16-bit WAV. A file that it cannot read has a `wav_rate`, and its entry
    is a pipe that converts it to that rate. asrtrain knows this pipe, and reads the file instead.
    """

    path: Path | None = None
    command: str | None = None
    wav_rate: int | None = None

    @classmethod
    def parse(cls, entry: str) -> "AudioSource":
        """The source that the rest of a wav.scp line names."""
        if not entry.endswith("|"):
            return cls(Path(os.path.expanduser(entry)))  # noqa: PTH111 (Path raises on ~nobody)
        command = entry[:-1].strip()
        words = shell_words(command) if _CONVERTER[1] in command else []
        if len(words) == 5 and words[1:3] == _CONVERTER and words[3].isdecimal():
            return cls(path_from_argument(words[4]), wav_rate=int(words[3]))
        return cls(command=command)

    def entry(self) -> str:
        if self.path is None:
            return f"{self.command} |"
        if self.wav_rate is None:
            return str(self.path)
        name = str(self.path) if str(self.path).isprintable() else self.path.as_uri()
        return shlex.join([sys.executable, *_CONVERTER, str(self.wav_rate), name]) + " |"

    @property
    def offset(self) -> int | None:
        """Where it starts in an archive, as in the wav.ark:3 that Kaldi's wav-copy writes."""
        name = str(self.path)
        found = ":" in name and _ARCHIVE_OFFSET.search(name)
        return int(found[1]) if found and not os.path.isfile(name) else None  # noqa: PTH113

    @property
    def file(self) -> Path | None:
        """The path without any offset."""
        return self.path if self.offset is None else Path(str(self.path).rpartition(":")[0])

    def files(self) -> list[Path]:
        """Its file, or each word of its command as if it were one."""
        if file := self.file:
            return [file]
        words = shell_words(str(self.command))
        base = Path(words[1] if words[:1] == ["cd"] and len(words) > 1 else ".")
        return [base / word for word in words]

    def fingerprint(self) -> str:
        """Of a file, its size and three samples of its bytes. Of a command, also its own text."""
        samples = list(map(_sample_file, self.files()))
        if self.path is None:
            return fingerprint(str(self.command), *samples)
        return f"{self.wav_rate} {samples[0]}" + (f" {self.offset}" if self.offset else "")

    def __str__(self) -> str:
        return f"`{self.command}`" if self.path is None else str(self.path)


def path_from_argument(name: str) -> Path:
    """A name that a line of text cannot hold, such as one with a newline, comes as a file URI."""
    if name.startswith("file:///"):
        name = os.fsdecode(unquote_to_bytes(name.removeprefix("file://")))
    return Path(name)


def shell_words(command: str) -> list[str]:
    if '"' not in command and "\\" not in command:  # shlex takes seconds over a large wav.scp.
        return [word.replace("'", "") for word in _SIMPLE_WORD.findall(command)]
    try:
        return shlex.split(command)
    except ValueError:  # The shell will say what is wrong when the command runs.
        return []


def _sample_file(path: Path) -> str:
    try:
        if not path.is_file():
            return "missing"
        with path.open("rb", buffering=0) as stream:
            size = os.fstat(stream.fileno()).st_size
            offsets = (0, size // 2, max(0, size - _SAMPLED_BYTES))
            samples = [os.pread(stream.fileno(), _SAMPLED_BYTES, offset) for offset in offsets]
    except OSError:
        return "unreadable"
    return f"{size} {zlib.crc32(b''.join(samples))}"
