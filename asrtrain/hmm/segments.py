"""Where the phones and words lie in a sequence of transition ids."""

from collections.abc import Mapping

import numpy as np

from asrtrain.hmm.transitions import TransitionModel


def phone_starts(transitions: TransitionModel, ids: np.ndarray) -> np.ndarray:
    """The first frame of each phone. Self-loops may come before or after their state's exit."""
    states = transitions.tied_state_of[ids]
    moves = np.ones(len(ids), bool)
    moves[1:] = ~transitions.is_self_loop[ids[1:]] | (states[1:] != states[:-1])
    frames = np.flatnonzero(moves)
    return np.concatenate([frames[:1], frames[1:][transitions.is_final[ids[frames[:-1]]]]])


def phone_segments(transitions: TransitionModel, ids: np.ndarray) -> list[tuple[int, int, int]]:
    """(phone, first frame, number of frames) for each phone."""
    ids = np.asarray(ids, np.int32)
    starts = phone_starts(transitions, ids)
    phones, lengths = transitions.phone_of[ids[starts]], np.diff(starts, append=len(ids))
    return list(zip(phones.tolist(), starts.tolist(), lengths.tolist(), strict=True))


def word_segments(
    transitions: TransitionModel, ids: np.ndarray, word_boundary: Mapping[int, str]
) -> list[tuple[int, int]]:
    """(first frame, number of frames) for each word. The last one may be cut off."""
    words: list[tuple[int, int]] = []
    for phone, start, frames in phone_segments(transitions, ids):
        position = word_boundary[phone]
        if position in ("internal", "end") and words:
            first = words[-1][0]
            words[-1] = (first, start + frames - first)
        elif position != "nonword":
            words.append((start, frames))
    return words
