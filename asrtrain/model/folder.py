"""The model folder: all that recognition, alignment and a new vocabulary need."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json, write_json
from asrtrain.base.options import from_record, to_record
from asrtrain.decoder.options import SearchOptions
from asrtrain.features.options import OPTIONS_OF_KIND, FbankOptions, MfccOptions

SETTINGS_FILE = "model.json"
NETWORK, GRAPH, LANG, LM = "network", "graph", "lang", "lm.arpa.gz"
OWN_NETWORK = "network.py"

_KIND, _VERSION = "model", 1


@dataclass(frozen=True)
class ModelSettings:
    """model.json. It holds every option's value, so that later defaults cannot change a model."""

    features: FbankOptions | MfccOptions
    search: SearchOptions
    spells_words: bool
    trained_on_digital_silence: bool

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / SETTINGS_FILE
        if not path.is_file():
            raise UserError(
                f"{folder} is not a model folder: it has no {SETTINGS_FILE}. Name the folder "
                "`model` in a recipe's work dir, or make one with asrtrain export-model."
            )
        stored = read_json(path, _KIND, _VERSION)
        try:
            return cls(
                from_record(OPTIONS_OF_KIND[stored["feature_kind"]], dict(stored["features"])),
                from_record(SearchOptions, dict(stored["search"])),
                bool(stored["spells_words"]),
                bool(stored["trained_on_digital_silence"]),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path} is damaged ({error}). Export the model again.") from None

    def to_json(self) -> dict[str, Any]:
        options = {"features": to_record(self.features), "search": to_record(self.search)}
        return {"feature_kind": self.features.kind, **vars(self), **options}

    def write(self, folder: Path) -> None:
        write_json(folder / SETTINGS_FILE, _KIND, _VERSION, self.to_json())
