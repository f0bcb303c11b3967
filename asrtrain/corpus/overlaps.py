"""Speech in an annotation file during which someone else speaks."""

import logging
from collections import defaultdict
from dataclasses import replace

from asrtrain.base.errors import counted
from asrtrain.corpus.candidates import Candidate, Problem

log = logging.getLogger(__name__)

_NEGLIGIBLE = 0.05  # seconds, as where two boundaries were meant to be the same


def without_overlaps(candidates: list[Candidate], most: float) -> list[Candidate]:
    """Count the overlaps, and give a fault to each utterance that has more than that share."""
    spans = defaultdict(list)
    for at, cand in enumerate(candidates):
        if cand.origin and cand.start is not None and cand.end is not None:
            spans[cand.source].append((cand.start, cand.end, at))
    result, count, total = list(candidates), 0, 0.0
    for recording in spans.values():
        shared = _shared_seconds(recording)
        for start, end, at in recording:
            if shared[at] <= _NEGLIGIBLE:
                continue
            count, total = count + 1, total + shared[at]
            if (share := shared[at] / (end - start)) > most + 1e-9:
                message = (
                    f"{result[at].place}: other speech overlaps {share:.0%} of it. "
                    "Raise --max-overlap to keep it."
                )
                result[at] = replace(result[at], fault=Problem("overlapping speech", message))
    if count:
        utterances = counted(count, "utterance")
        log.warning("Other speech overlaps %s, for %.1f s of their time.", utterances, total)
    return result


def _shared_seconds(spans: list[tuple[float, float, int]]) -> dict[int, float]:
    """A sweep, with a clock that runs only while two or more spans are open."""
    edges = [edge for start, end, at in spans for edge in ((start, 1, at), (end, -1, at))]
    shared: dict[int, float] = defaultdict(float)
    clock, before, speaking = 0.0, 0.0, 0
    for time, change, at in sorted(edges):
        clock += (time - before) * (speaking > 1)
        shared[at] -= change * clock
        before, speaking = time, speaking + change
    return shared
