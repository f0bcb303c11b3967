"""SRT and WebVTT through pysubs2, and the lines that Whisper prints."""

import html
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from pysubs2 import SSAEvent, SSAFile

from asrtrain.base.errors import UserError
from asrtrain.corpus.annotations.tiers import Annotations, Label, Tier

_TIME = r"(\d{1,2}:)?(\d{1,2}:\d{1,2}[.,]\d{1,3})"
_TIMING = re.compile(rf"[ \t]*(\[)?{_TIME}[ \t]*-->[ \t]*{_TIME}(?!\d)\]?(.*)")
SIGNATURE = re.compile(rf"\A\s*WEBVTT|^{_TIMING.pattern}", re.MULTILINE)

# pysubs2 would take comments and the names of cues for text, and the times of words for cues.
_VTT_BLOCK = re.compile(r"(?<=\n\n)(?:NOTE|STYLE|REGION)(?=\s).*(?:\n(?!.*-->).+)*")
_VTT_CUE_NAME = re.compile(r"(?<=\n\n)(?!.*-->).+(?=\n.*-->)")
_WORD_TIME = re.compile(rf"<{_TIME}>")
# Only these are markup, so that <unk> and {laugh} stay.
_MARKUP = re.compile(
    r"<rt>.*?</rt>|</?(?:[ibusvc]|font|lang|ruby|span)(?:[ .][^<>]*)?>|\{\\.*?\}", re.I
)
_BREAK = re.compile(r"\\N|<br ?/?>", re.IGNORECASE)
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)? ([^<>]+)>")


def read_subtitles(text: str) -> Annotations:
    """Each voice of a WebVTT file is a tier."""
    if text.lstrip().startswith("WEBVTT"):
        for pattern in (_VTT_BLOCK, _VTT_CUE_NAME, _WORD_TIME):
            text = pattern.sub(lambda found: "\n" * found[0].count("\n"), text)
    lines = [_as_srt(line, number) for number, line in enumerate(text.split("\n"), 1)]
    # pysubs2 takes a number at the end of a cue for that of the next, so the last gets a next.
    cues = SSAFile.from_string("\n".join([*lines, "", "0"]), "srt", keep_html_tags=True)
    if len(cues) != sum(bool(_TIMING.match(line)) for line in lines):
        raise UserError("a subtitle has times within its text. Remove them.")
    voices = defaultdict(list)
    for cue, rows in zip(cues, _unrolled([_BREAK.split(cue.text) for cue in cues]), strict=True):
        parts = ["", *_VOICE.split(" ".join(rows))]
        for voice, said in zip(parts[::2], parts[1::2], strict=True):
            label = Label(cue.start / 1000, cue.end / 1000, html.unescape(_MARKUP.sub("", said)))
            voices[html.unescape(voice.strip())].append(label)
    return Annotations("other", [Tier(voice, labels, voice) for voice, labels in voices.items()])


def web_vtt(labels: Sequence[Label]) -> str:
    cues = SSAFile()
    for start, end, text in labels:
        escaped = html.escape(text, quote=False).replace("\\", "&#92;")
        cues.append(SSAEvent(start=round(1000 * start), end=round(1000 * end), text=escaped))
    return cues.to_string("vtt", keep_ssa_tags=True).rstrip("\n")


def _as_srt(line: str, number: int) -> str:
    if (timing := _TIMING.fullmatch(line)) is None:
        if re.search(r"\d:\d.*->|-->\s*\d", line):
            raise UserError(
                f"line {number}, {line[:60]!r}, does not give a subtitle's times. "
                "Write 00:01:02,500 --> 00:01:04,000."
            )
        return line
    bracket, hours, start, end_hours, end, rest = timing.groups()
    times = f"{hours or '0:'}{start} --> {end_hours or '0:'}{end}"
    is_text = bracket or not re.fullmatch(r"(\s+\w+:\S+)*\s*", rest)  # or else the cue's settings
    return f"{times}\n{rest}" if is_text else times


def _unrolled(cues: list[list[str]]) -> list[list[str]]:
    """In rolling captions, as YouTube makes them, a cue begins with the last one's last line."""
    pairs = list(pairwise(cues))
    repeats = [before[-1].strip() == cue[0].strip() for before, cue in pairs]
    if 2 * sum(repeats) <= len(pairs) or all(len(cue) == 1 for cue in cues):
        return cues
    return cues[:1] + [cue[repeat:] for cue, repeat in zip(cues[1:], repeats, strict=True)]
