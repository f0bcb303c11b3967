"""prepare-lang: words, phones and pronunciations."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from asrtrain.base.destinations import LANG_DIR, check_not_inputs
from asrtrain.base.errors import UserError, counted
from asrtrain.base.files import write_lines
from asrtrain.base.options import option
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.corpus.normalise import is_tag
from asrtrain.corpus.unspaced import is_unspaced
from asrtrain.g2p.guesser import Guesser
from asrtrain.graph.fst_arrays import write_fst
from asrtrain.graph.lexicon_fst import build_lexicon_fst
from asrtrain.lang import vocabulary
from asrtrain.lang.guesses import list_guesses
from asrtrain.lang.lang_dir import G2P_FILE, LangDir
from asrtrain.lang.lang_writing import write_lang_tables
from asrtrain.lang.lexicon import Lexicon, read_lexicon
from asrtrain.lang.phone_set import PhoneSet
from asrtrain.lang.pronouncer import Pronouncer
from asrtrain.lang.texts import Spelling, check_not_pipes, text_file
from asrtrain.lang.words import RESERVED, Coverage
from asrtrain.lm.arpa import read_arpa
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)

_PRODUCTS = (
    *("words.txt", "phones.txt", "phones/*", "topo", "oov.txt", "oov.int", "L.fst"),
    *("L_disambig.fst", "lexiconp.txt", "word_counts.int", "missing_words.txt", "lang.json"),
    G2P_FILE,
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
    With one, the words that it lacks are guessed. LANG is the lang dir to make. Its
    guessed_lexicon.txt lists the guesses, and missing_words.txt the words with no pronunciation.
    """
    check_not_pipes(*data, *options.vocabulary, options.lexicon, options.lm, options.phones)
    LANG_DIR.check(lang)
    spelling = Spelling.of(data)
    counts = {source: spelling.count(source) for source in [*data, *options.vocabulary]}
    if options.lm is not None:
        listed = {spelling.word(word) for word in read_arpa(options.lm).vocabulary}
        counts[options.lm] = Counter(listed.difference(RESERVED))
    lexicon, phone_set = _lexicon(counts, data[0], spelling, options)
    # Transcripts that are not normalised may have "Yes," where the lexicon has "yes".
    counts = {source: replace(spelling, known=lexicon).recount(counts[source]) for source in counts}
    training, hint = counts[data[0]], _hint(spelling, options.lexicon)
    wanted = sum(counts.values(), Counter[str]())
    _warn_of_sentences_as_words(training, data[0])
    # A G2P model says anything in any language, so it has no part in this check.
    sure = Pronouncer(lexicon, spelling, None, spells=options.lexicon is None)
    vocabulary.check_coverage(training, lexicon | sure.pronounce(training), data[0], hint)
    sure.warn_of_numbers(wanted, "import-corpus --language")
    output = _output(data, lang, spelling, options)
    if not output.is_current():
        guesser = Guesser.reusing(lexicon, lang / G2P_FILE) if options.lexicon else None
        _write_lang(output, lexicon, guesser, phone_set, spelling, training, wanted)
    # Read back, since a lang dir of release 1.0.0 is current though it has no guesses.
    written = vocabulary.lexicon_of(LangDir.load(lang))
    guessed = {word: written[word] for word in written.keys() - lexicon.keys() if not is_tag(word)}
    vocabulary.warn_of_gaps(training, lexicon, guessed, data[0], hint)
    list_guesses(lang, guessed, options.lexicon, f"add its lines to {options.lexicon}")
    units = counted(len(phone_set.speech), "unit")
    coverage = (f"{source}: {Coverage.of(words, written)}" for source, words in counts.items())
    return "\n".join([f"{counted(len(written), 'word')} with pronunciations, {units}", *coverage])


