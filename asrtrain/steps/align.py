"""asrtrain align"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from asrtrain.base.errors import UserError
from asrtrain.base.files import copy_file
from asrtrain.base.options import from_record, option, to_record
from asrtrain.base.outputs import Output
from asrtrain.gmm.front_end import FRONT_END_FILE
from asrtrain.gmm.model import GmmModel
from asrtrain.gmm.training import GMM_FILES
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.hmm.tree import Tree
from asrtrain.search.alignment.aligner import Aligner, AlignmentError, AlignmentOptions
from asrtrain.search.alignment.jobs import (
    FIT_STRIDE,
    CorpusAlignmentOptions,
    Fit,
    Report,
    Speech,
    check_destination,
    open_speech,
    run_shards,
    using_speech,
)
from asrtrain.steps.acoustic_model import AcousticModel, load_acoustic_model, model_fingerprint
from asrtrain.steps.step import Step
from asrtrain.tables.codecs import INT_VECTOR
from asrtrain.tables.writing import writing_archive


@dataclass(frozen=True)
class AlignOptions:
    """The acoustic model."""

    device: str = option(
        "auto", "where a network runs: auto, cpu, cuda or cuda:N", affects_result=False
    )
    alignment: CorpusAlignmentOptions = CorpusAlignmentOptions()


@Step
def align(lang: Path, model: Path, data: list[Path], ali: Path, options: AlignOptions) -> None:
    """Align transcripts to frames with a GMM or a network.

    LANG is a lang dir with the model's phones, and MODEL the exp dir of train-mono, train-tri or
    train-dnn. Each DATA is a data dir with features and text. ALI receives the alignments of them
    all, each utterance's fit in fit.json, and in failed.txt those that could not be aligned.
    """
    _check_directories(model, ali)
    with using_speech(data, lang) as speech, threadpool_limits(1, user_api="blas"):
        inputs = {**speech.inputs(), "the model": model_fingerprint(model)}
        output = Output(ali, "align", options, inputs, GMM_FILES)
        if output.is_current():
            return
        speech.check_phones(model)
        speech.check_vocabulary()
        shards = speech.shards(speech.keys)
        search = to_record(options.alignment.search)
        arguments = {"model": model, "device": options.device, "ali": ali, "search": search}
        # A final.mdl that align did not copy here may be the only one of its kind.
        foreign_model = None if (ali / ".align.json").exists() else "final.mdl"
        with output.rebuilding(model_file=foreign_model):
            jobs = options.alignment.jobs
            report = run_shards(align_shards, speech, shards, arguments, jobs, ali / "log/align")
            report.finish(ali, len(shards), options.alignment.max_failed)
            copy_file(lang / "phones.txt", ali / "phones.txt")
            for name in ("tree", FRONT_END_FILE, "final.mdl"):
                if (model / name).exists():
                    copy_file(model / name, ali / name)


def _check_directories(model: Path, ali: Path) -> None:
    if ali.resolve() == model.resolve():
        raise UserError(f"{ali} holds the model. Name another ALI, such as {model}_ali.")
    check_destination(ali)
    if not (model / "final.mdl").is_file() or not (model / "tree").is_file():
        raise UserError(
            f"{model} lacks final.mdl or tree. Name the exp dir of a GMM, or of a network that "
            "was trained on an alignment dir."
        )


def align_shards(
    data: list[str],
    lang: str,
    shards: list[list[Any]],
    model: str,
    device: str,
    ali: str,
    search: dict[str, Any],
) -> dict[str, Any]:
    speech, exp, report = open_speech(data, lang), Path(model), Report()
    scores = load_acoustic_model(exp, device)
    transitions = TransitionModel.read(exp / "final.mdl")
    options = from_record(AlignmentOptions, search)
    aligner = Aligner(speech.lang, Tree.read(exp / "tree"), transitions, options)
    for number, keys in shards:
        with writing_archive(Path(ali, f"ali.{number}.gz"), INT_VECTOR) as writer:
            for key in keys:
                try:
                    ids, report.fits[key] = _align_one(speech, key, scores, aligner)
                except AlignmentError as error:
                    report.failures[key] = str(error)
                else:
                    writer.write(key, ids)
    return vars(report)


def _align_one(
    speech: Speech, key: str, model: AcousticModel, aligner: Aligner
) -> tuple[np.ndarray, Fit]:
    features, words = speech.features_of(key), speech.word_ids(key)
    pdf_of = aligner.transitions.pdf_of
    if isinstance(model, GmmModel):
        # A GMM need not score the pdfs that the search does not reach.
        moments, mixtures = model.moments(features, key), model.mixtures
        graph = aligner.compiler.compile(words)
        ids = aligner.search(graph, mixtures.scorer(moments), len(moments)).transition_ids
        best = mixtures.best_gaussian_scores(moments[::FIT_STRIDE])
        return ids, Fit.of(mixtures.aligned_scores(moments, pdf_of[ids]), best)
    scores = model.log_likelihoods(features, key)
    ids = aligner.align(words, scores).transition_ids
    return ids, Fit.of(scores[np.arange(len(ids)), pdf_of[ids]], scores[::FIT_STRIDE].max(axis=1))
