"""Finding files: below a folder, or by the relative paths in a list."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from asrtrain.corpus.candidates import Problem

_NAMES_TRIED = 200


def walk(root: Path, problems: list[Problem]) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder once with its files, sorted. Follows links, and skips hidden names."""

    def note(error: OSError) -> None:
        message = f"Cannot list {error.filename}: {error.strerror}. Check its permissions."
        problems.append(Problem("unreadable folder", message, str(error.filename)))

    seen = set()
    for name, subfolders, files in os.walk(root, onerror=note, followlinks=True):
        folder = Path(name)
        if (real := folder.resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(child for child in subfolders if not child.startswith("."))
        yield folder, [folder / file for file in sorted(files) if not file.startswith(".")]


def best_base(bases: Sequence[Path], names: Sequence[str]) -> Path:
    """The first of the folders from which most of the names lead to files.

    One folder serves the whole list, so that a missing file is never replaced by a namesake.
    """
    relative = [name for name in dict.fromkeys(names) if not name.startswith("/")]
    sample = relative[:: max(1, len(relative) // _NAMES_TRIED)]
    return max(bases, key=lambda base: sum(is_file(base / name) for name in sample))


def fold_name(name: str) -> str:
    """Names that look the same, and that are the same on macOS or Windows."""
    return unicodedata.normalize("NFC", name).casefold()


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path raises if a word is too long for a name)
