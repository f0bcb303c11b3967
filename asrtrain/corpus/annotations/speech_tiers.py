"""Which tiers of a file hold its speech, who says it, and in which utterances."""

import re
import statistics
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import pairwise, permutations

from asrtrain.base.errors import UserError
from asrtrain.corpus.annotations.tiers import (
    PHONES,
    UTTERANCES,
    WORDS,
    Label,
    Tier,
    split_at_pauses,
)
from asrtrain.corpus.unspaced import joined

_ALIGNED = re.compile(rf"(?:(.+) - )?({UTTERANCES}|{WORDS}|{PHONES})(?: \d+)?")
_NOT_SPEECH = re.compile(
    r"(?<![^\W_])(translat\w*|trad(u[cz]\w*)?|übersetzung|gloss\w*|gls|phon(e|eme)s?|morph\w*"
    r"|syllables?|pos|notes?|comments?|gestures?|silences|tones?)(?![^\W_])"
    r"|^(ft\w?|g[en]|mb|ps|nt|ref)(@|$)",
    re.IGNORECASE,
)
_NOBODY = re.compile(
    r"(default|te?xt|tx|tier|utterances?|sentences?|phrases?|segments?|ipus?|words?|speech"
    r"|trans(cript(ion)?s?)?|ort(ho(graphy|graphic)?)?|ort-mau|labels?|annotations?)[\W_]*\d*",
    re.IGNORECASE,
)
_PAUSE_LABEL = re.compile(r"sil|sp|<(sil|sp|p:|eps)>", re.IGNORECASE)
_MOSTLY = 0.8
_TOUCHING, _LONGEST_MEDIAN_WORD = 0.05, 1.0  # seconds


class AmbiguousTiers(UserError):
    """Only the user can say which tiers are speech. It stops the import of a whole corpus."""


def speech_tiers(tiers: Sequence[Tier], patterns: Sequence[str]) -> list[Tier]:
    """The tiers that match, or with no patterns those that are plainly speakers."""
    filled = [tier._replace(labels=labels) for tier in tiers if (labels := _filled(tier.labels))]
    own = [tier for tier in filled if not _is_alignment(tier, filled)]
    if not patterns or not any(tier.name for tier in filled):
        if doubt := _doubt(own):
            raise AmbiguousTiers(
                f"{doubt}. Name the tiers that hold what is said, with --tiers NAME,NAME or a "
                f"pattern such as --tiers 'tx@*'.\n{described(filled)}"
            )
        return own
    return [
        tier
        for tier in filled
        if tier.name in patterns
        or (tier in own and any(matches(tier.name, pattern) for pattern in patterns))
    ]


def matches(name: str, pattern: str) -> bool:
    name, pattern = (unicodedata.normalize("NFC", each) for each in (name, pattern))
    return name == pattern or fnmatchcase(name, pattern)


def described(tiers: Sequence[Tier]) -> str:
    """A line for each tier, with a sample."""
    return "\n".join(
        f"  {tier.name!r} ({len(labels)}): {' | '.join(each.text for each in labels[:5])[:60]!r}"
        for tier in tiers
        if (labels := _filled(tier.labels))
    )


def speaker_of(tier: Tier) -> str:
    """Its participant, or else its name unless that is only a word such as "text"."""
    aligned = _ALIGNED.fullmatch(tier.name)
    name = (aligned[1] or "") if aligned else tier.name.rpartition("@")[2]
    name = tier.participant or ("" if _NOBODY.fullmatch(name) else name)
    return unicodedata.normalize("NFC", " ".join(name.split()))


def heading_of(tier: Tier) -> str:
    """What the names of its tiers of words and phones begin with."""
    return speaker_of(tier) or ("" if _ALIGNED.fullmatch(tier.name) else tier.name)


def utterances_of(tier: Tier) -> Sequence[Label]:
    """Its labels, or in a tier of single words the stretches between pauses."""
    labels = tier.labels
    touching = sum(abs(second.start - first.end) < _TOUCHING for first, second in pairwise(labels))
    if (
        UTTERANCES in tier.name
        or 2 * touching < len(labels)
        or sum(" " not in label.text for label in labels) < _MOSTLY * len(labels)
        or not statistics.median(end - start for start, end, _ in labels) <= _LONGEST_MEDIAN_WORD
    ):
        return labels
    words = [label for label in labels if not _PAUSE_LABEL.fullmatch(label.text)]
    return [utterance_of(group, unspaced=False) for group in split_at_pauses(words)]


def utterance_of(words: Sequence[Label], unspaced: bool) -> Label:
    return Label(words[0].start, words[-1].end, joined((word.text for word in words), unspaced))


def _filled(labels: Sequence[Label]) -> list[Label]:
    """A label such as # or ... marks a pause."""
    spoken = (label for label in labels if any(map(str.isalnum, label.text)))
    return sorted(label._replace(text=" ".join(label.text.split())) for label in spoken)


def _is_alignment(tier: Tier, tiers: Sequence[Tier]) -> bool:
    """Whether this has the words or phones that an aligner made of another tier's utterances."""
    if not (aligned := _ALIGNED.fullmatch(tier.name)) or aligned[2] == UTTERANCES:
        return False
    kinds = ((other, _ALIGNED.fullmatch(other.name)) for other in tiers)
    return any(
        aligned[1] in (other.name, speaker_of(other), kind and kind[1])
        if aligned[1]
        else bool(kind and kind[2] == UTTERANCES)
        for other, kind in kinds
        if not kind or kind[2] == UTTERANCES
    )


def _doubt(tiers: Sequence[Tier]) -> str | None:
    """Why these tiers may not all be speakers."""
    sure = [tier for tier in tiers if UTTERANCES in tier.name]
    for tier in tiers:
        if _NOT_SPEECH.search(tier.name):
            return f"the tier {tier.name!r} may not be speech"
        if tier.is_dependent:
            return f"the tier {tier.name!r} depends on another"
    for tier, other in permutations(tiers, 2):
        if tier in sure and other in sure:
            continue
        if speaker_of(tier) == speaker_of(other):
            return f"the tiers {tier.name!r} and {other.name!r} are not of different speakers"
        is_another = tier.participant and other.participant
        if not is_another and _share_within(tier.labels, other.labels) > _MOSTLY:
            return f"the tier {tier.name!r} lies within {other.name!r}, as a translation would"
    return None


def _share_within(labels: Sequence[Label], others: Sequence[Label]) -> float:
    starts, shared = [other.start for other in others], 0.0
    for start, end, _ in labels:
        near = others[max(0, bisect_right(starts, start) - 1) : bisect_right(starts, end)]
        shared += sum(max(0, min(end, other.end) - max(start, other.start)) for other in near)
    return shared / (sum(end - start for start, end, _ in labels) or 1)
