"""The files that graph building, decoding and Kaldi's scripts expect beside a network."""

from pathlib import Path

from asrtrain.base.files import copy_file, write_lines
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.nnet.model import NetworkModel


def write_kaldi_files(exp: Path, model: NetworkModel, hmm_dir: Path | None) -> None:
    """`hmm_dir` has the transition model and tree whose pdfs the network predicts."""
    options = model.spec.pipeline.options
    means = options.cmvn != "none"
    flags = f"--norm-means={means} --norm-vars={means and options.norm_vars}"
    write_lines(exp / "cmvn_opts", [flags.lower()])
    if options.delta_order:
        write_lines(exp / "delta_opts", [f"--delta-order={options.delta_order}"])
    counts = " ".join(f"{count:.9g}" for count in model.counts.tolist())
    write_lines(exp / "ali_train_pdf.counts", [f" [ {counts} ]"])
    if hmm_dir is None or hmm_dir.samefile(exp):
        return
    TransitionModel.read(hmm_dir / "final.mdl").write(exp / "final.mdl")
    for name in ("tree", "phones.txt"):
        if (hmm_dir / name).is_file():
            copy_file(hmm_dir / name, exp / name)
