"""What features a data dir holds or a model takes, as far as that is on record."""

from dataclasses import dataclass
from typing import Any, Self

from asrtrain.base.options import to_record
from asrtrain.features.extractor import ExtractorOptions, extractor_options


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
        return {"kind": self.kind, "options": self.options and to_record(self.options)}

    @classmethod
    def from_json(cls, dim: int, stored: dict[str, Any]) -> Self:
        kind, record = stored.get("kind", "unknown"), stored.get("options")
        return cls(dim, kind, extractor_options(kind, record) if record else None)


def _flag(key: str, value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return f"--{key}={text.removesuffix('.0')}"
