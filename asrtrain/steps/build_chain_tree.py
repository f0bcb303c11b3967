"""build-chain-tree: the topology and the tree of a chain model."""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.destinations import TREE_DIR
from asrtrain.base.files import copy_file
from asrtrain.base.options import auto
from asrtrain.base.outputs import Output
from asrtrain.gmm.alignment_jobs import using_speech
from asrtrain.gmm.chain_tree import grow_chain_tree
from asrtrain.hmm.alignment_dir import AlignmentDir
from asrtrain.model.hmm import HmmUnits, check_phones
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ChainTreeOptions:
    """The tree."""

    num_leaves: int | None = auto(
        "the most pdfs to split into; auto grows with the data", at_least=1
    )


@Step
def build_chain_tree(
    data: Path, lang: Path, ali: Path, tree: Path, options: ChainTreeOptions
) -> None:
    """Build the tree of left biphones that train-chain needs.

    DATA is a data dir with features and text, and LANG a lang dir. ALI holds alignments of DATA,
    from train-tri, align or Kaldi. TREE receives the tree, and a final.mdl in the chain topology.
    """
    TREE_DIR.check(tree, [ali])
    alignments = AlignmentDir(ali)
    with using_speech([data], lang) as speech:
        inputs = {**speech.inputs(), "the alignments": alignments.fingerprint}
        output = Output(tree, "build-chain-tree", options, inputs, HmmUnits.files)
        if output.is_current():
            return
        check_phones(speech.lang, ali)
        alignments.transitions.topology.check_covers(speech.lang)
        grown, transitions = grow_chain_tree(speech, alignments, options.num_leaves)
        with output.rebuilding():
            grown.write(tree / "tree")
            transitions.write(tree / "final.mdl")
            copy_file(lang / "phones.txt", tree / "phones.txt")
    log.info("The tree has %d pdfs.", grown.num_pdfs)
