"""decode without a graph: a CTC network's likeliest output at each step."""

import logging
from pathlib import Path

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.files import write_lines
from asrtrain.base.logs import progress
from asrtrain.corpus.data_dir import DataDir
from asrtrain.features.feature_set import FeatureSet
from asrtrain.search.ctc_outputs import CtcOutputs

log = logging.getLogger(__name__)


def write_greedy_text(
    outputs: CtcOutputs, corpus: DataDir, features: FeatureSet, device: str, path: Path
) -> None:
    from asrtrain.nnet.scoring import NetworkScorer
    from asrtrain.training.hardware import choose_device

    model = NetworkScorer(outputs.path, choose_device(device))
    if model.num_pdfs != outputs.num_outputs:
        raise UserError(f"The tokens.txt in {outputs.path} is not the network's. Restore it.")
    if empty := [key for key in corpus.utterances if not features.num_frames.get(key)]:
        log.warning(
            "No frames, so the text is empty, for %d utterances: %s.", len(empty), first_few(empty)
        )

    def line(key: str) -> str:
        if not features.num_frames.get(key):
            return key
        return " ".join([key, *outputs.greedy(model.outputs(model.inputs(features, key), key))])

    write_lines(path, map(line, progress(corpus.utterances, "Decoding", "utterances")))
    log.info("Decoded %d utterances into %s.", len(corpus.utterances) - len(empty), path.parent)
