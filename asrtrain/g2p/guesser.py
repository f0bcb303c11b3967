"""A lexicon's G2P model, read or learned when a word first needs it."""

import logging
from functools import cached_property
from pathlib import Path

from asrtrain.base.files import write_lines
from asrtrain.base.outputs import fingerprint
from asrtrain.g2p.model import G2p, TooSmall
from asrtrain.lang.lexicon import Lexicon

log = logging.getLogger(__name__)


class Guesser:
    """Uses the model in `stored` if there is one."""

    def __init__(self, lexicon: Lexicon, stored: Path | None) -> None:
        self._lexicon, self._stored = lexicon, stored
        self._level = logging.INFO

    @classmethod
    def reusing(cls, lexicon: Lexicon, path: Path) -> "Guesser":
        """With the model in `path` only if that was saved for this lexicon."""
        stamp = _stamp_file(path)
        is_ours = stamp.exists() and stamp.read_text().strip() == _stamp(lexicon, path)
        return cls(lexicon, path if is_ours else None)

    def __call__(self, word: str) -> tuple[str, ...] | None:
        self._level = logging.WARNING  # now that a word goes without
        return self.model.pronounce(word) if self.model else None

    @cached_property
    def model(self) -> G2p | None:
        if self._stored is not None and self._stored.exists():
            return G2p.load(self._stored)
        log.info("Learning from the lexicon how to pronounce other words.")
        try:
            return G2p.train(self._lexicon)
        except TooSmall as reason:
            log.log(self._level, "The lexicon is too small to guess other words. %s", reason)
            return None

    def save(self, path: Path) -> None:
        if self.model:
            self.model.save(path)
            write_lines(_stamp_file(path), [_stamp(self._lexicon, path)])


def _stamp(lexicon: Lexicon, path: Path) -> str:
    return fingerprint(repr(lexicon), path)


def _stamp_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.fingerprint")
