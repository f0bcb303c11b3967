"""The versioned description in the header of model.safetensors. Reading it needs no torch."""

import json
from pathlib import Path
from typing import Any

import safetensors

from asrtrain.base.errors import UserError
from asrtrain.base.files import check_format
from asrtrain.base.outputs import MODEL_FILE

KIND, VERSION = "network", 1

_HEADER_KEY = "asrtrain"


def read_description(
    directory: Path, kind: str = KIND, newest_version: int = VERSION
) -> dict[str, Any]:
    path = directory / MODEL_FILE
    if not path.is_file():
        raise UserError(f"{directory} has no {MODEL_FILE}. Name the directory of a trained {kind}.")
    try:
        with safetensors.safe_open(path, "np") as stored:
            document = json.loads((stored.metadata() or {}).get(_HEADER_KEY, "null"))
    except (safetensors.SafetensorError, ValueError) as error:
        raise UserError(f"{path} is damaged ({error}). Restore it or train again.") from None
    return check_format(document, path, kind, newest_version)


def as_header(description: dict[str, Any]) -> dict[str, str]:
    return {_HEADER_KEY: json.dumps(description)}
