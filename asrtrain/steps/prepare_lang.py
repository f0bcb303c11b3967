"""prepare-lang: words, phones and pronunciations."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from asrtrain.base.destinations import LANG_DIR, check_not_inputs
from asrtrain.base.errors import UserError, counted
from asrtrain.base.files import write_lines
from asrtrain.base.options import option
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.corpus.normalise import Case
from asrtrain.graph.fst_arrays import write_fst
from asrtrain.graph.lexicon_fst import build_lexicon_fst
from asrtrain.lang import vocabulary
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.lang_writing import write_lang_tables
from asrtrain.lang.lexicon import Lexicon, read_lexicon
from asrtrain.lang.phone_set import PhoneSet
from asrtrain.lang.texts import Spelling, check_not_pipes, text_file
from asrtrain.lang.words import RESERVED, Coverage
from asrtrain.lm.arpa import read_arpa
from asrtrain.steps.step import Step

_PRODUCTS = (
    *("words.txt", "phones.txt", "phones/*", "topo", "oov.txt", "oov.int", "L.fst"),
    *("L_disambig.fst", "lexiconp.txt", "word_counts.int", "missing_words.txt", "lang.json"),
)


@dataclass(frozen=True)
class PrepareLangOptions:
    """Words and pronunciations."""

    lexicon: Path | None = option(
        None, "pronunciations in the format of Kaldi, CMUdict or MFA; with none, words are spelt"
    )
    vocabulary: tuple[Path, ...] = option(
        (), "a word list or plain text with more words to recognise", repeated=True
    )
    lm: Path | None = option(None, "an ARPA language model with more words to recognise")
    phones: Path | None = option(
        None, "the phones.txt of a trained model, to give that model a new vocabulary"
    )


@Step
def prepare_lang(data: list[Path], lang: Path, options: PrepareLangOptions) -> str:
    """Make a lang dir from a lexicon, or from the letters of the transcripts.

    Each DATA is a data dir or a plain text, and the first is the training data. Without --lexicon,
    the words of every DATA, --vocabulary and --lm are spelt with the letters of the training data.
    LANG is the lang dir to make. Its missing_words.txt lists the words left with no pronunciation.
    """
    check_not_pipes(*data, *options.vocabulary, options.lexicon, options.lm, options.phones)
    LANG_DIR.check(lang)
    spelling = Spelling.of(data)
    counts = {source: spelling.count(source) for source in [*data, *options.vocabulary]}
    if options.lm is not None:
        listed = {spelling.word(word) for word in read_arpa(options.lm).vocabulary}
        counts[options.lm] = Counter(listed.difference(RESERVED))
    lexicon, phone_set = _pronounce(counts, data[0], spelling, options)
    # Transcripts that are not normalised may have "Yes," where the lexicon has "yes".
    counts = {source: Spelling(spelling.case, lexicon).recount(counts[source]) for source in counts}
    vocabulary.check_coverage(counts[data[0]], lexicon, data[0], options.lexicon)
    wanted = sum(counts.values(), Counter[str]())
    lexicon = vocabulary.with_tags(lexicon, wanted, phone_set)
    output = _output(data, lang, spelling.case, options)
    if not output.is_current():
        with output.rebuilding():
            write_lang_tables(lang, lexicon, phone_set, counts[data[0]], spelling.case)
            tables = LangDir.load(lang)
            write_fst(build_lexicon_fst(tables, disambiguate=False), lang / "L.fst")
            write_fst(build_lexicon_fst(tables, disambiguate=True), lang / "L_disambig.fst")
            missing = Coverage.of(wanted, lexicon).missing
            write_lines(lang / "missing_words.txt", (f"{word} {count}" for word, count in missing))
    units = counted(len(phone_set.speech), "unit")
    coverage = (f"{source}: {Coverage.of(words, lexicon)}" for source, words in counts.items())
    return "\n".join([f"{counted(len(lexicon), 'word')} with pronunciations, {units}", *coverage])


def _pronounce(
    counts: dict[Path, Counter[str]],
    training: Path,
    spelling: Spelling,
    options: PrepareLangOptions,
) -> tuple[Lexicon, PhoneSet]:
    trained = None if options.phones is None else PhoneSet.read(options.phones)
    if options.lexicon is not None:
        lexicon = read_lexicon(options.lexicon, spelling)
        phone_set = trained or vocabulary.phone_set_of(lexicon)
        if not phone_set.speech:
            raise UserError(f"{options.lexicon} has only silence and noise. Add words to it.")
    elif trained and any(len(unit) > 1 and unit.isascii() for unit in trained.speech):
        raise UserError(f"The units in {options.phones} are phones, not letters. Give a --lexicon.")
    else:
        case = vocabulary.case_of_letters(trained) if trained else spelling.case
        phone_set = trained or vocabulary.letter_set_of(counts[training], case)
        lexicon = vocabulary.spelt_lexicon(chain(*counts.values()), phone_set, case)
    return vocabulary.restricted(lexicon, phone_set), phone_set


def _output(data: list[Path], lang: Path, case: Case, options: PrepareLangOptions) -> Output:
    files = {
        "the text": [text_file(source) for source in data],
        "the added vocabulary": [text_file(source) for source in options.vocabulary],
        "the lexicon": [options.lexicon] if options.lexicon else [],
        "the language model": [options.lm] if options.lm else [],
        "the phone set": [options.phones] if options.phones else [],
    }
    check_not_inputs(chain(*map(lang.glob, _PRODUCTS)), chain(*files.values()))
    inputs = {name: fingerprint(*paths) for name, paths in files.items()} | {"the case": case}
    # Every option is a file, which counts by its content and not by its path.
    return Output(lang, "prepare-lang", PrepareLangOptions(), inputs, _PRODUCTS)
