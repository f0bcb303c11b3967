"""decode without a graph: a CTC network's likeliest output at each step."""

from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.base.files import write_lines
from asrtrain.base.logs import progress
from asrtrain.corpus.data_dir import DataDir
from asrtrain.features.feature_set import FeatureSet
from asrtrain.model.ctc.units import CtcUnits
from asrtrain.steps.decoding_jobs import report_outcomes


def write_greedy_text(
    outputs: CtcUnits, corpus: DataDir, features: FeatureSet, device: str, path: Path
) -> None:
    from asrtrain.nnet.device import choose_device
    from asrtrain.nnet.scorer import NetworkScorer

    model = NetworkScorer(outputs.path, choose_device(device))
    if model.num_pdfs != outputs.num_outputs:
        raise UserError(f"The tokens.txt in {outputs.path} is not the network's. Restore it.")
    outcomes = {key: "decoded" for key in corpus.utterances if features.num_frames.get(key)}

    def line(key: str) -> str:
        if key not in outcomes:
            return key
        return " ".join([key, *outputs.greedy(model.outputs(model.inputs(features, key), key))])

    write_lines(path, map(line, progress(corpus.utterances, "Decoding", "utterances")))
    report_outcomes(corpus, outcomes, path.parent)
