"""The `key value...` files that a data dir is made of."""

from collections.abc import Iterator
from pathlib import Path

from asrtrain.base.files import read_lines
from asrtrain.corpus.candidates import Problem, raise_if_harmful


class KeyedFile:
    """A file's values by key, in the file's order. Its faults go to `problems`.

    A line that is repeated is harmless. A key with two different values is `ambiguous`.
    """

    def __init__(self, path: Path, problems: list[Problem], encoding: str = "utf-8") -> None:
        self.path = path
        self.values: dict[str, str] = {}
        self.ambiguous: set[str] = set()
        self._line_numbers: dict[str, int] = {}
        previous, in_order = "", True
        for number, line in read_lines(path, encoding):
            key, *rest = line.split(maxsplit=1)
            value = rest[0].rstrip() if rest else ""
            if key in self.values:
                problems.append(self._duplicate(key, value, number))
                continue
            if key < previous and in_order:
                in_order = False
                message = f"{path}:{number}: {key} is out of order. Sort with LC_ALL=C sort."
                problems.append(Problem("unsorted file", message, harmless=True))
            self.values[key], self._line_numbers[key], previous = value, number, key

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)

    def place(self, key: str) -> str:
        return f"{self.path}:{self._line_numbers[key]}"

    def _duplicate(self, key: str, value: str, number: int) -> Problem:
        message = f"{self.path}:{number}: duplicate id {key}, as on line {self._line_numbers[key]}."
        if value.split() == self.values[key].split():
            return Problem("repeated line", f"{message} Delete one of the lines.", harmless=True)
        self.ambiguous.add(key)
        return Problem("duplicate id", f"{message} Give each its own id.", key)


def read_values(path: Path) -> dict[str, str]:
    """The rest of each line by its key, in the file's order."""
    problems: list[Problem] = []
    values = KeyedFile(path, problems).values
    raise_if_harmful(problems, "An id can have only one line.")
    return values


def read_transcripts(path: Path) -> dict[str, tuple[str, ...]]:
    """The words of each utterance in a Kaldi `text` file, in the file's order."""
    return {key: tuple(value.split()) for key, value in read_values(path).items()}
