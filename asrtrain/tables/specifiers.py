"""Kaldi's rspecifiers and wspecifiers, such as `scp,p:feats.scp` and `ark,scp:a.ark,a.scp`."""

from typing import NamedTuple

from asrtrain.base.errors import UserError

_KINDS = ("ark", "scp")
# Order and look-up hints mean nothing to a reader that streams, and `t` and `b` are detected.
_READ_FLAGS = ("s", "ns", "cs", "ncs", "o", "no", "p", "np", "bg", "t", "b")
_WRITE_FLAGS = ("t", "b", "f", "nf", "p")


class ReadSpecifier(NamedTuple):
    kind: str
    name: str
    permissive: bool


class WriteSpecifier(NamedTuple):
    """A wspecifier. An scp with no archive exists already, and says where each key goes."""

    archive: str | None
    scp: str | None
    binary: bool
    flush: bool
    permissive: bool


def is_specifier(text: str) -> bool:
    """Whether an argument names a table, as against a file or directory."""
    prefix, colon, _ = text.partition(":")
    return bool(colon) and any(word.strip() in _KINDS for word in prefix.split(","))


def parse_rspecifier(text: str) -> ReadSpecifier:
    kinds, flags, name = _split(text, _READ_FLAGS)
    if len(kinds) != 1:
        raise UserError(f"{text!r} names more than one table to read. Give ark: or scp: alone.")
    return ReadSpecifier(kinds[0], name, _is_on(flags, "p", "np"))


def parse_wspecifier(text: str) -> WriteSpecifier:
    kinds, flags, name = _split(text, _WRITE_FLAGS)
    names = [part.strip() for part in name.split(",", len(kinds) - 1)]
    if kinds not in (["ark"], ["scp"], ["ark", "scp"]) or len(set(names) - {""}) != len(kinds):
        raise UserError(f"Cannot write to {text!r}. For both files, give ark,scp:A.ark,A.scp.")
    named = dict(zip(kinds, names, strict=True))
    binary, flush = not _is_on(flags, "t", "b"), _is_on(flags, "f", "nf")
    return WriteSpecifier(named.get("ark"), named.get("scp"), binary, flush, "p" in flags)


def _split(text: str, known_flags: tuple[str, ...]) -> tuple[list[str], list[str], str]:
    prefix, _, name = text.partition(":")
    if not is_specifier(text) or not name.strip() or "\0" in name:
        raise UserError(
            f"{text!r} does not name a table. Give ark:FILE or scp:FILE, or ark:- for a pipe."
        )
    words = [word.strip() for word in prefix.split(",")]
    flags = [word for word in words if word not in _KINDS]
    for flag in flags:
        if flag not in known_flags:
            raise UserError(f"{text!r} has the flag {flag!r}. Use {', '.join(known_flags)}.")
    return [word for word in words if word in _KINDS], flags, name.strip()


def _is_on(flags: list[str], on: str, off: str) -> bool:
    """The last of a flag and its opposite wins."""
    return [flag for flag in flags if flag in (on, off)][-1:] == [on]
