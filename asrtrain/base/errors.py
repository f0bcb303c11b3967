"""The error that users see, and helpers that word it."""

import difflib
import errno
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class UserError(Exception):
    """A fault that the user can fix. The message names the place and the cure."""

    exit_status = 1


class UsageError(UserError):
    """A command line that cannot be parsed."""

    exit_status = 2


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Put an utterance or a file before the message of an error that does not know it."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


def message_of(error: UserError | OSError) -> str:
    if isinstance(error, UserError):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    cure = " Make room, and run again." if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
    return f"{place}{error.strerror or error}.{cure}"


def suggest(word: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence that offers the nearest known word, or nothing if none is near."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {prefix}{nearest[0]}?" if nearest else ""


def first_few(items: Sequence[str], limit: int = 5, separator: str = ", ") -> str:
    """The start of a list that may be long, and how many more there are."""
    more = [f"and {len(items) - limit} more"] if len(items) > limit else []
    return separator.join([*items[:limit], *more])


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Such as "1 speaker" or "2 speakers"."""
    return f"{number} {noun if number == 1 else plural or noun + 's'}"
