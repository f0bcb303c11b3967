"""Telling by its content what a transcript file is, so that times and markup never become words."""

import re
from pathlib import Path

from asrtrain.base.errors import UserError, naming
from asrtrain.base.files import read_lines
from asrtrain.corpus.annotations import elan, label_tables, praat, subtitles
from asrtrain.corpus.annotations.tiers import Annotations

ANNOTATION_ENDINGS = (".eaf", ".textgrid", ".vtt", ".srt")

_OTHER_FORMATS = {
    "RTF": r"\{\\rtf",
    "XML or HTML": r"<\?xml|<!doctype|<html",
    "JSON": r'(\[\s*)?\{\s*"',
    "a file of SubStation subtitles": r"\[Script Info\]",
    "a CHAT file": r"@UTF8|@Begin",
}
# A line that starts with a time, or that has two times side by side, as in a CTM or a table.
_TIMED_LINE = re.compile(
    r"^\W*\d+:\d\d|[\[(<]\|?\d+[:.]\d\d[\d:.,]*\|?[\])>]|(\t|  )\d+:\d\d(:\d\d)?\s*$"
    r"|(^|[\s,;\[])\d+\.\d+s?(\s+|\s*([,;]|-+>?)\s*)\d+\.\d+|(^|\t)\d[\d.,]*\t\d[\d.,]*\t"
    r"|(^|;)\d+,\d+(;|\s*-+>?\s*|\s+)\d+,\d+|^\d+[.,]\d+\t|\t\d+[.,]\d+(\t|$)|^\d+[,;]\d+[,;]\D"
)
_CERTAIN_TIME = re.compile(
    r"\W*\d+:\d\d:\d\d|<\|\d|\[[\d.:]+s? *-+>|[\[(]\d+:\d\d[\d:.,]*[\])]|\d[\d.,]*\t\d[\d.,]*\t"
    r"|\d+[.,]\d+([,;]|\t.*\t)\d+[.,]\d+([,;\t]|$)"
)


def read_transcript(path: Path, encoding: str) -> Annotations | str:
    """The tiers of an annotation file, or else the text on one line."""
    ending = path.suffix.lower()
    text = "" if ending == ".eaf" else read_text(path, encoding)
    with naming(str(path)):
        if ending == ".eaf" or elan.SIGNATURE.match(text):
            return elan.read_eaf(path)
        if ending == ".textgrid" or praat.SIGNATURE.match(text):
            return praat.read_text_grid(text)
        if ending in (".srt", ".vtt") or subtitles.SIGNATURE.search(text):
            return subtitles.read_subtitles(text)
        lines = list(filter(None, text.split("\n")))
        if (labels := label_tables.read_labels(lines)) is not None:
            return labels
        return label_tables.read_elan_table(lines) or _prose(lines)


def is_annotation_file(path: Path, encoding: str) -> bool:
    try:
        return path.is_file() and not isinstance(read_transcript(path, encoding), str)
    except UserError:
        return False


def read_text(path: Path, encoding: str) -> str:
    """With its blank lines, which end a subtitle."""
    lines = dict(read_lines(path, encoding))
    return "\n".join(lines.get(number, "") for number in range(1, max(lines, default=0) + 1))


def _prose(lines: list[str]) -> str:
    text = " ".join(lines)
    for name, signature in _OTHER_FORMATS.items():
        if re.match(signature, text.lstrip(), re.IGNORECASE):
            raise UserError(f"this is {name}, whose markup is not speech. Save it as plain text.")
    timed = list(filter(_TIMED_LINE.search, (line[:1000].replace('"', "") for line in lines)))
    if timed and (len(timed) >= max(2, len(lines) / 4) or any(map(_CERTAIN_TIME.match, timed))):
        raise UserError(
            f"it has timestamps, as in {timed[0][:60]!r}, in a form that cannot be read. Remove "
            "them, or save it as SRT, WebVTT or Audacity labels."
        )
    return text
