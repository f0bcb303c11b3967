"""import-nnet1: a Kaldi nnet1 directory as a network of asrtrain's."""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.conf_files import resolve
from asrtrain.base.destinations import NETWORK_DIR, check_not_inputs
from asrtrain.base.errors import naming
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

    NNET_DIR  holds final.nnet, final.feature_transform and ali_train_pdf.counts, and where they
              were used, cmvn_opts and delta_opts
    EXP       the directory to write
    """
    import torch

    from asrtrain.nnet import nnet1
    from asrtrain.nnet.model import write_kaldi_files

    check_not_inputs([exp], [nnet_dir])
    NETWORK_DIR.check(exp)
    hmm_dir = options.ali or nnet_dir
    inputs = {name: nnet_dir / name for name in _SOURCES} | {"final.mdl": hmm_dir / "final.mdl"}
    output = Output(exp, "import-nnet1", options, inputs, [MODEL_FILE])
    if output.is_current():
        return
    transform, network, counts = (nnet_dir / name for name in _SOURCES[:3])
    components = nnet1.read_components(transform) + nnet1.read_components(network)
    model = nnet1.convert(components, _pipeline_options(nnet_dir), str(nnet_dir))
    model.counts.copy_(torch.tensor(read_counts(counts, model.spec.outputs)))
    has_hmm = options.ali is not None or (hmm_dir / "final.mdl").is_file()
    if not has_hmm:
        log.warning("%s has no final.mdl, which decode and align need: see --ali.", nnet_dir)
    with output.rebuilding(model_file=MODEL_FILE):
        model.save(exp)  # first, so that what a kill leaves is not taken for a GMM
        write_kaldi_files(exp, model, hmm_dir if has_hmm else None)


def _pipeline_options(nnet_dir: Path) -> PipelineOptions:
    """Kaldi's scripts run apply-cmvn and add-deltas only if their option files exist."""
    cmvn, deltas = nnet_dir / "cmvn_opts", nnet_dir / "delta_opts"
    present = [path for path in (cmvn, deltas) if path.exists()]
    flags = (flag for path in present for _, line in read_lines(path) for flag in line.split())
    settings = (flag.removeprefix("--").partition("=") for flag in flags)
    with naming(f"Cannot follow cmvn_opts and delta_opts in {nnet_dir}"):
        given = resolve(_KaldiPipeline(), [], {key: value or "true" for key, _, value in settings})
    return PipelineOptions(
        cmvn="speaker" if cmvn in present and given.norm_means else "none",
        norm_vars=given.norm_vars,
        delta_order=given.delta_order if deltas in present else 0,
        feature_kind="other",
    )
