"""A chain model's tree: left biphones, with a pdf for the first step and one for the others."""

import itertools

import numpy as np

from asrtrain.gmm.alignment_jobs import Speech
from asrtrain.gmm.model import new_pipeline
from asrtrain.gmm.training import short_sample
from asrtrain.gmm.tree_building import (
    CENTRE,
    CLASS,
    RIGHT,
    Contexts,
    TreeAccumulator,
    build_tree,
    check_some_aligned,
    phone_questions,
    summed,
)
from asrtrain.hmm.alignment_dir import AlignmentDir
from asrtrain.hmm.topology import Topology
from asrtrain.hmm.transitions import TransitionModel, phone_starts
from asrtrain.hmm.tree import Tree
from asrtrain.model.chain import STEP_SECONDS


def grow_chain_tree(
    speech: Speech, alignments: AlignmentDir, num_leaves: int | None
) -> tuple[Tree, TransitionModel]:
    lang, aligned_by = speech.lang, alignments.transitions
    triphones = Contexts(lang, aligned_by)
    first_step = max(1, round(STEP_SECONDS / alignments.frame_shift))

    def biphones(ids: np.ndarray) -> np.ndarray:
        contexts, starts = triphones(ids), phone_starts(aligned_by, ids)
        ages = np.arange(len(ids)) - np.repeat(starts, np.diff(starts, append=len(ids)))
        contexts[:, RIGHT], contexts[:, CLASS] = 0, ages >= first_step
        return contexts

    pipeline = new_pipeline(speech.data, short_sample(speech, hours=1))
    counter = TreeAccumulator(speech, alignments, pipeline, biphones)
    stats = summed(
        itertools.chain.from_iterable(map(counter.read, range(len(alignments.archives))))
    )
    check_some_aligned(counter.utterances, speech, alignments)

    questions = phone_questions(stats, lang.phone_sets, pipeline.dim)
    questions += map(frozenset, lang.extra_questions)
    leaves = num_leaves or round(min(500 * speech.hours(speech.keys) ** 0.4, len(stats.sums) / 4))
    topology = Topology.chain(aligned_by.topology.phones)
    tree, _ = build_tree(stats, lang.phone_sets, topology, questions, leaves, pipeline.dim)
    tree = Tree(2, CENTRE, tree.root)  # no question is about the right phone, which never varied
    return tree, TransitionModel.from_tree(topology, tree)
