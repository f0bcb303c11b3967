"""Pairing audio with transcripts: beside it, in a parallel tree, or by ELAN's links."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from asrtrain.base.errors import UserError, counted
from asrtrain.corpus.annotations.elan import read_eaf
from asrtrain.corpus.annotations.reading import ANNOTATION_ENDINGS
from asrtrain.corpus.candidates import is_audio
from asrtrain.corpus.paths import fold_name, is_file

log = logging.getLogger(__name__)

LIBRITTS_ENDING = ".normalized.txt"
_TEXT_ENDINGS = (".txt", ".lab", LIBRITTS_ENDING, ".original.txt")
_TRANSCRIPT_FOLDER = re.compile(
    r"(txt|text|lab|label|transcript(ion)?|annotation|textgrid|eaf|subtitle|srt|vtt)s?|elan", re.I
)
_VCTK_MICROPHONE = re.compile(r"_mic\d$")

_Place = tuple[tuple[str, ...], tuple[str, ...]]  # a folder's parts before and after one of them


def may_pair(audio: Path, transcripts: Path) -> bool:
    """Whether files in the second folder can be the transcripts of audio in the first."""
    return audio == transcripts or not set(_places(audio)).isdisjoint(_text_places(transcripts))


class Pairing:
    """Takes the files of each folder below `root`. With an `ending`, no other is a transcript."""

    def __init__(self, tree: Mapping[Path, list[Path]], root: Path, ending: str | None) -> None:
        self._root = root
        self._endings = (ending.lower(),) if ending else (*_TEXT_ENDINGS, *ANNOTATION_ENDINGS)
        self._named: dict[tuple[Path, str], list[tuple[str, int, Path]]] = defaultdict(list)
        self._parallel: dict[_Place, list[Path]] = defaultdict(list)
        self._linked: dict[Path, list[Path]] = defaultdict(list)
        self._audio: dict[str, list[Path]] = defaultdict(list)
        self._passed_over: list[tuple[Path, Path]] = []
        self.transcripts: dict[Path, list[Path]] = defaultdict(list)
        self.outside: dict[Path, list[Path]] = defaultdict(
            list
        )  # linked audio, by the .eaf's folder
        self.used: set[Path] = set()
        for audio in (file for files in tree.values() for file in files if is_audio(file)):
            self._audio[fold_name(audio.name)].append(audio)
        self._stems = {fold_name(file.stem) for files in self._audio.values() for file in files}
        for folder, files in tree.items():
            if not any(map(is_audio, files)):
                for place in _text_places(folder.relative_to(root)):
                    self._parallel[place].append(folder)
            for file in files:
                self._add(file)

    def transcript_of(self, audio: Path) -> Path | None:
        """Plain text wins over an annotation file, which is often made from it."""
        found = [*self._linked.get(audio, ())]
        found.sort(key=lambda file: (file.parent != audio.parent, file.stem != audio.stem))
        found += (
            file for folder in self._folders(audio) for file in self._namesakes(audio, folder)
        )
        found.sort(key=_is_annotation)
        self.used.update(found)
        others = (file for file in dict.fromkeys(found[1:]) if file != found[0])
        self._passed_over += ((found[0], file) for file in others if _is_annotation(file))
        return found[0] if found else None

    def name_of(self, transcript: Path) -> str:
        return min((name for name, _ in self._names(transcript)), key=len)

    def warn_of_unread(self) -> None:
        if pairs := list(dict.fromkeys(self._passed_over)):
            log.warning(
                "Passed over %s whose audio has another transcript, such as %s for %s. "
                "--transcript-ending chooses the kind to read.",
                counted(len(pairs), "annotation file"), pairs[0][1], pairs[0][0],
            )  # fmt: skip

    def _add(self, file: Path) -> None:
        if is_audio(file) or not (names := list(self._names(file))):
            return
        self.transcripts[file.parent].append(file)
        if file.suffix.lower() == ".eaf" and self._links_elsewhere(file):
            return
        for name, rank in names:
            self._named[file.parent, fold_name(name)].append((name, rank, file))

    def _names(self, file: Path) -> Iterator[tuple[str, int]]:
        """Whose transcript this may be, with the rank of its ending."""
        for rank, ending in enumerate(self._endings):
            if file.name.lower().endswith(ending) and len(file.name) > len(ending):
                yield file.name[: -len(ending)].removesuffix("." * ("." not in ending)), rank

    def _links_elsewhere(self, eaf: Path) -> bool:
        """Note its media, and say whether it belongs to audio of another name than its own."""
        paths: list[Path] = []
        with suppress(UserError):  # reported when it is read
            paths = [path for each in read_eaf(eaf).media for path in each.paths if is_audio(path)]
        found = []
        for path in paths:
            namesakes = self._audio.get(fold_name(path.name), [])
            here = [file for file in namesakes if file == path or file.parent == eaf.parent]
            found += here or namesakes[: len(namesakes) == 1]
        name = fold_name(self.name_of(eaf))
        if not found and name not in self._stems:
            found = list(filter(is_file, dict.fromkeys(paths)))
            self.outside[eaf.parent] += (path for path in found if path not in self._linked)
        for audio in dict.fromkeys(found):
            self._linked[audio].append(eaf)
        return bool(found) and name not in {fold_name(audio.stem) for audio in found}

    def _folders(self, audio: Path) -> Iterator[Path]:
        yield audio.parent
        if self._parallel and audio.is_relative_to(self._root):
            for place in _places(audio.parent.relative_to(self._root)):
                yield from self._parallel.get(place, ())

    def _namesakes(self, audio: Path, folder: Path) -> list[Path]:
        """Those spelt exactly come first. TIMIT is found as SA1.WAV.wav, and VCTK as NAME_mic1."""
        inner = Path(audio.stem)
        bare = inner.stem if is_audio(inner) else _VCTK_MICROPHONE.sub("", audio.stem)
        found = [
            (at == 2, name != wanted, at, rank, file)
            for at, wanted in enumerate(dict.fromkeys((audio.name, audio.stem, bare)))
            for name, rank, file in self._named.get((folder, fold_name(wanted)), ())
        ]
        return [file for *_, file in sorted(found)]


def _is_annotation(file: Path) -> bool:
    return file.suffix.lower() in ANNOTATION_ENDINGS


def _places(folder: Path) -> Iterator[_Place]:
    """txt/anna may stand for wav/anna, and anna/txt for anna/wav or for anna."""
    parts = folder.parts
    return ((parts[:at], parts[at + 1 :]) for at in range(len(parts) + 1))


def _text_places(folder: Path) -> Iterator[_Place]:
    places = zip(folder.parts, _places(folder), strict=False)
    return (place for name, place in places if _TRANSCRIPT_FOLDER.fullmatch(name))
