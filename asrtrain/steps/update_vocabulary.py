"""update-vocabulary: new words or a new language model for a trained model."""

import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.destinations import MODEL_FOLDER
from asrtrain.base.errors import UserError, counted, first_few
from asrtrain.base.options import option
from asrtrain.lang.guesses import list_guesses
from asrtrain.lang.lang_dir import G2P_FILE, LangDir
from asrtrain.lang.texts import Spelling, check_not_pipes
from asrtrain.lang.vocabulary import with_tags
from asrtrain.lang.words import RESERVED, UNKNOWN
from asrtrain.lm.arpa import read_arpa, write_arpa
from asrtrain.lm.kneser_ney import estimate
from asrtrain.lm.mixing import mixed
from asrtrain.lm.ngrams import NgramModel
from asrtrain.model.exporting import write_model
from asrtrain.model.folder import GRAPH, LANG, LM
from asrtrain.model.model import Model
from asrtrain.runtime.new_vocabulary import with_words, write_lang
from asrtrain.runtime.pronouncing import ModelPronouncer
from asrtrain.steps.make_graph import write_graph
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class UpdateVocabularyOptions:
    """New words and language."""

    lexicon: Path | None = option(
        None, "pronunciations to add or replace; if nothing else changes the LM, its words join it"
    )
    vocabulary: tuple[Path, ...] = option(
        (), "a word list or plain text with words to add to the language model", repeated=True
    )
    text: tuple[Path, ...] = option(
        (), "plain text or a data dir, from which to estimate a new language model", repeated=True
    )
    add_text: tuple[Path, ...] = option(
        (), "the same, but its model is mixed half and half with the other one", repeated=True
    )
    order: int = option(3, "the longest n-grams of a model of text", at_least=1, at_most=10)
    lm: Path | None = option(None, "an ARPA language model to use instead of the old one")
    language: str | None = option(
        None, "in which numbers in digits are spoken, such as en, if the model does not know"
    )

    def __post_init__(self) -> None:
        if self.text and self.lm:
            raise UserError("--text and --lm each replace the language model. Give one of them.")

    @property
    def files(self) -> list[Path]:
        return list(
            filter(None, [self.lexicon, *self.vocabulary, *self.text, *self.add_text, self.lm])
        )


@Step
def update_vocabulary(model: Path, new_model: Path, options: UpdateVocabularyOptions) -> str:
    """Give a model new words or a new language model, without training.

    MODEL is a model folder, which is not changed. NEW_MODEL is the folder to write. A model of
    letters spells new words itself. One of phones guesses those that no --lexicon gives, and lists
    its guesses in the new folder's guessed_lexicon.txt.
    """
    loaded = Model.load(model)
    settings, units = loaded.folder.settings, loaded.units
    is_open = loaded.folder.graph.is_open
    _check_arguments(model, new_model, options)
    pronouncer = ModelPronouncer(loaded, options.lexicon, options.language)
    spelling = pronouncer.spelling
    spelling.check_has_words(*options.text, *options.add_text, *options.vocabulary)
    lm = _language_model(model, spelling, options)
    listed = {spelling.word(word) for word in lm.vocabulary}
    asked = {word for source in options.vocabulary for word in spelling.count(source)}
    if not (options.text or options.add_text or options.lm):
        asked |= pronouncer.asked.keys()
    words = (listed | asked).difference(RESERVED, [UNKNOWN])
    pronouncer.warn_of_numbers(words, "--language")
    added = pronouncer.pronounce(words)
    lexicon = with_tags(pronouncer.lexicon | added, words, pronouncer.phones)
    with tempfile.TemporaryDirectory() as scratch:
        new_lang, arpa, graph = (Path(scratch, name) for name in (LANG, LM, GRAPH))
        write_lang(new_lang, lexicon, pronouncer.lang)
        if not pronouncer.spells:
            pronouncer.guesser.save(new_lang / G2P_FILE)
        tables = units.pronounceable(LangDir.load(new_lang))
        usable = set(filter(tables.find, words))
        wanted = words if options.add_text else asked & words or words
        _check_pronounced(wanted, usable, model, settings.spells_words)
        write_arpa(with_words(lm, usable - listed), arpa)
        lm = read_arpa(arpa)  # rounded as the folder keeps it
        write_graph(graph, tables, lm, units, is_open)
        write_model(new_model, settings, loaded, graph, new_lang, arpa)
    guessed = {} if pronouncer.spells else added
    list_guesses(new_model, guessed, None, "give it as --lexicon, naming another new folder")
    return f"{new_model} recognises {counted(len(usable), 'word')}."


def _check_arguments(model: Path, new_model: Path, options: UpdateVocabularyOptions) -> None:
    if not options.files:
        raise UserError(
            "There is nothing to change. Give --lexicon, --vocabulary, --text, --add-text or --lm."
        )
    if new_model.resolve().is_relative_to(model.resolve()):
        raise UserError(f"{model} is never changed. Name a new folder outside it.")
    check_not_pipes(*options.files)
    MODEL_FOLDER.check(new_model, [model, *options.files])


def _language_model(
    model: Path, spelling: Spelling, options: UpdateVocabularyOptions
) -> NgramModel:
    def model_of(texts: tuple[Path, ...]) -> NgramModel:
        sentences = (sentence for source in texts for sentence in spelling.sentences(source))
        return estimate(sentences, options.order)

    lm = model_of(options.text) if options.text else read_arpa(options.lm or model / LM)
    if not options.add_text:
        return lm
    return mixed(lm.renamed(list(map(spelling.word, lm.vocabulary))), model_of(options.add_text))


def _check_pronounced(wanted: set[str], usable: set[str], model: Path, spells: bool) -> None:
    if not (missing := sorted(wanted - usable)):
        return
    cure = f"Give them in a --lexicon, with the phones of {model / LANG / 'lexiconp.txt'}."
    if spells:
        cure = "Write them with the letters that the model was trained on."
    message = f"No pronunciation for {counted(len(missing), 'word')}: {first_few(missing)}. {cure}"
    if wanted.isdisjoint(usable):
        raise UserError(message)
    log.warning("%s", message)
