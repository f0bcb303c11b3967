"""One function for each command: directories in, a directory out.

The command `make-fbank` is the function `asrtrain.make_fbank`. Listing the commands imports none
of them.
"""

from typing import NamedTuple

_SUMMARIES = {
    "Recipes": {
        "init": "Copy a recipe, with its conf and utils, to a folder of your own",
    },
    "Data": {
        "import-corpus": "Make a data dir from a folder, a manifest or a Kaldi data dir",
        "validate-data": "List every problem in a data dir",
        "segment-data": "Cut long recordings with rough transcripts into utterances",
        "split-data": "Hold some speakers out of a data dir",
    },
    "Features": {
        "make-fbank": "Compute filterbank features and CMVN statistics",
        "make-mfcc": "Compute MFCC features and CMVN statistics",
        "import-encoder": "Copy a pretrained speech encoder into a folder",
        "make-feats": "Compute a pretrained encoder's states, or the features that a model takes",
        "copy-feats": "Copy features between tables",
    },
    "Language": {
        "prepare-lang": "Make a lang dir from a lexicon, or from the letters of the transcripts",
        "train-lm": "Estimate a Kneser-Ney n-gram language model",
        "train-rnnlm": "Train a recurrent language model",
        "import-lm": "Copy a pretrained causal language model into a folder",
        "adapt-lm": "Train a pretrained language model on your text",
    },
    "Alignment": {
        "train-mono": "Train a monophone GMM-HMM from a flat start",
        "train-tri": "Build a context tree and train a triphone GMM-HMM",
        "align": "Align transcripts to frames with a GMM or a network",
        "build-chain-tree": "Build the context tree of a chain model",
        "ali-to-pdf": "Write an alignment dir's pdf ids",
    },
    "Networks": {
        "train-dnn": "Train a frame-level network, or resume its training",
        "train-ctc": "Train a network from transcripts alone, with the CTC loss",
        "train-chain": "Train a chain model with lattice-free MMI",
        "pretrain": "Pretrain a network's layers as denoising autoencoders",
        "evaluate": "Measure a network's loss and frame accuracy",
        "forward": "Write a network's log-likelihoods",
        "import-nnet1": "Convert a Kaldi nnet1 model",
    },
    "Decoding": {
        "make-graph": "Build a decoding graph",
        "decode": "Decode a data dir to lattices, text and word times",
        "tune-weights": "Choose the LM weight and word penalty on held-out lattices",
        "nbest": "List the best hypotheses in lattices",
        "rescore": "Rescore the best hypotheses with a recurrent or a pretrained language model",
        "calibrate": "Fit word confidences to how often held-out words are right",
    },
    "Using a model": {
        "export-model": "Gather all that recognition needs into one movable folder",
        "transcribe": "Turn audio files into text",
        "force-align": "Find the times of a transcript's words and phones",
        "update-vocabulary": "Give a model new words or a new language model",
    },
    "Results": {
        "score": "Count word or character errors",
        "compare": "Test whether one system makes fewer errors than another",
        "report": "Write an HTML page about experiments",
    },
}


class Command(NamedTuple):
    name: str
    topic: str
    summary: str

    @property
    def function(self) -> str:
        return self.name.replace("-", "_")


COMMANDS = {
    name: Command(name, topic, summary)
    for topic, summaries in _SUMMARIES.items()
    for name, summary in summaries.items()
}
