"""import-corpus: a valid data dir from a user's corpus."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from asrtrain.base.errors import UserError, counted, first_few
from asrtrain.base.files import read_lines, write_lines
from asrtrain.base.options import auto, option
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.corpus.audio_checks import now_readable
from asrtrain.corpus.audio_source import AudioSource
from asrtrain.corpus.candidates import Listing, Problem
from asrtrain.corpus.data_dir import PRODUCTS, carried_channels, claim_output, orthography_of
from asrtrain.corpus.importing import ImportedCorpus, import_listing, with_ids
from asrtrain.corpus.lost_letters import warn_of_lost_letters
from asrtrain.corpus.normalise import Case, case_of
from asrtrain.corpus.notes import warn_of_notes
from asrtrain.corpus.orthography import Orthography
from asrtrain.corpus.overlaps import without_overlaps
from asrtrain.corpus.source_options import SourceOptions
from asrtrain.corpus.sources import list_source
from asrtrain.corpus.unspaced import is_unspaced
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.lexicon import read_lexicon
from asrtrain.lang.marked_words import marked_words, unify_apostrophes
from asrtrain.lang.numbers import language_code
from asrtrain.lang.spelling_rules import read_spelling_rules, warn_of_unused_rules
from asrtrain.lang.texts import Spelling
from asrtrain.model.folder import LANG
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImportOptions:
    """Importing."""

    normalise: bool = option(True, "fold the case of transcripts and remove their punctuation")
    case: Literal["upper", "lower", "turkish-upper", "turkish-lower", "keep"] | None = auto(
        "the case to fold to; auto is the one that most letters are in"
    )
    test_for: Path | None = option(
        None,
        "import a test set for this training data dir: it is spelt as that dir is, and a "
        "transcript whose audio is bad stays in `text`, to be scored as deletions",
        affects_result=False,  # Where that dir is does not matter. Its case is an input.
    )
    # Of these four, only what they do to the text counts, and that is an input.
    model: Path | None = option(
        None, "import more speech for this model folder, spelt as its words are",
        affects_result=False,
    )  # fmt: skip
    spelling_rules: Path | None = option(
        None, "digraphs, marks to ignore, and punctuation that is a letter: `ch`, `c k`, `h -`",
        affects_result=False,
    )  # fmt: skip
    language: str | None = option(
        None, "in which numbers in digits are spoken, such as en or pt-BR", affects_result=False
    )
    lexicon: Path | None = option(
        None, "its words keep punctuation that tells them apart, and text without spaces is cut "
        "into them",
        affects_result=False,
    )  # fmt: skip
    max_dropped: float = option(
        0.3, "fail if a greater fraction of the utterances is dropped", at_least=0, at_most=1
    )
    max_overlap: float = option(
        0.5, "drop an annotated utterance if other speech overlaps more of it, but not for a test",
        at_least=0, at_most=1,
    )  # fmt: skip
    allow_commands: bool = option(True, "run the commands in a Kaldi data dir's wav.scp")
    reading: SourceOptions = SourceOptions()


@Step
def import_corpus(source: Path, data: Path, options: ImportOptions) -> None:
    """Make a valid data dir from a corpus, whose own files are never changed.

    SOURCE is a folder tree of audio with a text, a TextGrid, an ELAN file or subtitles for each
    file, one such annotation file, LibriSpeech's layout, a manifest, or a Kaldi data dir.
    DATA is the data dir to write. Its dropped.txt lists what was left out, and why.
    """
    listing = list_source(source, options.reading)
    _check_commands_allowed(listing, options)
    texts = _texts(listing)
    like, is_test = _spelt_like(options), options.test_for is not None
    listing.candidates = without_overlaps(listing.candidates, 1 if is_test else options.max_overlap)
    case = options.case or (like.case if like else _own_case(texts, options))
    orthography = _orthography(texts, case, like, source, options)
    marked: set[str] = set()
    if options.normalise:
        spelling = Spelling(case, like.known if like else (), orthography)
        listing.candidates = unify_apostrophes(listing.candidates, spelling)
        marked = marked_words(_texts(listing), spelling, options.lexicon)
    claim_output(data, inputs=[source.parent if source.name == "wav.scp" else source])
    inputs = {"the corpus": _fingerprint(listing), "the case or --test-for": f"{case} {is_test}"}
    channels = carried_channels(listing.channels)
    extras = orthography.as_input() | channels
    if marked:
        extras["the words that keep their punctuation"] = fingerprint(*sorted(marked))
    audio = (file for source in _sources(listing) for file in source.files())
    output = Output(data, "import-corpus", options, inputs | extras, (*PRODUCTS, *channels), audio)
    if output.is_current(lambda: now_readable(_unreadable(listing, data), options.allow_commands)):
        return
    with output.rebuilding():
        split = partial(orthography.split, case=case, known=marked)
        split_text = split if options.normalise else str.split
        result = import_listing(listing, split_text, is_test, options.allow_commands)
        _report_problems(result, data, options.max_dropped)
        imported = result.data_dir(data, orthography)
        imported.write(case, result.seconds)
        if renamed := sorted(result.original_ids.items()):
            write_lines(data / "original_ids", map(" ".join, renamed))
            ids = counted(len(renamed), "id")
            log.warning("Shortened or made valid: %s. See %s.", ids, data / "original_ids")
    if all(utt.words is None for utt in result.utterances.values()):
        log.warning("%s has no transcripts, so it can be decoded but not trained on.", source)
    if not is_test:
        _report_spelling(_texts(listing), orthography, marked, options)
    log.info("%s; case: %s.", imported.describe(result.seconds), case)


def _check_commands_allowed(listing: Listing, options: ImportOptions) -> None:
    commands = (entry for entry in listing.candidates if entry.source and entry.source.command)
    if not options.allow_commands and (first := next(commands, None)):
        raise UserError(
            f"{first.place}: the audio comes from the command {first.source}, and --allow-commands "
            "is false. Allow commands if you trust this wav.scp."
        )


def _spelt_like(options: ImportOptions) -> Spelling | None:
    if options.test_for is not None:
        return Spelling.of_data([options.test_for])
    if options.model is None:
        return None
    if not (options.model / LANG).is_dir():
        raise UserError(f"--model: {options.model} has no {LANG}/. Name a whole model folder.")
    return LangDir.load(options.model / LANG).spelling


def _own_case(texts: list[str], options: ImportOptions) -> Case:
    return case_of(word for text in texts for word in text.split()) if options.normalise else "keep"


def _orthography(
    texts: list[str], case: Case, like: Spelling | None, source: Path, options: ImportOptions
) -> Orthography:
    found = like.orthography if like else orthography_of(source)
    if options.spelling_rules is not None:
        rules = read_spelling_rules(options.spelling_rules)
        if like and rules != found.rules:
            raise UserError(
                f"{options.test_for or options.model} was made with other spelling rules than "
                f"{options.spelling_rules}, and its own apply. Leave out --spelling-rules."
            )
        found = replace(found, rules=rules)
    if options.language is not None:
        found = replace(found, language=language_code(options.language))
    if options.normalise and not found.unspaced and is_unspaced(texts):
        found = found.cutting_into(like.known if like else ())
    if found.unspaced and options.lexicon is not None:
        found = found.cutting_into(read_lexicon(options.lexicon, Spelling(case, (), found)))
    return found


def _texts(listing: Listing) -> list[str]:
    return [entry.text for entry in listing.candidates if entry.text]


def _report_spelling(
    texts: list[str], orthography: Orthography, marked: set[str], options: ImportOptions
) -> None:
    if options.normalise:
        warn_of_lost_letters(texts, orthography.letters, marked)
        warn_of_notes(texts, orthography.letters)
    if options.spelling_rules is not None:
        warn_of_unused_rules(orthography.rules, texts, options.spelling_rules)
    if orthography.unspaced:
        words = "known words" if orthography.words else "characters"
        log.info("The text has no spaces between its words, so it is cut into %s.", words)


def _fingerprint(listing: Listing) -> str:
    """Covers paths, which wav.scp holds. Changing these reprs or messages makes old work stale."""
    lines = map(repr, [*listing.candidates, *listing.problems])
    return fingerprint(*lines, *(source.fingerprint() for source in _sources(listing)))


def _sources(listing: Listing) -> list[AudioSource]:
    return list(dict.fromkeys(entry.source for entry in listing.candidates if entry.source))


def _unreadable(listing: Listing, data: Path) -> list[AudioSource]:
    """The audio that the last import could not read."""
    lines = read_lines(data / "dropped.txt") if (data / "dropped.txt").exists() else ()
    keys = {line.split("\t")[0] for _, line in lines if "\tunreadable audio\t" in line}
    named = with_ids(listing) if keys else []
    return [entry.source for entry, (key, _) in named if key in keys and entry.source]


def _report_problems(result: ImportedCorpus, data: Path, max_dropped: float) -> None:
    dropped = [problem for problem in result.problems if not problem.harmless]
    repaired = [problem for problem in result.problems if problem.harmless]
    if repaired:
        _write_problems(data / "repaired.txt", repaired)
        log.warning("Fixed or ignored: %s. See %s.", _summary(repaired), data / "repaired.txt")
    if not dropped and not result.utterances:
        raise UserError("The corpus lists no utterances. Check that it is the right one.")
    if not dropped:
        return
    _write_problems(data / "dropped.txt", dropped)
    count = len({problem.utterance for problem in dropped})
    total = count + len(result.utterances)
    examples = first_few([_printable(problem.message) for problem in dropped], 10, "\n  ")
    report = (
        f"Dropped {count} of {counted(total, 'utterance')} ({_summary(dropped)}). "
        f"{data / 'dropped.txt'} lists them all.\n  {examples}"
    )
    if count > max_dropped * total or not result.utterances:
        hint = ", or raise --max-dropped to go on without them" if result.utterances else ""
        raise UserError(f"{report}\nThat is too many. Fix them{hint}.")
    log.warning("%s", report)
    if result.without_audio:
        kept = counted(len(result.without_audio), "transcript")
        log.warning("Kept %s without audio in text, to count as deletions.", kept)


def _summary(problems: list[Problem]) -> str:
    kinds = Counter(problem.kind for problem in problems)
    return ", ".join(f"{kind}: {count}" for kind, count in kinds.most_common())


def _write_problems(path: Path, problems: list[Problem]) -> None:
    rows = ((problem.utterance or "-", problem.kind, problem.message) for problem in problems)
    write_lines(path, ("\t".join(map(_printable, row)) for row in rows))


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
