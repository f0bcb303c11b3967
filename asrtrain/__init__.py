"""Speech recognition recipes in Kaldi's style.

Each command is a function here: `asrtrain make-fbank --num-mel-bins=40 data/train` is
`asrtrain.make_fbank("data/train", num_mel_bins=40)`. Submodules are private: docs/api.md lists
what is public.
"""

import importlib
from typing import TYPE_CHECKING

from asrtrain import steps
from asrtrain.base.errors import UserError as UserError

__version__ = "1.1.0"

# At run time each is imported on first use, so that `import asrtrain` does not wait for torch.
if TYPE_CHECKING:
    from asrtrain.decoder.word_times import TimedWord as TimedWord
    from asrtrain.runtime.live.stream import LiveStream as LiveStream
    from asrtrain.runtime.recogniser import Recogniser as Recogniser
    from asrtrain.runtime.transcripts import Transcript as Transcript
    from asrtrain.scoring.errors import ErrorCounts as ErrorCounts
    from asrtrain.scoring.scores import Comparison as Comparison
    from asrtrain.scoring.scores import Score as Score
    from asrtrain.scoring.scores import ScoredUtterance as ScoredUtterance
    from asrtrain.steps.ali_to_pdf import ali_to_pdf as ali_to_pdf
    from asrtrain.steps.align import align as align
    from asrtrain.steps.build_chain_tree import build_chain_tree as build_chain_tree
    from asrtrain.steps.calibrate import calibrate as calibrate
    from asrtrain.steps.copy_feats import copy_feats as copy_feats
    from asrtrain.steps.decode import decode as decode
    from asrtrain.steps.evaluate import Evaluation as Evaluation
    from asrtrain.steps.evaluate import evaluate as evaluate
    from asrtrain.steps.export_model import export_model as export_model
    from asrtrain.steps.force_align import force_align as force_align
    from asrtrain.steps.forward import forward as forward
    from asrtrain.steps.import_corpus import import_corpus as import_corpus
    from asrtrain.steps.import_encoder import import_encoder as import_encoder
    from asrtrain.steps.import_lm import import_lm as import_lm
    from asrtrain.steps.import_nnet1 import import_nnet1 as import_nnet1
    from asrtrain.steps.init import init as init
    from asrtrain.steps.make_feats import make_feats as make_feats
    from asrtrain.steps.make_features import make_fbank as make_fbank
    from asrtrain.steps.make_features import make_mfcc as make_mfcc
    from asrtrain.steps.make_graph import make_graph as make_graph
    from asrtrain.steps.nbest import nbest as nbest
    from asrtrain.steps.prepare_lang import prepare_lang as prepare_lang
    from asrtrain.steps.report import report as report
    from asrtrain.steps.rescore import rescore as rescore
    from asrtrain.steps.score import compare as compare
    from asrtrain.steps.score import score as score
    from asrtrain.steps.segment_data import segment_data as segment_data
    from asrtrain.steps.split_data import split_data as split_data
    from asrtrain.steps.train_gmm import train_mono as train_mono
    from asrtrain.steps.train_gmm import train_tri as train_tri
    from asrtrain.steps.train_lm import train_lm as train_lm
    from asrtrain.steps.train_network import adapt_lm as adapt_lm
    from asrtrain.steps.train_network import pretrain as pretrain
    from asrtrain.steps.train_network import train_chain as train_chain
    from asrtrain.steps.train_network import train_ctc as train_ctc
    from asrtrain.steps.train_network import train_dnn as train_dnn
    from asrtrain.steps.train_network import train_rnnlm as train_rnnlm
    from asrtrain.steps.transcribe import transcribe as transcribe
    from asrtrain.steps.tune_weights import tune_weights as tune_weights
    from asrtrain.steps.update_vocabulary import update_vocabulary as update_vocabulary
    from asrtrain.steps.validate_data import validate_data as validate_data
    from asrtrain.training.api import fit as fit
    from asrtrain.training.status import TrainingResult as TrainingResult
else:
    _MODULES = {
        "decoder.word_times": ["TimedWord"],
        "runtime.live.stream": ["LiveStream"],
        "runtime.recogniser": ["Recogniser"],
        "runtime.transcripts": ["Transcript"],
        "scoring.errors": ["ErrorCounts"],
        "scoring.scores": ["Comparison", "Score", "ScoredUtterance"],
        "steps.evaluate": ["Evaluation"],
        "steps.make_features": ["make_fbank", "make_mfcc"],
        "steps.score": ["compare"],
        "steps.train_gmm": ["train_mono", "train_tri"],
        "steps.train_network": [
            "adapt_lm",
            "pretrain",
            "train_chain",
            "train_ctc",
            "train_dnn",
            "train_rnnlm",
        ],
        "training.api": ["fit"],
        "training.status": ["TrainingResult"],
    }
    # Any other command lies in the module of its own name.
    _HOMES = {command.function: f"steps.{command.function}" for command in steps.COMMANDS.values()}
    _HOMES |= {name: module for module, names in _MODULES.items() for name in names}
    __all__ = sorted(["UserError", *_HOMES])

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'asrtrain' has no attribute {name!r}")
        return getattr(importlib.import_module(f"asrtrain.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
