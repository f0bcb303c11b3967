"""Finding the files that a list names by relative paths."""

import os
from collections.abc import Sequence
from pathlib import Path

_NAMES_TRIED = 200


def best_base(bases: Sequence[Path], names: Sequence[str]) -> Path:
    """The first of the folders from which most of the names lead to files.

    One folder serves the whole list, so that a missing file is never replaced by a namesake.
    """
    relative = [name for name in dict.fromkeys(names) if not name.startswith("/")]
    sample = relative[:: max(1, len(relative) // _NAMES_TRIED)]
    return max(bases, key=lambda base: sum(is_file(base / name) for name in sample))


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path raises if a word is too long for a name)
