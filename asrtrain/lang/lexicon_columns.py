"""Finding the phones in a lexicon's lines, among parts of speech, glosses, figures and slashes."""

import logging
import re
from pathlib import Path

import regex

from asrtrain.base.errors import UserError, counted, first_few
from asrtrain.base.files import read_lines
from asrtrain.corpus.normalise import is_tag

log = logging.getLogger(__name__)

Rows = dict[int, list[str]]  # by line number

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
COLUMN_NAMES = re.compile(r"\W*words?\W.*(phone|pronunciation|transcription|ipa)", re.IGNORECASE)
_PHONES_COLUMN = re.compile(r"phon(e|eme|etic)s?|pron(unciations?)?|transcription|ipa", re.I)
_COMMENT = re.compile(r"^\s*(;;;|##|#(\s|$)).*|\s#(\s|\w\w).*")
_QUOTED = re.compile(r'^"(.+)"$')  # a spreadsheet's cell
_MOST_UNDECODABLE = 0.01  # of the lines, or else the whole file is in another encoding

# Dictionaries', Universal Dependencies' and the Penn Treebank's. The second kind can be phones.
_PART_OF_SPEECH = re.compile(
    r"(noun|verb|adj|adv|pron|propn|prep|postp|[cs]?conj|det|aux|adp|part|intj|interj|num|ideo)\w*"
    r"|name|nom|subst|vt|vi|nnp?s?|vb[dgnpz]?|jj[rs]?|rb[rs]?|prp\$?|wdt|wrb"
    r"|(?P<phone>[nvajrx]|in|dt|cc|cd|md|uh|to|ex|rp|wp|fw|pos|art|nil)"
)
_MOSTLY = 0.8
_LEAST_WITH_N_AND_V = 20
_ENCLOSED = re.compile(r"/([^/]+)/|\[([^\[\]]+)\]")
_ALL_ENCLOSED = re.compile(rf"(?:(?:{_ENCLOSED.pattern})[,;~ ]*)+")
# A letter with its diacritics, length and tone, and any letter that is tied to it.
_IPA_SEGMENT = regex.compile(r".(?:[\u0361\u035c].|[\p{M}\p{Lm}\p{Sk}:\\`]|_.)*")
_NO_SOUND = re.compile("[\u02c8\u02cc'.\u203f()-]")  # stress, syllables, liaison, optional sounds


def read_rows(path: Path) -> Rows:
    """The fields of each line that is no comment."""
    return _fields(_read_cells(path, None))


def read_entries(path: Path) -> Rows:
    """For each line its word, any figures and its phones, which may still be enclosed."""
    undecodable: list[int] = []
    rows = _read_cells(path, undecodable)
    if len(undecodable) > max(1, _MOST_UNDECODABLE * len(rows)):
        raise UserError(
            f"{path}:{undecodable[0]}: the text is not utf-8, here and on "
            f"{counted(len(undecodable) - 1, 'other line')}. Save the file as UTF-8, for example "
            "with iconv -f cp1252 -t utf-8."
        )
    if undecodable:
        places = first_few([f"{path}:{number}" for number in undecodable])
        log.warning("Left out, as it is not UTF-8: %s. Type it again to keep it.", places)
    return _fields(_chosen_columns(rows, path))


def without_parts_of_speech(rows: Rows, path: Path) -> Rows:
    """Where spaces separate all fields, a part of speech may be the first or the last."""
    spoken = [row for row in rows.values() if len(row) > 1 and not is_tag(row[0])]
    for at in (1, -1):
        fields = [row[at] if len(row) > 2 else "" for row in spoken]
        if _are_parts_of_speech(fields) or (at == 1 and _start_with_a_note(spoken)):
            log.warning("%s: left out what is no phone, such as %r.", path, max(fields)[:40])
            return {
                number: row if len(row) < 3 else [row[0], *(row[2:] if at == 1 else row[1:-1])]
                for number, row in rows.items()
            }
    return rows


def unenclosed(phones: dict[int, list[str]], path: Path) -> dict[int, list[list[str]]]:
    """The pronunciations on each line, without slashes or square brackets around them."""
    lines = {number: " ".join(fields) for number, fields in phones.items()}
    enclosed = {
        number: ["".join(found).strip() for found in _ENCLOSED.findall(line)]
        for number, line in lines.items()
        if line[0] in "/[" and _ALL_ENCLOSED.fullmatch(line)
    }
    for number, parts in enclosed.items():
        is_list = re.search(r"[/\]] ?[,;~]", lines[number])
        if not is_list and len(parts) > 1 and all(len(_segments(part)) <= 2 for part in parts):
            enclosed[number] = [" ".join(parts)]  # each phone has its own slashes
    variants = {number: [fields] for number, fields in phones.items()}
    is_spaced = any(" " in part for parts in enclosed.values() for part in parts)
    if is_spaced or 2 * len(enclosed) <= len(phones):
        return variants | {n: [part.split() for part in parts] for n, parts in enclosed.items()}
    log.warning(
        "%s has no spaces between its phones, so each letter with its diacritics is one. "
        "Add spaces to keep such as t\u0283 together.", path,
    )  # fmt: skip
    return variants | {number: list(map(_segments, parts)) for number, parts in enclosed.items()}


def _segments(pronunciation: str) -> list[str]:
    return _IPA_SEGMENT.findall(_NO_SOUND.sub("", pronunciation))


