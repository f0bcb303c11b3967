"""Writing the tables of a lang dir, in Kaldi's layout."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from asrtrain.base.files import write_json, write_lines
from asrtrain.lang.lang_dir import LANG_VERSION, SILENCE_PROBABILITY
from asrtrain.lang.lexicon import Lexicon
from asrtrain.lang.phone_set import PhoneSet, with_positions
from asrtrain.lang.texts import Spelling
from asrtrain.lang.words import BACKOFF, EPSILON, SENTENCE_END, SENTENCE_START, UNKNOWN
from asrtrain.tables.symbols import SymbolTable

# For each emitting state, the probability of each next state. The last state is the exit.
_SPEECH_HMM = [{0: 0.75, 1: 0.25}, {1: 0.75, 2: 0.25}, {2: 0.75, 3: 0.25}]
_SILENCE_HMM = [
    dict.fromkeys((0, 1, 2, 3), 0.25),
    *[dict.fromkeys((1, 2, 3, 4), 0.25)] * 3,
    {4: 0.75, 5: 0.25},
]


def write_lang_tables(
    path: Path,
    lexicon: Lexicon,
    phone_set: PhoneSet,
    word_counts: Mapping[str, int],
    spelling: Spelling,
) -> None:
    """All of a lang dir but its FSTs. The lexicon includes the unknown word."""
    homophones = Counter(phones for variants in lexicon.values() for phones in variants)
    disambiguation = [f"#{index}" for index in range(max(homophones.values()) + 1)]
    phones = SymbolTable.from_symbols([EPSILON, *phone_set.symbols, *disambiguation])
    words = SymbolTable.from_symbols(
        [EPSILON, *sorted(lexicon), BACKOFF, SENTENCE_START, SENTENCE_END]
    )
    phones.write(path / "phones.txt")
    words.write(path / "words.txt")
    write_lines(path / "oov.txt", [UNKNOWN])
    write_lines(path / "oov.int", [str(words.id_of(UNKNOWN))])
    write_lines(path / "topo", _topology(phone_set, phones))
    _write_phone_tables(path / "phones", phone_set, disambiguation, phones)
    _write_pronunciations(path, lexicon, phone_set.silence[0], words, phones)
    counted = sorted(word for word in word_counts if word in lexicon)
    write_lines(
        path / "word_counts.int", (f"{words.id_of(word)} {word_counts[word]}" for word in counted)
    )
    facts = {"silence_probability": SILENCE_PROBABILITY, "case": spelling.case}
    more = spelling.orthography.to_record()
    write_json(path / "lang.json", "lang dir", LANG_VERSION if more else 1, facts | more)


def _topology(phone_set: PhoneSet, phones: SymbolTable) -> Iterator[str]:
    yield "<Topology>"
    for bases, hmm in ((phone_set.speech, _SPEECH_HMM), (phone_set.silence, _SILENCE_HMM)):
        ids = _numbered(phone_set.variants(bases), phones)
        yield from ("<TopologyEntry>", "<ForPhones>", ids, "</ForPhones>")
        for state, arcs in enumerate(hmm):
            transitions = " ".join(f"<Transition> {to} {prob}" for to, prob in arcs.items())
            yield f"<State> {state} <PdfClass> {state} {transitions} </State>"
        yield from (f"<State> {len(hmm)} </State>", "</TopologyEntry>")
    yield "</Topology>"


def _write_phone_tables(
    path: Path, phone_set: PhoneSet, disambiguation: list[str], phones: SymbolTable
) -> None:
    def write(name: str, rows: Sequence[Sequence[str]], before: str = "") -> None:
        write_lines(path / f"{name}.txt", (before + " ".join(row) for row in rows))
        write_lines(path / f"{name}.int", (before + _numbered(row, phones) for row in rows))

    lists = {
        "silence": phone_set.variants(phone_set.silence),
        "context_indep": phone_set.variants(phone_set.silence),
        "nonsilence": phone_set.variants(phone_set.speech),
        "optional_silence": [phone_set.silence[0]],
        "disambig": disambiguation,
    }
    for name, members in lists.items():
        write(name, [[member] for member in members])
        write_lines(path / f"{name}.csl", [_numbered(members, phones).replace(" ", ":")])
    write("sets", phone_set.roots())
    write("roots", phone_set.roots(), before="shared split ")
    write("extra_questions", phone_set.extra_questions())
    boundaries = phone_set.word_boundary().items()
    write_lines(path / "word_boundary.txt", (f"{phone} {kind}" for phone, kind in boundaries))
    write_lines(
        path / "word_boundary.int", (f"{phones.id_of(phone)} {kind}" for phone, kind in boundaries)
    )


def _write_pronunciations(
    path: Path, lexicon: Lexicon, silence: str, words: SymbolTable, phones: SymbolTable
) -> None:
    readable, weighted, for_alignment = [], [], [f"0 0 {phones.id_of(silence)}"]
    for word in sorted(lexicon):
        word_id = words.id_of(word)
        for bases, probability in sorted(lexicon[word].items()):
            ids = _numbered(with_positions(bases), phones)
            readable.append(f"{word}\t{probability}\t{' '.join(bases)}")
            weighted.append(f"{word_id} {probability} {ids}")
            for_alignment.append(f"{word_id} {word_id} {ids}")
    write_lines(path / "lexiconp.txt", readable)
    write_lines(path / "phones/lexiconp.int", weighted)
    write_lines(path / "phones/align_lexicon.int", for_alignment)


def _numbered(symbols: Sequence[str], table: SymbolTable) -> str:
    return " ".join(str(table.id_of(symbol)) for symbol in symbols)
