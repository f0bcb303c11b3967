"""align: transition ids for transcribed speech, from a GMM or a network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from asrtrain.base.errors import UserError
from asrtrain.base.files import copy_file
from asrtrain.base.options import from_record, option, to_record
from asrtrain.base.outputs import Output
from asrtrain.decoder.aligner import Aligner, AlignmentOptions
from asrtrain.gmm.alignment_jobs import (
    CorpusAlignmentOptions,
    Fit,
    Shard,
    align_scores,
    check_destination,
    open_speech,
    run_shards,
    using_speech,
    write_alignments,
)
from asrtrain.gmm.front_end import FRONT_END_FILE
from asrtrain.gmm.model import GmmModel
from asrtrain.gmm.training import GMM_FILES
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.hmm.tree import Tree
from asrtrain.steps.acoustic_model import (
    load_acoustic_model,
    model_fingerprint,
    stream_fingerprints,
)
from asrtrain.steps.step import Step


@dataclass(frozen=True)
class AlignOptions:
    """The acoustic model."""

    device: str = option(
        "auto", "where a network runs: auto, cpu, cuda or cuda:N", affects_result=False
    )
    alignment: CorpusAlignmentOptions = CorpusAlignmentOptions()


@Step
def align(lang: Path, exp: Path, data: list[Path], ali: Path, options: AlignOptions) -> None:
    """Align transcripts to frames with a GMM or a network.

    LANG is a lang dir with the model's phones, and EXP the directory of train-mono, train-tri or
    train-dnn. Each DATA is a data dir with features and text. ALI receives the alignments of them
    all, each utterance's fit in fit.json, and in failed.txt those that could not be aligned.
    """
    _check_directories(exp, ali)
    with using_speech(data, lang) as speech, threadpool_limits(1, user_api="blas"):
        inputs = {**speech.inputs(), "the model": model_fingerprint(exp)}
        for number, directory in enumerate(data, 1):
            streams = stream_fingerprints(exp, directory)
            inputs |= {f"{name} of data dir {number}": each for name, each in streams.items()}
        output = Output(ali, "align", options, inputs, GMM_FILES)
        if output.is_current():
            return
        speech.check_phones(exp)
        speech.check_vocabulary()
        shards = speech.shards(speech.keys)
        search = to_record(options.alignment.search)
        arguments = {"exp": exp, "device": options.device, "ali": ali, "search": search}
        # A final.mdl that align did not copy here may be the only one of its kind.
        foreign_model = None if (ali / ".align.json").exists() else "final.mdl"
        with output.rebuilding(model_file=foreign_model):
            jobs = options.alignment.jobs
            report = run_shards(align_job, speech, shards, arguments, jobs, ali / "log/align")
            report.finish(ali, len(shards), options.alignment.max_failed)
            copy_file(lang / "phones.txt", ali / "phones.txt")
            for name in ("tree", FRONT_END_FILE, "final.mdl"):
                if (exp / name).exists():
                    copy_file(exp / name, ali / name)


def _check_directories(exp: Path, ali: Path) -> None:
    if ali.resolve() == exp.resolve():
        raise UserError(f"{ali} holds the model. Name another ALI, such as {exp}_ali.")
    check_destination(ali)
    if not (exp / "final.mdl").is_file() or not (exp / "tree").is_file():
        raise UserError(
            f"{exp} lacks final.mdl or tree. Name the exp dir of a GMM, or of a network that "
            "was trained on an alignment dir."
        )


def align_job(
    data: list[str],
    lang: str,
    shards: list[list[Any]],
    exp: str,
    device: str,
    ali: str,
    search: dict[str, Any],
) -> dict[str, Any]:
    speech, folder = open_speech(data, lang), Path(exp)
    scorer = load_acoustic_model(folder, device)
    transitions = TransitionModel.read(folder / "final.mdl")
    options = from_record(AlignmentOptions, search)
    aligner = Aligner(speech.lang, Tree.read(folder / "tree"), transitions, options)

    def align_one(key: str) -> tuple[np.ndarray, Fit]:
        features, words = speech.features_of(key), speech.word_ids(key)
        if isinstance(scorer, GmmModel):
            return scorer.align(aligner, words, features, key)
        return align_scores(aligner, words, scorer.log_likelihoods(features, key))

    return vars(write_alignments([Shard(*each) for each in shards], align_one, Path(ali)))
