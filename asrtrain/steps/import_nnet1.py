"""import-nnet1: a Kaldi nnet1 directory as a network of asrtrain's."""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.conf_files import resolve
from asrtrain.base.destinations import NETWORK_DIR, check_not_inputs
from asrtrain.base.errors import UserError, naming
from asrtrain.base.files import read_lines
from asrtrain.base.options import option
from asrtrain.base.outputs import MODEL_FILE, Output
from asrtrain.features.options import PipelineOptions
from asrtrain.model.scorer import read_counts
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)

_SOURCES = (
    "final.feature_transform",
    "final.nnet",
    "ali_train_pdf.counts",
    "cmvn_opts",
    "delta_opts",
)
_OLD_OPTIONS = ("norm_vars", "delta_order")
_PRODUCTS = (MODEL_FILE, "final.mdl", "tree", "phones.txt", "*_opts", "ali_train_pdf.counts")
# Files that make Kaldi's scripts prepare the input in a way that no network here records.
_UNSUPPORTED = {
    "online_cmvn_opts": "apply-cmvn-online",
    "ivector_dim": "appended i-vectors",
    "pytel_transform.py": "a transform in Python",
}


@dataclass(frozen=True)
class ImportNnet1Options:
    """Import."""

    ali: Path | None = option(
        None,
        "a directory with the network's final.mdl and tree, if NNET_DIR lacks them",
        affects_result=False,
    )


@dataclass(frozen=True)
class _KaldiPipeline:
    """What cmvn_opts and delta_opts may hold, with Kaldi's defaults."""

    norm_means: bool = option(True, "of apply-cmvn")
    norm_vars: bool = option(False, "of apply-cmvn")
    delta_order: int = option(2, "of add-deltas", at_least=0, at_most=3)


@Step
def import_nnet1(nnet_dir: Path, exp: Path, options: ImportNnet1Options) -> None:
    """Convert what Kaldi's steps/nnet/train.sh made, for forward, evaluate, decode or --init.

    NNET_DIR  holds final.nnet, final.feature_transform, and prior_counts or else
              ali_train_pdf.counts, and where they were used, cmvn_opts and delta_opts
    EXP       the directory to write
    """
    import torch

    from asrtrain.nnet import nnet1
    from asrtrain.nnet.model import write_kaldi_files

    check_not_inputs([exp], [nnet_dir])
    NETWORK_DIR.check(exp)
    _check_supported(nnet_dir)
    hmm_dir = options.ali or nnet_dir
    inputs = {name: nnet_dir / name for name in _SOURCES} | {"final.mdl": hmm_dir / "final.mdl"}
    transform, network, counts = (nnet_dir / name for name in _SOURCES[:3])
    if (nnet_dir / "prior_counts").exists():  # sequence training leaves it
        counts = inputs["prior_counts"] = nnet_dir / "prior_counts"
    inputs |= {name: nnet_dir / name for name in _OLD_OPTIONS if (nnet_dir / name).exists()}
    output = Output(exp, "import-nnet1", options, inputs, _PRODUCTS)
    has_hmm = options.ali is not None or (hmm_dir / "final.mdl").is_file()
    # Release 1.0.0 recorded only the weights.
    if (not has_hmm or (exp / "final.mdl").is_file()) and output.is_current():
        return
    components = nnet1.read_components(transform) + nnet1.read_components(network)
    model = nnet1.convert(components, _pipeline_options(nnet_dir), str(nnet_dir))
    model.counts.copy_(torch.tensor(read_counts(counts, model.spec.outputs)))
    if not has_hmm:
        log.warning("%s has no final.mdl, which decode and align need: see --ali.", nnet_dir)
    with output.rebuilding(model_file=MODEL_FILE):
        model.save(exp)  # first, so that what a kill leaves is not taken for a GMM
        write_kaldi_files(exp, model, hmm_dir if has_hmm else None)


def _check_supported(nnet_dir: Path) -> None:
    for name, method in _UNSUPPORTED.items():
        if _words_of(nnet_dir / name):
            raise UserError(
                f"{nnet_dir / name} says that the network's input needs {method}, which asrtrain "
                "cannot apply. Import a copy of the folder without this file, cmvn_opts and "
                "delta_opts, and give that network features that Kaldi has prepared in full."
            )


def _words_of(path: Path) -> list[str]:
    return [word for _, line in read_lines(path) for word in line.split()] if path.exists() else []


def _pipeline_options(nnet_dir: Path) -> PipelineOptions:
    """Kaldi's scripts run apply-cmvn and add-deltas only if there are options for them."""
    cmvn, deltas = _words_of(nnet_dir / "cmvn_opts"), _words_of(nnet_dir / "delta_opts")
    # Old scripts left a bare value in a file named after the option.
    cmvn = cmvn or [f"--norm-vars={word}" for word in _words_of(nnet_dir / "norm_vars")]
    deltas = deltas or [f"--delta-order={word}" for word in _words_of(nnet_dir / "delta_order")]
    settings = (flag.removeprefix("--").partition("=") for flag in cmvn + deltas)
    with naming(f"Cannot follow cmvn_opts and delta_opts in {nnet_dir}"):
        given = resolve(_KaldiPipeline(), [], {key: value or "true" for key, _, value in settings})
    return PipelineOptions(
        cmvn="speaker" if cmvn and given.norm_means else "none",
        norm_vars=given.norm_vars,
        delta_order=given.delta_order if deltas else 0,
        feature_kind="other",
    )
