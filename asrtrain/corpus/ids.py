"""Ids that are unique, and that sort in the same order as their speakers, as Kaldi requires."""

import hashlib
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from asrtrain.corpus.candidates import Candidate

MAX_NAME_LENGTH = 48
_CHECKSUM_LENGTH = 12
_DIGEST = re.compile(r"[0-9a-f]{64}|[0-9a-f]{128}")  # such as Common Voice's speakers

Ids = list[tuple[str, str]]  # (utterance, speaker)


def assign_ids(candidates: Sequence[Candidate], has_ids: bool) -> Ids:
    """Ids for the candidates, which change the user's names as little as possible."""
    owners = {cand.speaker or number for number, cand in enumerate(candidates)}
    for ids in _attempts(candidates, has_ids):
        distinct = len(dict(ids)) == len(ids) and len({pair[1] for pair in ids}) == len(owners)
        usable = (pair for pair, cand in zip(ids, candidates, strict=True) if not cand.fault)
        if distinct and first_out_of_order(usable) is None:
            break
    return ids


def first_out_of_order(ids: Iterable[tuple[str, str]]) -> str | None:
    """The first utterance whose speaker sorts before that of the utterance before it."""
    pairs = itertools.pairwise(sorted(ids))
    return next((key for (_, before), (key, speaker) in pairs if speaker < before), None)


def safe_id(name: str) -> str:
    """A name from a file or a cell, made safe as an id and as a file name."""
    letters = unicodedata.normalize("NFC", name)
    if _DIGEST.fullmatch(letters):
        return letters[:MAX_NAME_LENGTH]
    if len(letters) > MAX_NAME_LENGTH:  # A checksum keeps it apart from those of other imports.
        checksum = hashlib.sha256(letters.encode(errors="surrogatepass")).hexdigest()
        end = f"_{checksum[:_CHECKSUM_LENGTH]}"
        letters = letters[: MAX_NAME_LENGTH - len(end)] + end
    safe = (c if c in ".-" or unicodedata.category(c)[0] in "LMN" else "_" for c in letters)
    return re.sub(r"^[.-]|^$", "_", "".join(safe))


def unique(names: Sequence[str]) -> list[str]:
    """The names, with a number after each repeat."""
    taken = set(names)
    numbers: dict[str, Iterator[int]] = {}
    result = []
    for name in names:
        if name in numbers:
            name = next(new for n in numbers[name] if (new := f"{name}_{n}") not in taken)
            taken.add(name)
        else:
            numbers[name] = itertools.count(2)
        result.append(name)
    return result


def _attempts(candidates: Sequence[Candidate], has_ids: bool) -> Iterator[Ids]:
    def valid(name: str) -> str:
        return name if has_ids and name.isprintable() and " " not in name else safe_id(name)

    names = [valid(cand.name) for cand in candidates]
    given = sorted({cand.speaker for cand in candidates} - {""})
    speaker_ids = dict(zip(given, unique([valid(name) for name in given]), strict=True))
    speakers = [speaker_ids.get(cand.speaker, "") for cand in candidates]
    if has_ids:
        yield [(name, speaker or name) for name, speaker in zip(names, speakers, strict=True)]
    keys = unique(list(map(_prefixed, names, speakers)))
    yield [(key, speaker or key) for key, speaker in zip(keys, speakers, strict=True)]
    yield _always_in_order(keys, names, speakers)


def _always_in_order(keys: list[str], names: list[str], speakers: list[str]) -> Ids:
    """`speaker-name` sorts as its speaker does if all of every speaker sorts after the hyphen."""
    owners = [
        (speaker, "" if speaker else key) for key, speaker in zip(keys, speakers, strict=True)
    ]
    distinct = sorted(set(owners), key=lambda owner: owner[::-1])
    plain = unique([re.sub(r"[!-,-]", "_", speaker or key) for speaker, key in distinct])
    new = dict(zip(distinct, plain, strict=True))
    pairs = zip(names, owners, strict=True)
    keys = unique(
        [_prefixed(name, new[owner]) if owner[0] else new[owner] for name, owner in pairs]
    )
    return [(key, new[owner]) for key, owner in zip(keys, owners, strict=True)]


def _prefixed(name: str, speaker: str) -> str:
    return name if not speaker or name.startswith(f"{speaker}-") else f"{speaker}-{name}"
