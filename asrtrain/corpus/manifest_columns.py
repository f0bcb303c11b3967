"""What the columns of a manifest hold, told from their names."""

import functools
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from asrtrain.base.errors import UserError, first_few

NEEDED = "the audio (path, audio_filepath or file) and its text (text or sentence)"

# Names without case, spaces or punctuation. Of two in one manifest, the earlier here wins.
_NAMES = {
    "audio": "audiofilepath audiopath audiofile audiofilename path filepath wavpath wavfile "
    "wavfilename wav audio filename file",
    "text": "text sentence transcript transcription normalizedtext words wrd normalisedtext "
    "textnormalized normalizedtranscription rawtext rawtranscription textoriginal originaltext",
    "speaker": "speaker speakerid clientid spk spkid speakername",
    "id": "uttid utteranceid utt id key",
}
_TIME_NAMES = {
    "start": "start begin onset tmin xmin offset",
    "end": "end stop tmax xmax",
    "duration": "duration dur length",
}
# ELAN writes "Begin Time - ss.msec".
_TIME_NAME = re.compile(
    r"(?P<of>(?:segment|seg|utterance|utt|time|t)?)"
    rf"(?P<name>{'|'.join(' '.join(_TIME_NAMES.values()).split())})(?:time)?(?:in)?"
    r"(?:s|secs?|seconds|ssmsec|hhmmss(?:ms)?|(?P<ms>ms|msec|milliseconds))?"
)
_EDGE_WORD = re.compile(
    r"start.*|beg|begin.*|onset.*|offset.*|end|ends|ending|stop|finish|from|to|until|in|out|time.*"
    r"|[bse]time|st|et|end(time|zeit|pos|point).*"
    r"|[tx](min|max|start|end|[012])|d[ée]but|fin|fine|fim|in[ií][cz]io|anfang|ende|von|bis"
    r"|начало|конец|开始.*|结束.*|開始.*|終了.*"
)
_LENGTH_WORD = re.compile(r"dur.*|dauer|len|length|samples?|frames?|secs?|seconds|ms")
_LIKE_A_TIME = re.compile(r"\d{1,9}(?:[:.,]\d{1,20}){0,4} ?(?:m?s)?")  # and no Unix timestamp
_SPAN = re.compile(r"[\[(]?\d[\d:]*[:.,]\d+s? ?(?:-+>?|\u2013|, ?|;) ?\d[\d:]*[:.,]\d+s?[\])]?")


class Columns(NamedTuple):
    names: tuple[str, ...]
    roles: Mapping[str, int]

    def __str__(self) -> str:
        return ", ".join(f"{role} from {self.names[at]!r}" for role, at in self.roles.items())


class Row(NamedTuple):
    """`number` is that of its line, or of its item in a JSON document."""

    number: int
    columns: Columns
    values: Sequence[str]

    @property
    def cells(self) -> dict[str, str]:
        """By role."""
        roles = self.columns.roles
        return {role: self.values[at] for role, at in roles.items() if at < len(self.values)}


class BadRow(NamedTuple):
    number: int
    message: str


@functools.lru_cache(maxsize=64)
def columns_named(names: tuple[str, ...]) -> Columns:
    plain = [re.sub(r"[\W_]", "", name.lower()) for name in names]
    found = {
        role: [plain.index(name) for name in known.split() if name in plain]
        for role, known in _NAMES.items()
    }
    roles = {role: columns[0] for role, columns in found.items() if columns}
    return Columns(names, roles | _time_roles(plain))


def _time_roles(plain: list[str]) -> dict[str, int]:
    """A role ends in _ms if its column is in milliseconds."""
    times = {at: match for at, name in enumerate(plain) if (match := _TIME_NAME.fullmatch(name))}
    known = {role: names.split() for role, names in _TIME_NAMES.items()}
    # NeMo's offset is a start, and a phonetician's is an end.
    if any(match["name"] == "onset" for match in times.values()):
        known["end"].append(known["start"].pop())
    roles = {}
    for role, names in known.items():
        ranks = [
            (bool(match["of"]), names.index(match["name"]), bool(match["ms"]), at)
            for at, match in times.items()
            if match["name"] in names
        ]
        if ranks:
            *_, in_ms, at = min(ranks)
            roles[role + "_ms" * in_ms] = at
    return roles


def check_no_times_unused(rows: Sequence[Row], place: str) -> None:
    """Refuse rows that would take in more audio than some column says they hold."""
    columns = rows[0].columns
    roles = {role.removesuffix("_ms") for role in columns.roles}
    if "start" in roles and roles & {"end", "duration"}:
        return
    rows = [row for row in rows if row.columns.names == columns.names]
    times, unused = {}, []
    for at in sorted(set(range(len(columns.names))).difference(columns.roles.values())):
        values = [row.values[at] if at < len(row.values) else "" for row in rows]
        if _are_mostly(_LIKE_A_TIME, values):
            times[at] = values
        elif _are_mostly(_SPAN, values):
            unused.append(at)
    unused += [at for at in times if _is_named_as_a_time(columns.names[at], "start" in roles)]
    shares_audio = 2 * len({row.cells.get("audio") for row in rows}) <= len(rows)
    for first, second in pairwise(times):
        has_clock = any(":" in value for value in times[second])
        if (shares_audio or has_clock) and _are_spans(times[first], times[second]):
            unused += [first, second]
    if unused:
        names = first_few([repr(columns.names[at]) for at in sorted(set(unused))])
        raise UserError(
            f"{place}: there seem to be times under {names}, which would go unused. Name the "
            "columns start and end, or start and duration, in seconds or with _ms for "
            "milliseconds. Remove any that are not times within the audio."
        )


def _are_mostly(pattern: re.Pattern[str], values: list[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(v[:100])) for v in values) > sum(map(bool, values))


def _is_named_as_a_time(name: str, has_start: bool) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if len(words) > 1:  # such as words_in_text, or signal_to_noise
        words = [word for at, word in enumerate(words) if not at or word not in ("in", "to")]
    # A length without a start only describes the file.
    return any(_EDGE_WORD.fullmatch(w) or (has_start and _LENGTH_WORD.fullmatch(w)) for w in words)


def _are_spans(starts: list[str], ends: list[str]) -> bool:
    def in_order(time: str) -> list[float]:
        parts = re.findall(r"\d+(?:\.\d+)?", time[:40].replace(",", "."))
        return [len(parts), *map(float, parts)]

    spans = [(start, end) for start, end in zip(starts, ends, strict=True) if start and end]
    return bool(spans) and all(in_order(start) < in_order(end) for start, end in spans)
