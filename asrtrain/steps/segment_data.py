"""segment-data: long recordings with rough transcripts, cut into utterances to train on."""

import logging
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.errors import UserError, counted
from asrtrain.base.files import write_lines
from asrtrain.base.logs import only_errors
from asrtrain.base.options import option
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.corpus import splitting
from asrtrain.corpus.audio import probe_audio
from asrtrain.corpus.data_dir import PRODUCTS, DataDir, Utterance, carried_channels, claim_output
from asrtrain.jobs.options import JobOptions
from asrtrain.lang.lang_dir import LangDir
from asrtrain.model.folder import LANG, SETTINGS_FILE
from asrtrain.model.model import Model
from asrtrain.model.options import DeviceOptions
from asrtrain.runtime.first_segments import first_segments
from asrtrain.runtime.forced_alignment import LONGEST_FORCED, ForcedAligner
from asrtrain.runtime.pronouncing import ModelPronouncer, TranscriptWords
from asrtrain.runtime.segments import Segment, Segmentation, find_segments, segmented
from asrtrain.steps.export_model import export_model
from asrtrain.steps.make_features import make_fbank
from asrtrain.steps.prepare_lang import prepare_lang
from asrtrain.steps.step import Step
from asrtrain.steps.train_gmm import train_mono

log = logging.getLogger(__name__)

_WORK = ".bootstrap"
_MOST_RECORDINGS, _MOST_HOURS = 30, 1.0  # that the models in it learn from
_LEAST_KEPT = 0.25  # of the text, or else of the audio
_NOT_FOUND = (
    "Check that each text is its recording's, and in the same language. With no model, it helps "
    "if recordings start and end where their texts do, or if the corpus has short utterances too."
)


@dataclass(frozen=True)
class SegmentOptions:
    """Cutting."""

    lexicon: Path | None = option(
        None, "pronunciations, besides any model's; with neither, words are spelt"
    )
    allow_commands: bool = option(True, "run the commands in wav.scp", affects_result=False)
    jobs: JobOptions = JobOptions()
    hardware: DeviceOptions = DeviceOptions("cpu")


@Step
def segment_data(model: Path | None, data: Path, out: Path, options: SegmentOptions) -> None:
    """Cut long recordings into short utterances, and drop the text and speech that do not fit.

    MODEL is a model folder, or none to train a small one on DATA itself. DATA is a data dir, in
    which each utterance of over 30 seconds is cut. OUT is the data dir to write. Its dropped.txt
    lists the text that was not spoken, the speech that has no text, and the utterances that fit
    far worse than the others.
    """
    corpus = _Corpus(DataDir.load(data), options)
    loaded = Model.load(model, options.hardware.device) if model else None
    channels = carried_channels(corpus.data.channels)
    inputs = {
        "the audio": corpus.data.audio_fingerprint(),
        "the audio's place": fingerprint(*(a.entry() for a in corpus.data.recordings.values())),
        "the text": fingerprint(data / "text", corpus.data.case),
        "the lexicon": options.lexicon or "",
        "the model": _fingerprint(loaded) if loaded else "",
        **corpus.data.orthography.as_input(),
        **channels,
    }
    claim_output(out, inputs=[data, model] if model else [data])
    audio = (file for source in corpus.data.recordings.values() for file in source.files())
    output = Output(out, "segment-data", options, inputs, (*PRODUCTS, *channels), audio)
    if output.is_current():
        return
    with output.rebuilding():
        found, work = Segmentation(), out / _WORK
        if corpus.long:
            shutil.rmtree(work, ignore_errors=True)
            found = corpus.cut(loaded or _bootstrap(corpus, work), corpus.long)
            shutil.rmtree(work, ignore_errors=True)
            _report(corpus, found, out)
        log.info("%s.", corpus.write(out, found.segments, corpus.short))


