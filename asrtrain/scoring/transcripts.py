"""References and hypotheses, from a file, a directory or a table."""

from collections.abc import Mapping
from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.base.files import MAX_LINE_LENGTH
from asrtrain.corpus.keyed_files import read_transcripts, read_values
from asrtrain.tables.reading import read_table
from asrtrain.tables.specifiers import is_specifier, parse_rspecifier
from asrtrain.tables.streams import Input, is_command

Symbols = tuple[str, ...]
TextTable = Mapping[str, Symbols]


class _WordsReader:
    def read(self, stream: Input, place: str) -> Symbols:
        line = stream.readline(MAX_LINE_LENGTH + 1)
        if b"\0" in line or len(line) > MAX_LINE_LENGTH:
            raise UserError(f"{place}: expected a line of words. Write the table with ark,t:.")
        try:
            return tuple(line.decode().split())
        except UnicodeDecodeError:
            raise UserError(f"{place}: the text is not UTF-8. Convert it with iconv.") from None


def read_texts(*sources: str) -> list[TextTable]:
    """Read Kaldi `text` files, directories with one, rspecifiers, or - for standard input."""
    tables = ["ark:-" if source == "-" else source for source in sources]
    if sum(is_specifier(table) and parse_rspecifier(table).name == "-" for table in tables) > 1:
        raise UserError("Only one text can come from standard input. Put the others in files.")
    return [_read_text(table) for table in tables]


def speakers_beside(source: str) -> dict[str, str]:
    """The utt2spk in the directory of a text, if it is in one that has one."""
    path = _file_of(source)
    utt2spk = path and path.parent / "utt2spk"
    return read_values(utt2spk) if utt2spk and utt2spk.exists() else {}


def _read_text(source: str) -> TextTable:
    if path := _file_of(source):
        return read_transcripts(path)
    found: dict[str, Symbols] = {}
    for key, words in read_table(source, _WordsReader()):
        if found.setdefault(key, words) != words:
            raise UserError(f"{source} has two different lines for {key}. Keep one.")
    return found


def _file_of(source: str) -> Path | None:
    """None if the source is a stream or an scp."""
    if is_specifier(source):
        kind, source, _ = parse_rspecifier(source)
        if kind == "scp" or is_command(source):
            return None
    if source == "-":
        return None
    path = Path(source)
    return path / "text" if path.is_dir() else path
