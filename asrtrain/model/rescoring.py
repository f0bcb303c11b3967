"""What a rescoring dir and a model folder record of a second pass: its LMs and its weights."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json, write_json
from asrtrain.base.options import from_record, to_record
from asrtrain.base.outputs import MODEL_FILE
from asrtrain.lattice.weights import Weights

RESCORING_FILE = "rescoring.json"
RNNLM, PRETRAINED_LM = "rnnlm", "pretrained_lm"  # in a model folder
LM_FILES = ("[!.]*",)
_CARD_FILE = "lm.json"
_TRAINING_RECORDS = ("status.json", "progress.txt")
_VERSION = 1


@dataclass(frozen=True)
class LmCard:
    """lm.json: where a pretrained language model came from."""

    name: str
    revision: str | None
    licence: str | None

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (path := folder / _CARD_FILE).is_file():
            raise UserError(f"{folder} has no {_CARD_FILE}. Make it with asrtrain import-lm.")
        stored = read_json(path, "pretrained language model", _VERSION)
        return cls(stored.get("name", ""), stored.get("revision"), stored.get("licence"))

    def write(self, folder: Path) -> None:
        write_json(folder / _CARD_FILE, "pretrained language model", _VERSION, asdict(self))

    def __str__(self) -> str:
        revision = f" at revision {self.revision}" if self.revision else ""
        return f"{self.name}{revision}, licence {self.licence or 'not stated'}"


def lm_files(folder: Path) -> list[Path]:
    """The model in a folder that import-lm or adapt-lm wrote."""
    LmCard.read(folder)
    found = (path for pattern in LM_FILES for path in sorted(folder.glob(pattern)))
    return [path for path in found if path.is_file() and path.name not in _TRAINING_RECORDS]


@dataclass(frozen=True)
class Rescoring:
    """Either language model may be absent."""

    n: int
    weights: Weights
    rnnlm: Path | None
    rnnlm_weight: float
    pretrained_lm: Path | None
    pretrained_weight: float

    def flags(self) -> list[str]:
        shares = [f"--rnnlm-weight={self.rnnlm_weight:g}"] if self.rnnlm else []
        shares += [f"--pretrained-weight={self.pretrained_weight:g}"] if self.pretrained_lm else []
        return [*shares, *self.weights.flags()]

    def files(self) -> dict[str, Path]:
        """By their names in a model folder."""
        files = {f"{RNNLM}/{MODEL_FILE}": self.rnnlm / MODEL_FILE} if self.rnnlm else {}
        if self.pretrained_lm:
            files |= {f"{PRETRAINED_LM}/{path.name}": path for path in lm_files(self.pretrained_lm)}
        return files

    def copied_into(self, folder: Path) -> Self:
        rnnlm, pretrained = folder / RNNLM, folder / PRETRAINED_LM
        return replace(
            self, rnnlm=self.rnnlm and rnnlm, pretrained_lm=self.pretrained_lm and pretrained
        )

    def to_json(self, within: Path) -> dict[str, Any]:
        def relative(path: Path | None) -> str | None:
            return None if path is None else os.path.relpath(path, within)

        paths = {"rnnlm": relative(self.rnnlm), "pretrained_lm": relative(self.pretrained_lm)}
        return {**vars(self), "weights": to_record(self.weights), **paths}

    @classmethod
    def from_json(cls, stored: dict[str, Any], within: Path) -> Self:
        return cls(
            int(stored["n"]),
            from_record(Weights, stored["weights"]),
            stored["rnnlm"] and within / stored["rnnlm"],
            float(stored["rnnlm_weight"]),
            stored["pretrained_lm"] and within / stored["pretrained_lm"],
            float(stored["pretrained_weight"]),
        )

    def write(self, directory: Path) -> None:
        write_json(directory / RESCORING_FILE, "rescoring", _VERSION, self.to_json(directory))

    @classmethod
    def has_lost_its_models(cls, directory: Path) -> bool:
        """Whether a record there names language models that have since been moved."""
        if not (directory / RESCORING_FILE).is_file():
            return False
        recorded = cls.read(directory)
        return not all(path.exists() for path in (recorded.rnnlm, recorded.pretrained_lm) if path)

    @classmethod
    def read(cls, directory: Path) -> Self:
        if not (path := directory / RESCORING_FILE).is_file():
            raise UserError(f"{directory} has no {RESCORING_FILE}. Rescore into a new directory.")
        try:
            return cls.from_json(read_json(path, "rescoring", _VERSION), directory)
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path} is damaged ({error}). Run rescore again.") from None
