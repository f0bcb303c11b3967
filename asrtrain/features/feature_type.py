"""What features a data dir holds or a model takes, as far as that is on record."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json, write_json
from asrtrain.base.options import to_record
from asrtrain.features.extractor import ExtractorOptions, extractor_options

RECORD_FILE = "feats.json"
ARCHIVE_FOLDER = "feats"

_KIND = "feature record"
_VERSION = 1


@dataclass(frozen=True)
class FeatureType:
    """Kaldi records only the dimension, and release 1.0.0's models at most the kind as well."""

    dim: int
    kind: str = "unknown"
    options: ExtractorOptions | None = None

    def difference(self, other: "FeatureType") -> tuple[str, str] | None:
        """What these features have and what the others have, where they are known to differ."""
        if self.kind != other.kind and "unknown" not in (self.kind, other.kind):
            return f"{self.kind} features", f"{other.kind} features"
        if self.options and other.options:
            ours, theirs = self.options.essentials(), other.options.essentials()
            for key in ours:
                if ours[key] != theirs.get(key, ours[key]):
                    return f"features with {_flag(key, ours[key])}", _flag(key, theirs[key])
        if self.dim != other.dim:
            return f"features of {self.dim} dimensions", str(other.dim)
        return None

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "options": self.options and to_record(self.options, result_only=True),
        }

    @classmethod
    def from_json(cls, dim: int, stored: dict[str, Any]) -> Self:
        kind, record = stored.get("kind", "unknown"), stored.get("options")
        return cls(dim, kind, extractor_options(kind, record) if record else None)


def _flag(key: str, value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return f"--{key}={text.removesuffix('.0')}"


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