class _Corpus:
    def __init__(self, data: DataDir, options: SegmentOptions) -> None:
        if not data.recordings:
            raise UserError(f"{data.path} has no wav.scp, and cutting needs the audio.")
        self.data, self.options = data, options
        self.seconds = splitting.durations(data) or {
            key: (utt.end or self._length(utt)) - (utt.start or 0)
            for key, utt in data.utterances.items()
        }
        utterances = data.utterances.values()
        self.long = [utt for utt in utterances if self.seconds[utt.id] > LONGEST_FORCED]
        self.short = [utt for utt in utterances if self.seconds[utt.id] <= LONGEST_FORCED]
        if bare := next((utt for utt in self.long if not utt.words), None):
            raise UserError(f"{data.path / 'text'} has no words for {bare.id}. Add its transcript.")

    def _length(self, utt: Utterance) -> float:
        return probe_audio(self.data.recordings[utt.recording], self.options.allow_commands)[1]

    def cut(self, model: Model, utterances: Sequence[Utterance]) -> Segmentation:
        pronouncer = ModelPronouncer(model, self.options.lexicon, None)
        words = TranscriptWords(pronouncer, [" ".join(utt.words or ()) for utt in utterances])
        aligner = ForcedAligner(model, words)
        return find_segments(aligner, self.data, utterances, self.options.allow_commands)

    def sample(self, utterances: Sequence[Utterance], least: int = 1) -> Sequence[Utterance]:
        """Enough for a small model, from all over the corpus."""
        hours = sum(self.seconds[utt.id] for utt in utterances) / 3600
        return utterances[:: max(1, min(len(utterances) // least, int(hours / _MOST_HOURS)))]

    def write(self, path: Path, segments: Sequence[Segment], uncut: Sequence[Utterance]) -> str:
        data, seconds = segmented(self.data, path, segments, uncut, self.seconds)
        data.write(self.data.case, seconds)
        return data.describe(seconds)


def _fingerprint(model: Model) -> str:
    folder = model.folder.path
    return fingerprint(model.fingerprint, folder / SETTINGS_FILE, folder / LANG / "lexiconp.txt")


def _bootstrap(corpus: _Corpus, work: Path) -> Model:
    """Monophones from the recordings' ends, and then better ones from all that those can find."""
    options, long = corpus.options, corpus.long
    log.info("There is no model, so one is trained on %s.", counted(len(long), "long recording"))
    with only_errors():
        prepare_lang(corpus.data.path, work / "lang", lexicon=options.lexicon)
    spread, lang = long[:: math.ceil(len(long) / _MOST_RECORDINGS)], LangDir.load(work / "lang")
    first = first_segments(corpus.data, spread, corpus.seconds, lang, options.allow_commands)
    model = _monophones(corpus, first, work / "lang", work / "first")
    sample = corpus.sample(long, least=5)
    with only_errors():
        second = corpus.cut(model, sample).segments
    others = [segment for segment in first if segment.whole not in sample]
    return _monophones(corpus, [*second, *others], work / "lang", work / "second")


def _monophones(corpus: _Corpus, segments: Sequence[Segment], lang: Path, work: Path) -> Model:
    if not segments and not corpus.short:
        raise UserError(f"No text of {corpus.data.path} was found in its audio. {_NOT_FOUND}")
    data, exp, model = work / "data", work / "mono", work / "model"
    corpus.write(data, segments, corpus.sample([utt for utt in corpus.short if utt.words]))
    minutes = sum(segment.end - segment.start for segment in segments) / 60
    log.info("Training monophones on %.1f minutes of them.", minutes)
    jobs = vars(corpus.options.jobs)
    with only_errors():
        make_fbank(data, allow_commands=corpus.options.allow_commands, **jobs)
        train_mono(data, lang, exp, max_failed=1, **jobs)
        export_model(exp, None, lang, None, data, model)
    return Model.load(model)


def _report(corpus: _Corpus, found: Segmentation, out: Path) -> None:
    words = sum(len(utt.words or ()) for utt in corpus.long)
    seconds = sum(corpus.seconds[utt.id] for utt in corpus.long)
    kept_words = sum(len(segment.words) for segment in found.segments)
    kept_seconds = sum(segment.end - segment.start for segment in found.segments)
    report = (
        f"Cut {counted(len(corpus.long), 'long recording')} into "
        f"{counted(len(found.segments), 'utterance')}, with {kept_words / words:.1%} of the words "
        f"and {kept_seconds / 60:.1f} of the {seconds / 60:.1f} minutes."
    )
    if not found.dropped:
        log.info("%s", report)
        return
    rows = (f"{problem.utterance}\t{problem.kind}\t{problem.message}" for problem in found.dropped)
    write_lines(out / "dropped.txt", rows)
    report += (
        f" Dropped {counted(found.unspoken_words, 'word')} that could not be found, "
        f"{found.untranscribed_seconds:.0f} s of speech with no text, and "
        f"{counted(found.misfits, 'utterance')} that fit badly. See {out / 'dropped.txt'}."
    )
    if max(kept_words / words, kept_seconds / seconds) < _LEAST_KEPT and not corpus.short:
        raise UserError(f"{report}\nThat is too little. {_NOT_FOUND}")
    log.warning("%s", report)
