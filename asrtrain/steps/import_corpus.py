"""import-corpus: a valid data dir from a user's corpus."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from asrtrain.base.errors import UserError, counted, first_few
from asrtrain.base.files import write_lines
from asrtrain.base.options import auto, option
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.corpus.candidates import Listing, Problem
from asrtrain.corpus.data_dir import PRODUCTS, DataDir, claim_output
from asrtrain.corpus.importing import ImportedCorpus, import_listing
from asrtrain.corpus.normalise import Case, case_of
from asrtrain.corpus.sources import list_source
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImportOptions:
    """Importing."""

    encoding: str = option("utf-8", "of the transcripts or the manifest, such as cp1252")
    normalise: bool = option(True, "fold the case of transcripts and remove their punctuation")
    case: Literal["upper", "lower", "turkish-upper", "turkish-lower", "keep"] | None = auto(
        "the case to fold to; auto is the one that most letters are in"
    )
    test_for: Path | None = option(
        None,
        "import a test set for this training data dir: it takes that dir's case, and a transcript "
        "whose audio is bad stays in `text`, to be scored as deletions",
        affects_result=False,  # Where that dir is does not matter. Its case is an input.
    )
    max_dropped: float = option(
        0.3, "fail if a greater fraction of the utterances is dropped", at_least=0, at_most=1
    )
    allow_commands: bool = option(True, "run the commands in a Kaldi data dir's wav.scp")


@Step
def import_corpus(source: Path, data: Path, options: ImportOptions) -> None:
    """Make a valid data dir from a corpus, whose own files are never changed.

    SOURCE is a folder tree of audio with a .txt or .lab beside each file, LibriSpeech's layout,
    a CSV, TSV or JSON Lines manifest, or a Kaldi data dir.
    DATA is the data dir to write. Its dropped.txt lists what was left out, and why.
    """
    listing = list_source(source, options.encoding)
    _check_commands_allowed(listing, options)
    case, is_test = _case(listing, options), options.test_for is not None
    claim_output(data, inputs=[source.parent if source.name == "wav.scp" else source])
    inputs = {"the corpus": _fingerprint(listing), "the case or --test-for": f"{case} {is_test}"}
    output = Output(data, "import-corpus", options, inputs, PRODUCTS)
    if output.is_current():
        return
    with output.rebuilding():
        folding = case if options.normalise else None
        result = import_listing(listing, folding, is_test, options.allow_commands)
        _report_problems(result, data, options.max_dropped)
        imported = result.data_dir(data)
        imported.write(case, result.seconds)
        if renamed := sorted(result.original_ids.items()):
            write_lines(data / "original_ids", map(" ".join, renamed))
            ids = counted(len(renamed), "id")
            log.warning("Kaldi's rules changed %s: see %s.", ids, data / "original_ids")
    if all(utt.words is None for utt in result.utterances.values()):
        log.warning("%s has no transcripts, so it can be decoded but not trained on.", source)
    log.info("%s; case: %s.", imported.describe(result.seconds), case)


def _check_commands_allowed(listing: Listing, options: ImportOptions) -> None:
    commands = (entry for entry in listing.candidates if entry.source and entry.source.command)
    if not options.allow_commands and (first := next(commands, None)):
        raise UserError(
            f"{first.place}: the audio comes from the command {first.source}, and --allow-commands "
            "is false. Allow commands if you trust this wav.scp."
        )


def _case(listing: Listing, options: ImportOptions) -> Case:
    if options.case is not None:
        return options.case
    if options.test_for is not None:
        return DataDir.load(options.test_for).case
    if not options.normalise:
        return "keep"
    return case_of(word for entry in listing.candidates for word in (entry.text or "").split())


def _fingerprint(listing: Listing) -> str:
    """Covers paths, which wav.scp holds. Changing these reprs or messages makes old work stale."""
    sources = dict.fromkeys(entry.source for entry in listing.candidates if entry.source)
    lines = map(repr, [*listing.candidates, *listing.problems])
    return fingerprint(*lines, *(source.fingerprint() for source in sources))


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