def _lexicon(
    counts: dict[Path, Counter[str]],
    training: Path,
    spelling: Spelling,
    options: PrepareLangOptions,
) -> tuple[Lexicon, PhoneSet]:
    """The user's lexicon, or else every word's letters."""
    trained = None if options.phones is None else PhoneSet.read(options.phones)
    if options.lexicon is not None:
        lexicon = read_lexicon(options.lexicon, spelling)
        phone_set = trained or vocabulary.phone_set_of(lexicon)
        if not phone_set.speech:
            raise UserError(f"{options.lexicon} has only silence and noise. Add words to it.")
        return vocabulary.restricted(lexicon, phone_set), phone_set
    has_names = trained and any(len(unit) > 1 and unit.isascii() for unit in trained.speech)
    if has_names and not spelling.orthography.rules:
        raise UserError(
            f"The units in {options.phones} are phones, not letters. Give a --lexicon. If they "
            "come from spelling rules, name a data dir that has those rules as well."
        )
    case = vocabulary.case_of_letters(trained) if trained else spelling.case
    phone_set = trained or vocabulary.letter_set_of(counts[training], spelling)
    pronouncer = vocabulary.letter_pronouncer(spelling, case, phone_set.speech)
    lexicon = pronouncer.pronounce(chain(*counts.values()))
    return vocabulary.restricted(lexicon, phone_set), phone_set


def _hint(spelling: Spelling, lexicon: Path | None) -> str:
    if lexicon is None:
        return "Write the words in the letters that the model is trained on."
    if spelling.orthography.unspaced and not spelling.orthography.words:
        return (
            "The text had no spaces, and was cut into characters. To cut it into the lexicon's "
            f"words, run import-corpus with --lexicon {lexicon}."
        )
    return f"Add the missing words to {lexicon}, or leave out --lexicon to use letters as units."


def _warn_of_sentences_as_words(counts: Counter[str], text: Path) -> None:
    if is_unspaced(counts.elements()):
        log.warning(
            "%s has no spaces between its words, so whole sentences count as words. "
            "import-corpus cuts them up, unless --normalise is false.", text,
        )  # fmt: skip


def _write_lang(
    output: Output,
    lexicon: Lexicon,
    guesser: Guesser | None,
    phone_set: PhoneSet,
    spelling: Spelling,
    training: Counter[str],
    wanted: Counter[str],
) -> None:
    lang = output.directory
    if guesser is not None:
        lexicon = lexicon | Pronouncer(lexicon, spelling, guesser).pronounce(wanted)
        _ = guesser.model  # read before the old files go
    lexicon = vocabulary.with_tags(lexicon, wanted, phone_set)
    with output.rebuilding():
        write_lang_tables(lang, lexicon, phone_set, training, spelling)
        tables = LangDir.load(lang)
        write_fst(build_lexicon_fst(tables, disambiguate=False), lang / "L.fst")
        write_fst(build_lexicon_fst(tables, disambiguate=True), lang / "L_disambig.fst")
        missing = Coverage.of(wanted, lexicon).missing
        write_lines(lang / "missing_words.txt", (f"{word} {count}" for word, count in missing))
        if guesser is not None:
            guesser.save(lang / G2P_FILE)


def _output(
    data: list[Path], lang: Path, spelling: Spelling, options: PrepareLangOptions
) -> Output:
    files = {
        "the text": [text_file(source) for source in data],
        "the added vocabulary": [text_file(source) for source in options.vocabulary],
        "the lexicon": [options.lexicon] if options.lexicon else [],
        "the language model": [options.lm] if options.lm else [],
        "the phone set": [options.phones] if options.phones else [],
    }
    check_not_inputs(chain(*map(lang.glob, _PRODUCTS)), chain(*files.values()))
    inputs = {name: fingerprint(*paths) for name, paths in files.items()}
    inputs |= {"the case": spelling.case, **spelling.orthography.as_input()}
    # Every option is a file, which counts by its content and not by its path.
    return Output(lang, "prepare-lang", PrepareLangOptions(), inputs, _PRODUCTS)
