"""The first monophone model, made with no alignments.

Sharing an utterance evenly among its phones would teach them its pauses. So the quiet stretches go
to silence first, and the phones share the rest.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.features.pipeline import InputPipeline
from asrtrain.gmm.alignment_jobs import Speech
from asrtrain.gmm.am_diag_gmm import AmDiagGmm, moment_width, moments_of
from asrtrain.gmm.estimation import single_gaussians
from asrtrain.hmm.topology import Topology
from asrtrain.hmm.tree import Tree

# In seconds.
_EDGE, _SHORTEST_PAUSE, _LONGEST_STATE = 0.03, 0.15, 0.08


def flat_start(
    speech: Speech, keys: Sequence[str], pipeline: InputPipeline, tree: Tree, topology: Topology
) -> AmDiagGmm:
    def frames_of(key: str) -> np.ndarray:
        return pipeline.read(speech.data, key)

    def pdfs_of(phones: Sequence[int]) -> np.ndarray:
        states = ((phone, state) for phone in phones for state in topology.hmms[phone][:-1])
        return np.array([tree.pdf([phone], state.forward_class) for phone, state in states], int)

    keys = [key for key in keys if speech.data.num_frames[key]]
    if not keys:
        raise UserError(f"{speech.data} has no frames. Check its audio.")
    shift = speech.data.frame_shift
    direction = _loudness_direction(pipeline, map(frames_of, keys), max(1, round(_EDGE / shift)))
    silence = pdfs_of([speech.lang.optional_silence])
    stats = np.zeros((tree.num_pdfs, moment_width(pipeline.dim)))
    for key in keys:
        frames = frames_of(key)
        ways = (speech.lang.pronunciations[word] for word in speech.word_ids(key))
        spoken = pdfs_of([phone for way in ways for phone in way[0][1]])
        loudness = frames[:, : len(direction)] @ direction
        pdfs, moments = guess_pdfs(loudness, spoken, silence, shift), moments_of(frames)
        starts = np.flatnonzero(np.diff(pdfs, prepend=-1))
        np.add.at(stats, pdfs[starts], np.add.reduceat(moments, starts, dtype=np.float64))
    return single_gaussians(stats, pipeline.dim)


def _loudness_direction(
    pipeline: InputPipeline, utterances: Iterable[np.ndarray], edge: int
) -> np.ndarray:
    """The first cepstrum if the pipeline makes it, or else how speech differs from its ends."""
    if pipeline.features.kind == "fbank":
        return np.ones(1)
    direction = np.zeros(pipeline.static_dim)
    for frames in utterances:
        statics = frames[:, : len(direction)]
        ends = np.concatenate([statics[:edge], statics[-edge:]])
        direction += statics.mean(axis=0) - ends.mean(axis=0)
    return direction


def guess_pdfs(
    loudness: np.ndarray, spoken: np.ndarray, silence: np.ndarray, frame_shift: float
) -> np.ndarray:
    """A pdf for each frame, given the pdfs of the transcript's states and of silence's."""
    pdfs = np.empty(len(loudness), int)
    in_speech = np.full(len(loudness), len(spoken) > 0)
    for start, end in _pauses(loudness, len(spoken), frame_shift):
        pdfs[start:end] = _stretch(silence, end - start)
        in_speech[start:end] = False
    if in_speech.sum() < len(spoken):
        in_speech[:] = True
    pdfs[in_speech] = _stretch(spoken, in_speech.sum())
    return pdfs


def _pauses(loudness: np.ndarray, num_states: int, frame_shift: float) -> list[tuple[int, int]]:
    if not num_states:
        return [(0, len(loudness))]
    shortest = round(_SHORTEST_PAUSE / frame_shift)
    most_speech = max(1, round(_LONGEST_STATE / frame_shift)) * num_states
    quiet = loudness < _speech_threshold(np.sort(loudness), most_speech, shortest)
    runs = np.flatnonzero(np.diff(quiet, prepend=False, append=False)).reshape(-1, 2)
    return [
        (start, end)
        for start, end in runs.tolist()
        if start == 0 or end == len(quiet) or end - start >= shortest
    ]


def _speech_threshold(ranked: np.ndarray, most_speech: int, shortest_pause: int) -> float:
    # The phones can fill only so many frames, however long the recording.
    loudest = ranked[-most_speech:]
    floor, peak = ranked[len(ranked) // 20], loudest[len(loudest) * 9 // 10]
    low, high = np.searchsorted(ranked, floor + np.array([0.15, 0.4]) * (peak - floor))
    above = ranked[high:]
    # An empty band above the floor means digital silence. The room's own noise may lie above it.
    if high - low < 0.05 * len(above):
        noise = above[len(above) // 20]
        level = np.count_nonzero(above < noise + 0.1 * (peak - noise))
        if level > max(shortest_pause, 0.2 * len(above)):
            floor = noise
    return max(floor + 0.3 * (peak - floor), loudest[0])


def _stretch(pdfs: np.ndarray, num_frames: int) -> np.ndarray:
    return pdfs[np.arange(num_frames) * len(pdfs) // max(num_frames, 1)]
