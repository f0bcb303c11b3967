"""Where the errors are: by speaker, by utterance and by word, as JSON and as text to read."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from asrtrain.base.files import read_json, write_json, write_lines
from asrtrain.scoring.errors import ErrorCounts, align
from asrtrain.scoring.scores import Score

# A reference token and a hypothesis token. An empty string marks an insertion or a deletion.
Pair = tuple[str, str]

_VERSION = 1
_GAP = "***"


def write_details(directory: Path, score: Score, speakers: Mapping[str, str]) -> None:
    alignments = {
        key: align(utt.reference, utt.hypothesis) for key, utt in score.utterances.items()
    }
    confusions = _confusions(alignments)
    by_speaker: dict[str, ErrorCounts] = defaultdict(ErrorCounts)
    for key, utt in score.utterances.items():
        by_speaker[speakers.get(key, key)] += utt.counts
    worst_first = sorted(by_speaker.items(), key=lambda item: (-item[1].rate, item[0]))
    content = {
        **_summary(score),
        "speakers": {speaker: _record(counts) for speaker, counts in worst_first},
        "confusions": [{"reference": r, "hypothesis": h, "count": n} for (r, h), n in confusions],
        "utterances": {
            key: {
                "speaker": speakers.get(key, key),
                **_record(utt.counts),
                "alignment": alignments[key],
            }
            for key, utt in score.utterances.items()
        },
    }
    write_json(directory / "scoring.json", "scoring details", _VERSION, content)
    write_lines(
        directory / "per_speaker.txt", (f"{c.line(score.measure)} {s}" for s, c in worst_first)
    )
    write_lines(directory / "per_utterance.txt", _aligned_lines(score, alignments))
    write_lines(
        directory / "confusions.txt",
        (f"{count:6d} {ref or _GAP} -> {hyp or _GAP}" for (ref, hyp), count in confusions),
    )
    write_lines(directory / "wer", [str(score)])


def read_details(directory: Path) -> dict[str, Any]:
    """The content of scoring.json, which docs/decoding.md describes."""
    return read_json(directory / "scoring.json", "scoring details", _VERSION)


def _summary(score: Score) -> dict[str, Any]:
    return {
        "measure": score.measure,
        "totals": _record(score.counts),
        "interval": score.interval,
        "sentences": {
            "count": len(score.utterances),
            "errors": score.sentence_errors,
            "rate": score.sentence_rate,
            "interval": score.sentence_interval,
        },
        "missing": score.missing,
    }


def _record(counts: ErrorCounts) -> dict[str, Any]:
    return {
        **asdict(counts),
        "errors": counts.errors,
        "rate": counts.rate if counts.words else None,
    }


def _confusions(alignments: Mapping[str, list[Pair]]) -> list[tuple[Pair, int]]:
    errors = Counter(pair for pairs in alignments.values() for pair in pairs if pair[0] != pair[1])
    return sorted(errors.items(), key=lambda item: (-item[1], item[0]))


def _aligned_lines(score: Score, alignments: Mapping[str, list[Pair]]) -> Iterator[str]:
    for key, pairs in alignments.items():
        columns = [(ref or _GAP, hyp or _GAP, _operation(ref, hyp)) for ref, hyp in pairs]
        yield f"{key} {score.utterances[key].counts.line(score.measure)}"
        for row, label in enumerate(("ref", "hyp", "   ")):
            cells = (c[row] + " " * (max(map(_width, c)) - _width(c[row])) for c in columns)
            yield " ".join([" ", label, *cells]).rstrip()


def _operation(reference: str, hypothesis: str) -> str:
    if reference and hypothesis:
        return "" if reference == hypothesis else "S"
    return "D" if reference else "I"


def _width(token: str) -> int:
    """The columns that a terminal gives it: two for a Chinese character, none for an accent."""
    spacing = (char for char in token if unicodedata.category(char) not in ("Mn", "Cf"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)
