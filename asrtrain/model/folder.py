"""The model folder: all that recognition, alignment and a new vocabulary need."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.files import read_json, write_json
from asrtrain.base.options import from_record, to_record
from asrtrain.base.outputs import fingerprint, recorded_products
from asrtrain.decoder.graph_dir import GraphDir
from asrtrain.decoder.options import SearchOptions
from asrtrain.features.cmvn import CmvnPrior
from asrtrain.features.extractor import ExtractorOptions, extractor_options
from asrtrain.model.rescoring import Rescoring
from asrtrain.scoring.confidences import Calibration

SETTINGS_FILE = "model.json"
NETWORK, GRAPH, LANG, LM = "network", "graph", "lang", "lm.arpa.gz"
OWN_NETWORK = "network.py"

_KIND, _VERSION = "model", 2
_EDITABLE = (SETTINGS_FILE, f"{NETWORK}/{OWN_NETWORK}")


@dataclass(frozen=True)
class ModelSettings:
    """model.json. It holds every option's value, so that later defaults cannot change a model."""

    features: ExtractorOptions
    search: SearchOptions
    spells_words: bool
    trained_on_digital_silence: bool
    silero_vad: bool
    unspaced: bool = False  # whether its script has no spaces between words
    calibration: Calibration | None = None
    rescoring: Rescoring | None = None
    cmvn_prior: CmvnPrior | None = None  # for streams

    def to_json(self) -> dict[str, Any]:
        options = {
            "features": to_record(self.features, result_only=True),
            "search": to_record(self.search),
            "calibration": self.calibration and vars(self.calibration),
            "rescoring": self.rescoring and self.rescoring.copied_into(Path()).to_json(Path()),
        }
        stored = {"feature_kind": self.features.kind, **vars(self), **options}
        del stored["cmvn_prior"]  # It follows from the training data, and makes no export stale.
        for name in ("silero_vad", "unspaced", "calibration", "rescoring"):
            if not stored[name]:  # so that an export of release 1.0.0 is still current
                del stored[name]
        return stored

    def write(self, folder: Path, files: Mapping[str, str]) -> None:
        """`files` has the fingerprints of the folder's other files."""
        prior = {"cmvn_prior": self.cmvn_prior._asdict()} if self.cmvn_prior else {}
        content = {**self.to_json(), **prior, "files": files}
        write_json(folder / SETTINGS_FILE, _KIND, _VERSION, content)


class ModelFolder:
    def __init__(self, path: Path, device: str) -> None:
        self.path = path
        stored = read_json(path / SETTINGS_FILE, _KIND, _VERSION)
        # A folder of release 1.0.0 keeps its times, on which measurements may rest.
        self.refines_boundaries: bool = stored["version"] > 1
        try:
            self.settings = ModelSettings(
                extractor_options(stored["feature_kind"], stored["features"]).within(path, device),
                from_record(SearchOptions, dict(stored["search"])),
                bool(stored["spells_words"]),
                bool(stored["trained_on_digital_silence"]),
                bool(stored.get("silero_vad")),
                bool(stored.get("unspaced")),
                Calibration.from_json(stored["calibration"]) if "calibration" in stored else None,
                Rescoring.from_json(stored["rescoring"], path) if "rescoring" in stored else None,
                CmvnPrior.from_json(stored["cmvn_prior"]) if "cmvn_prior" in stored else None,
            )
            # Version 1 lists no files, but the record of its export does.
            self._files = dict(stored.get("files") or recorded_products(path, "export-model"))
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"{path / SETTINGS_FILE} is damaged ({error}). Export the model again."
            ) from None

    @cached_property
    def graph(self) -> GraphDir:
        if not (self.path / GRAPH).exists():
            raise UserError(
                f"{self.path} has no {GRAPH}/, so it can only align, with force-align. For a model "
                "that transcribes, run the recipe without --align-only."
            )
        return GraphDir(self.path / GRAPH)

    def has_edited_network(self) -> bool:
        name = f"{NETWORK}/{OWN_NETWORK}"
        return name in self._files and fingerprint(self.path / name) != self._files[name]

    def check_intact(self, prefix: str) -> None:
        """Check the files whose names start so. A part may be made again, or left out whole."""
        files = dict(self._files)
        if not prefix and (self.path / GRAPH).exists():
            _ = self.graph.facts  # a newer file says so, and is not called damaged
        for part, command in ((GRAPH, "make-graph"), (LANG, "prepare-lang")):
            remade = recorded_products(self.path / part, command)
            files |= {f"{part}/{name}": digest for name, digest in remade.items()}
        if damaged := [
            name
            for name, digest in files.items()
            if name.startswith(prefix)
            and name not in _EDITABLE
            and (self.path / name.partition("/")[0]).exists()
            and fingerprint(self.path / name) != digest
        ]:
            raise UserError(
                f"{self.path} is damaged: these are missing or differ from what was exported: "
                f"{first_few(damaged)}. Copy the folder again, or export the model again."
            )