def _read_cells(path: Path, undecodable: list[int] | None) -> Rows:
    """A line of a table gives its cells, and any other its word and the rest as one cell."""
    read = read_lines(path, undecodable=undecodable)
    stripped = ((number, _COMMENT.sub("", line).strip()) for number, line in read)
    lines = _csv_as_tabs({number: line for number, line in stripped if line})
    # Only where tabs are the rule can a space be part of the word.
    tabbed = sum(bool(re.match(r"\S+ *\t", line)) for line in lines.values()) > len(lines) / 2
    return {
        number: [_QUOTED.sub(r"\1", cell.strip()) for cell in line.split("\t")]
        if tabbed and "\t" in line
        else line.split(maxsplit=1)
        for number, line in lines.items()
    }


def _csv_as_tabs(lines: dict[int, str]) -> dict[int, str]:
    """A spreadsheet saved as CSV has a comma or a semicolon straight after most words."""
    for delimiter in ";,":
        cell = re.compile(rf"[^\s{delimiter}]+{delimiter}[^\t]+")
        if sum(bool(cell.fullmatch(line)) for line in lines.values()) > len(lines) / 2:
            each = re.compile(rf'(?:^|{delimiter}) *("[^"]*"|[^{delimiter}]*)')
            rows = {n: "\t".join(each.findall(line)).strip() for n, line in lines.items()}
            return {number: row for number, row in rows.items() if row}
    return lines


def _fields(rows: Rows) -> Rows:
    return {number: [word, *" ".join(cells).split()] for number, (word, *cells) in rows.items()}


def _chosen_columns(rows: Rows, path: Path) -> Rows:
    """In a table whose phones are all in one column, only that and the figures before it."""
    width = max(map(len, rows.values()), default=0)
    if width < 3:
        return rows
    titles = [n for n, row in list(rows.items())[:5] if COLUMN_NAMES.match(" ".join(row))]
    header = rows[titles[0]] if titles else []
    body = [row for number, row in rows.items() if number not in titles[:1] and len(row) > 2]
    columns = {at: [r[at] for r in body if at < len(r) and r[at]] for at in range(1, width)}
    figures = [at for at in columns if all(map(NUMBER.fullmatch, columns[at]))]
    texts = {at: cells for at, cells in columns.items() if at not in figures}
    if (phones := _phones_column(texts, header, path)) is None:
        return rows
    kept = [at for at in figures if at < phones and _is_weight(header[at : at + 1])]
    for at in sorted(columns.keys() - {*kept, phones}):
        if columns[at]:
            log.warning("%s: left out column %d, which has %r.", path, at + 1, columns[at][0][:40])

    def chosen(row: list[str]) -> list[str]:
        # With a decimal point, a whole number cannot be taken for a phone of SAMPA.
        numbers = [row[at] + ".0" * row[at].isdecimal() for at in kept if at < len(row)]
        return [row[0], *numbers, *row[phones : phones + 1]]

    return {n: row if n in titles[:1] or len(row) < 3 else chosen(row) for n, row in rows.items()}


def _is_weight(name: list[str]) -> bool:
    return not name or not re.search("freq|count|id$", name[0], re.IGNORECASE)


def _phones_column(columns: dict[int, list[str]], header: list[str], path: Path) -> int | None:
    """None if each phone has a cell of its own, or lines have their figures in varying number."""
    named = [at for at, name in enumerate(header) if _PHONES_COLUMN.fullmatch(name)]
    all_named = all(at < len(header) and header[at] for at in columns)
    if len(named) == 1 and all_named and named[0] in columns:
        return named[0]
    if any(NUMBER.fullmatch(cell) for cells in columns.values() for cell in cells):
        return None
    found = [at for at, cells in columns.items() if _mostly(_ALL_ENCLOSED, cells)]
    if len(found) != 1:
        found = [at for at, cells in columns.items() if any(" " in cell for cell in cells)]
    if len(found) > 1:
        raise UserError(
            f"{path}: the phones could be in column {found[0] + 1} ({columns[found[0]][0][:40]!r}) "
            f"or {found[1] + 1} ({columns[found[1]][0][:40]!r}). Delete the other columns, or name "
            "them all in a first line such as: word, phones, gloss."
        )
    return found[0] if found else None


def _mostly(pattern: re.Pattern[str], cells: list[str]) -> bool:
    return sum(bool(pattern.fullmatch(cell)) for cell in cells) > _MOSTLY * len(cells)


def _start_with_a_note(rows: list[list[str]]) -> bool:
    """HTK's [output symbol], or an n or a v before words that do not start with that letter."""
    notes = [
        note.lower()
        for word, note, *phones in rows
        if phones
        and (
            (re.fullmatch(r"\[.+\]|\(.+\)", note) and phones[0][0] not in "[(")
            or (re.fullmatch("[nvNV]", note) and re.match(f"(?ia)(?!{note})[a-z]", word))
        )
    ]
    return len(notes) > _MOSTLY * len(rows) and len(set(notes)) > 1


def _are_parts_of_speech(fields: list[str]) -> bool:
    names = [field.strip("().,").lower() for field in fields]
    matches = {name: _PART_OF_SPEECH.fullmatch(name) for name in set(names)}
    if sum(bool(matches[name]) for name in names) <= _MOSTLY * len(names):
        return False
    is_marked = all(field.endswith((".", ")")) for field in fields)
    is_plain = any(match and not match["phone"] for match in matches.values())
    return is_marked or is_plain or (len(names) >= _LEAST_WITH_N_AND_V and {"n", "v"} <= {*names})
