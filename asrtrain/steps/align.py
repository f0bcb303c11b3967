"""align: transition ids for transcribed speech, from a GMM or a network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrtrain.base.destinations import ALIGNMENT_DIR
from asrtrain.base.errors import naming
from asrtrain.base.files import copy_file
from asrtrain.base.options import from_record, to_record
from asrtrain.base.outputs import Output
from asrtrain.decoder.aligner import AlignmentError, AlignmentOptions
from asrtrain.features.feature_set import write_frame_shift
from asrtrain.gmm.alignment_jobs import (
    ALIGNMENT_FILES,
    AlignmentReport,
    CorpusAlignmentOptions,
    open_speech,
    run_shards,
    using_speech,
)
from asrtrain.jobs.arrays import cancellable
from asrtrain.model.model import Model
from asrtrain.model.options import DeviceOptions
from asrtrain.model.scorer import FRONT_END_FILE
from asrtrain.steps.step import Step
from asrtrain.tables.codecs import INT_VECTOR
from asrtrain.tables.writing import writing_archive


@dataclass(frozen=True)
class AlignOptions:
    hardware: DeviceOptions = DeviceOptions()
    alignment: CorpusAlignmentOptions = CorpusAlignmentOptions()


@Step
def align(lang: Path, exp: Path, data: list[Path], ali: Path, options: AlignOptions) -> None:
    """Align transcripts to frames with a GMM or a network.

    LANG is a lang dir with the model's phones, and EXP a model folder or the directory of a GMM or
    a network. Each DATA is a data dir with features and text. ALI receives the alignments of them
    all, each utterance's fit in fit.json, and in failed.txt those that could not be aligned. They
    are transition ids, or from a CTC network its token ids.
    """
    ALIGNMENT_DIR.check(ali, [exp])
    model = Model.load(exp, options.hardware.device)
    with using_speech(data, lang) as speech:
        step_seconds = speech.data.frame_shift * model.frames_per_step
        inputs = {**speech.inputs(), "the model": model.fingerprint}
        for number, directory in enumerate(data, 1):
            streams = model.stream_fingerprints(directory).items()
            inputs |= {f"{name} of data dir {number}": digest for name, digest in streams}
        output = Output(ali, "align", options, inputs, ALIGNMENT_FILES)
        if output.is_current():
            return
        model.check_features(speech.data.type, speech.data)
        # This checks the phones before anything is written.
        model.units.aligner(speech.lang, options.alignment.search, step_seconds)
        speech.check_vocabulary()
        shards = speech.shards(speech.keys)
        search = to_record(options.alignment.search)
        arguments = {"exp": exp, "device": options.hardware.device, "ali": ali, "search": search}
        # A final.mdl that align did not copy here may be the only one of its kind.
        foreign_model = None if (ali / ".align.json").exists() else "final.mdl"
        with output.rebuilding(model_file=foreign_model):
            jobs = options.alignment.jobs
            report = run_shards(align_job, speech, shards, arguments, jobs, ali / "log/align")
            report.finish(ali, len(shards), options.alignment.max_failed)
            write_frame_shift(ali, step_seconds)
            for name in (FRONT_END_FILE, *model.units.files):
                if (model.path / name).exists():
                    copy_file(model.path / name, ali / name)
            copy_file(lang / "phones.txt", ali / "phones.txt")


def align_job(
    location: list[str],
    shards: list[list[Any]],
    exp: str,
    device: str,
    ali: str,
    search: dict[str, Any],
) -> dict[str, Any]:
    speech, model, report = open_speech(*location), Model.load(Path(exp), device), AlignmentReport()
    step_seconds = speech.data.frame_shift * model.frames_per_step
    aligner = model.units.aligner(speech.lang, from_record(AlignmentOptions, search), step_seconds)
    for number, keys in shards:
        with writing_archive(Path(ali, f"ali.{number}.gz"), INT_VECTOR) as writer:
            for key in cancellable(keys):
                inputs = model.inputs(speech.data, key)
                with naming(key):
                    scores = model.decodable(inputs)
                try:
                    found = aligner.align(speech.word_ids(key), scores.advance, scores.num_steps)
                except AlignmentError as error:
                    report.failures[key] = str(error)
                else:
                    report.fits[key] = scores.fit(found.columns)
                    writer.write(key, found.labels)
    return vars(report)
