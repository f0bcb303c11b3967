"""The rows of a manifest in JSON: an object a line, an array of them, or all keyed by id."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asrtrain.base.errors import UserError, first_few, naming
from asrtrain.corpus.manifest_columns import NEEDED, BadRow, Row, columns_named

Lines = list[tuple[int, str]]


def is_json(lines: Lines) -> bool:
    return _is_array(lines) or any(re.match(r'\s*\{\s*("|$)', line) for _, line in lines[:2])


def json_rows(path: Path, lines: Lines) -> Iterator[Row | BadRow]:
    """The items of an array or an object are numbered in place of its lines."""
    items = [_parsed(line) for _, line in lines[:50]]
    if len(lines) > 1 and not _is_array(lines) and any(isinstance(item, dict) for item in items):
        return (_line_row(number, line) for number, line in lines)
    try:
        with naming(str(path)):
            text = "\n".join(line for _, line in lines)
            document = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). Write one object a line.") from None
    return (_row(number, item) for number, item in enumerate(_items(document), 1))


def _is_array(lines: Lines) -> bool:
    return bool(re.match(r"\s*\[\s*(\{|$)", lines[0][1]))


def _parsed(line: str) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """json would keep the last in silence."""
    if len(found := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise UserError(f"the key {key[:100]!r} is there twice. Give each entry its own.")
    return found


def _items(document: Any) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if columns_named(tuple(document)).roles.keys() & {"audio", "text"}:
        return [document]
    arrays = [value for value in document.values() if isinstance(value, list)]
    if len(arrays) == 1 and arrays[0] and all(isinstance(item, dict) for item in arrays[0]):
        return arrays[0]  # such as {"data": [...]}
    return [_keyed(key, value) for key, value in document.items()]


def _keyed(key: str, value: Any) -> dict[str, Any]:
    """The key is the id, or names the audio if nothing else does."""
    fields = _flat(value) if isinstance(value, dict) else {"text": value}
    role = "key" if "audio" in columns_named(tuple(fields)).roles else "file"
    return {role: key} | fields


def _flat(item: dict[str, Any]) -> dict[str, str]:
    """Hugging Face's {"audio": {"path": ...}} gives audio.path."""
    fields: dict[str, Any] = {}
    for name, value in item.items():
        if isinstance(value, dict):
            fields |= {f"{name}.{inner}": each for inner, each in value.items()}
        elif isinstance(value, list) and value and all(isinstance(v, int | float) for v in value):
            fields[name] = value[0]  # so that "timestamp": [0.5, 1.5] is noticed
        else:
            fields[name] = value
    return {name: str(v).strip() for name, v in fields.items() if isinstance(v, str | int | float)}


def _line_row(number: int, line: str) -> Row | BadRow:
    if (item := _parsed(line)) is None:
        return BadRow(number, "this is not valid JSON. Write one object a line")
    return _row(number, item)


def _row(number: int, item: object) -> Row | BadRow:
    fields = _flat(item) if isinstance(item, dict) else {}
    columns, values = columns_named(tuple(fields)), list(fields.values())
    if "audio" not in columns.roles:
        keys = first_few([repr(name[:40]) for name in fields], 10) or "none with a value"
        return BadRow(number, f"this needs keys for {NEEDED}, and has {keys}")
    if re.search("[\0\ud800-\udfff]", "".join(values)):
        return BadRow(number, "this escapes a NUL or half of a character. Write it again as UTF-8")
    return Row(number, columns, values)
