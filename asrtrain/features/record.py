"""DATA/feats.json: how the features in DATA/feats were made, and where DATA was at the time."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json, write_json
from asrtrain.base.options import to_record
from asrtrain.features.extractor import ExtractorOptions, extractor_options

RECORD_FILE = "feats.json"
ARCHIVE_FOLDER = "feats"

_KIND = "feature record"
_VERSION = 1


@dataclass(frozen=True)
class FeatureRecord:
    options: ExtractorOptions
    made_in: Path

    @classmethod
    def read(cls, data_dir: Path) -> Self:
        path = data_dir / RECORD_FILE
        content = read_json(path, _KIND, _VERSION)
        try:
            options = extractor_options(content["kind"], content["options"])
            return cls(options, Path(content["made_in"]))
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path} is damaged ({error}). Make the features again.") from None

    def write(self, data_dir: Path) -> None:
        options = to_record(self.options)
        content = {"kind": self.options.kind, "options": options, "made_in": self.made_in}
        write_json(data_dir / RECORD_FILE, _KIND, _VERSION, content)
