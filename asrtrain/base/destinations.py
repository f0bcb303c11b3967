"""The guard on where a command writes. A misplaced last argument must not cost the user a file."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from asrtrain.base.errors import UserError


class Destination(NamedTuple):
    """A kind of output directory. `foreign` and `own` are glob patterns."""

    foreign: tuple[str, ...]  # files that show it to be something else
    own: tuple[str, ...] = ()  # files that show it to be of this kind all the same
    replaced_whole: bool = False  # so it must not hold an input either

    def check(self, path: Path, inputs: Iterable[Path | None] = ()) -> None:
        cure = "End the command with a new directory for its output."
        if path.is_file():
            raise UserError(f"{path} is a file. {cure}")
        for source in filter(None, inputs):
            if source.resolve() == path.resolve():
                raise UserError(f"{path} is an input, which is never changed. {cure}")
            if self.replaced_whole and source.resolve().is_relative_to(path.resolve()):
                raise UserError(f"{path} holds the input {source}, which must stay. {cure}")
        if not _first(path, self.own) and (found := _first(path, self.foreign)):
            raise UserError(f"{path} holds {found.name}, so it has another use. {cure}")


_DATA = ("utt2spk", "wav.scp", "feats.scp")
_INPUTS = (*_DATA, "L.fst", "model.safetensors", "model.json")

DATA_DIR = Destination(
    ("wav.scp", "segments", "text", "utt2spk", "spk2utt", "utt2dur"), own=("corpus.json",)
)
LANG_DIR = Destination(("text",))
GRAPH_DIR = Destination((*_INPUTS, "final.mdl", "num_jobs", "tokens.txt"))
ALIGNMENT_DIR = Destination((*_INPUTS, "HCLG.fst", "words.txt"))  # a GMM's dir is one too
TREE_DIR = Destination(("[!.]*",), own=(".build-chain-tree.*",))
DECODE_DIR = Destination((*_INPUTS, "HCLG.fst", "final.mdl"))
HYPOTHESIS_DIR = Destination((*DECODE_DIR.foreign, "num_jobs"))
NETWORK_DIR = Destination(
    ("final.mdl", "model.json"),
    own=("model.safetensors", "status.json", "checkpoints"),
    replaced_whole=True,
)
ENCODER_DIR = Destination(
    ("[!.]*",), own=("encoder.json", ".import-encoder.*"), replaced_whole=True
)
PRETRAINED_LM_DIR = Destination(("[!.]*",), own=("lm.json", ".import-lm.*"), replaced_whole=True)
MODEL_FOLDER = Destination(("[!.]*",), own=("model.json", ".unfinished"), replaced_whole=True)
TEXT_GRID_DIR = Destination(("*.TextGrid",), own=(".lock",))  # they may be corrected by hand


def check_not_inputs(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """The same guard for single paths."""
    written = {path.resolve() for path in outputs}
    for path in filter(None, inputs):
        if path.resolve() in written and path.exists():
            raise UserError(f"{path} would be overwritten. Name another place for the output.")


def _first(directory: Path, patterns: Iterable[str]) -> Path | None:
    return next((path for pattern in patterns for path in directory.glob(pattern)), None)
