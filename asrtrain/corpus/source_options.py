"""How to read a corpus, for every command that takes one."""

import re
from dataclasses import dataclass

from asrtrain.base.errors import UserError
from asrtrain.base.options import auto, option


@dataclass(frozen=True)
class SourceOptions:
    """Reading the corpus."""

    encoding: str = option("utf-8", "of the transcripts or the manifest, such as cp1252")
    tiers: tuple[str, ...] = option(
        (), "the tiers of TextGrids or ELAN files that hold the speech; * matches any letters"
    )
    transcript_ending: str | None = auto(
        "what follows the audio's name in that of its transcript, such as .eaf or _orth.txt"
    )
    speaker_characters: str | None = option(
        None,
        "take the speaker from the audio's name: the number of its first characters, or a "
        "regular expression such as `^[^_]+`, of which any first group counts",
    )

    def __post_init__(self) -> None:
        try:
            self._speaker_pattern()
        except (re.error, OverflowError) as error:
            raise UserError(
                f"--speaker-characters {self.speaker_characters}: {error}. Give a number such as "
                "3, or a regular expression such as '^[^_]+'."
            ) from None

    def speaker_in(self, name: str) -> str:
        """Empty without --speaker-characters."""
        if (pattern := self._speaker_pattern()) is None:
            return ""
        found = pattern.search(name)
        if found is None or not found[min(1, pattern.groups)]:
            raise UserError(
                f"--speaker-characters {self.speaker_characters} finds no speaker in {name!r}. "
                "Change the option, or the file's name."
            )
        return found[min(1, pattern.groups)]

    def _speaker_pattern(self) -> re.Pattern[str] | None:
        if (given := self.speaker_characters) is None:
            return None
        return re.compile(f"^.{{0,{given}}}" if given.isdecimal() else given)
