"""prepare-lang: words, phones and pronunciations."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.base.files import write_lines
from asrtrain.base.options import option
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.lang import vocabulary
from asrtrain.lang.arpa import read_arpa
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.lang_writing import write_lang_tables
from asrtrain.lang.lexicon import Lexicon, read_lexicon
from asrtrain.lang.phone_set import PhoneSet
from asrtrain.lang.words import RESERVED, Coverage, count_words, standard_word, text_file
from asrtrain.search.fst_arrays import write_fst
from asrtrain.search.lexicon_fst import build_lexicon_fst
from asrtrain.steps.step import Step

_PRODUCTS = (
    *("words.txt", "phones.txt", "phones/*", "topo", "oov.txt", "oov.int", "L.fst"),
    *("L_disambig.fst", "lexiconp.txt", "word_counts.int", "missing_words.txt", "lang.json"),
)


@dataclass(frozen=True)
class PrepareLangOptions:
    """Words and pronunciations."""

    lexicon: Path | None = option(
        None, "Pronunciations in the format of Kaldi, CMUdict or MFA; with none, words are spelt"
    )
    vocabulary: tuple[Path, ...] = option(
        (), "A word list or plain text with more words to recognise", repeated=True
    )
    lm: Path | None = option(None, "An ARPA language model with more words to recognise")
    phones: Path | None = option(
        None, "The phones.txt of a trained model, to give that model a new vocabulary"
    )


@dataclass(frozen=True)
class LangSummary:
    words: int
    units: int
    coverage: dict[str, Coverage]

    def __str__(self) -> str:
        lines = [f"{name}: {coverage}" for name, coverage in self.coverage.items()]
        return "\n".join([f"{self.words} words with pronunciations, {self.units} units", *lines])


@Step
def prepare_lang(data: list[Path], lang: Path, options: PrepareLangOptions) -> LangSummary:
    """Make a lang dir from a lexicon, or from the letters of the transcripts.

    Each DATA is a data dir or a plain text, and the first is the training data. Without --lexicon,
    the words of every DATA, --vocabulary and --lm are spelt with the letters of the training data.
    LANG is the lang dir to make. Its missing_words.txt lists the words left with no pronunciation.
    """
    counts = {str(source): count_words([source]) for source in [*data, *options.vocabulary]}
    if options.lm is not None:
        listed = {standard_word(word) for word in read_arpa(options.lm).vocabulary}
        counts[str(options.lm)] = Counter(
            word for word in listed if len(word.split()) == 1 and word not in RESERVED
        )
    training, wanted = counts[str(data[0])], sum(counts.values(), Counter[str]())
    lexicon, phone_set = _pronounce(wanted, training, data[0], options)
    output = _output(data, lang, options)
    if not output.is_current():
        with output.rebuilding():
            write_lang_tables(lang, lexicon, phone_set, training)
            tables = LangDir.load(lang)
            write_fst(build_lexicon_fst(tables, disambiguate=False), lang / "L.fst")
            write_fst(build_lexicon_fst(tables, disambiguate=True), lang / "L_disambig.fst")
            missing = Coverage.of(wanted, lexicon).missing
            write_lines(lang / "missing_words.txt", (f"{word} {count}" for word, count in missing))
    coverage = {name: Coverage.of(words, lexicon) for name, words in counts.items()}
    return LangSummary(len(lexicon), len(phone_set.speech), coverage)


def _pronounce(
    wanted: Counter[str], training: Counter[str], text: Path, options: PrepareLangOptions
) -> tuple[Lexicon, PhoneSet]:
    trained = None if options.phones is None else PhoneSet.read(options.phones)
    if options.lexicon is None:
        phone_set = trained or vocabulary.letters_of(training)
        if trained and any(len(unit) > 1 and unit.isascii() for unit in trained.speech):
            raise UserError(
                f"The units in {options.phones} are phones, not letters. Give a --lexicon."
            )
        lexicon = vocabulary.spelt_lexicon(wanted, phone_set)
        cure = "Write the words in the letters that the model is trained on."
    else:
        lexicon = read_lexicon(options.lexicon)
        phone_set = trained or vocabulary.phones_of(lexicon)
        cure = f"Add them to {options.lexicon}, or leave out --lexicon to use letters as units."
    lexicon = vocabulary.restricted(lexicon, phone_set)
    vocabulary.check_coverage(training, lexicon, text, cure)
    if not phone_set.speech:
        raise UserError(f"{options.lexicon} has only silence and noise. Give the words phones.")
    return vocabulary.with_markers(lexicon, wanted, phone_set), phone_set


def _output(data: list[Path], lang: Path, options: PrepareLangOptions) -> Output:
    files = {
        "the text": [text_file(source) for source in data],
        "the added vocabulary": [text_file(source) for source in options.vocabulary],
        "the lexicon": [options.lexicon] if options.lexicon else [],
        "the language model": [options.lm] if options.lm else [],
        "the phone set": [options.phones] if options.phones else [],
    }
    products = {path.resolve() for pattern in _PRODUCTS for path in lang.glob(pattern)}
    for path in (path for paths in files.values() for path in paths):
        if path.resolve() in products:
            raise UserError(f"{path} would be overwritten. Make the lang dir somewhere else.")
    inputs = {name: fingerprint(*paths) for name, paths in files.items()}
    # Every option is a file, which counts by its content and not by its path.
    return Output(lang, "prepare-lang", PrepareLangOptions(), inputs, _PRODUCTS)
