"""A published model, by its name on the Hugging Face Hub or in a folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors
import transformers

from asrtrain.base.errors import UserError
from asrtrain.base.outputs import MODEL_FILE

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

SAFELY: dict[str, Any] = {"trust_remote_code": False}
OFFLINE: dict[str, Any] = {"local_files_only": True, **SAFELY}


class Published:
    """`example` names a model of the right kind, for messages."""

    def __init__(self, source: str, example: str) -> None:
        self._source, self._example = source, example
        is_local = Path(source).is_dir()
        self.name = Path(source).resolve().name if is_local else source
        self.revision: str | None = None
        config_file = self._find("config.json")
        # The Hub's cache names a folder after its commit, which keeps the other files in step.
        self.revision = None if is_local else config_file.parent.name
        config, _ = transformers.PreTrainedConfig.get_config_dict(config_file)
        self.model_type = str(config.get("model_type"))
        self.keywords: dict[str, Any] = {"revision": self.revision, **SAFELY}

    def licence(self) -> str | None:
        try:
            card = huggingface_hub.ModelCard.load(self._find("README.md"))
        except (UserError, ValueError):
            return None
        return card.data.license_name or card.data.license

    def _find(self, name: str) -> Path:
        source = self._source
        if Path(source).is_dir():
            if not Path(source, name).is_file():
                raise UserError(f"{source} has no {name}. Name a folder that transformers saved.")
            return Path(source, name)
        try:
            return Path(huggingface_hub.hf_hub_download(source, name, revision=self.revision))
        except huggingface_hub.errors.LocalEntryNotFoundError:
            raise UserError(
                f"{source} is not a folder, and the Hugging Face Hub cannot be reached or does not "
                "offer it. Check the name and the network, or name a folder that holds a copy."
            ) from None
        except (OSError, ValueError, huggingface_hub.errors.EntryNotFoundError):
            raise UserError(
                f"{source} is neither a folder nor a model that you may read on the Hugging Face "
                f"Hub. Name one, such as {self._example}."
            ) from None


@contextmanager
def loading(source: str, needs: str) -> Iterator[None]:
    """Turns what transformers raises into one message, which ends with `needs`."""
    try:
        yield
    except (OSError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise UserError(f"Cannot load {source}: {reason} {needs}") from None


def save_network(network: Any, folder: Path, **keywords: Any) -> None:
    """In one file, which others may read if the umask says so: safetensors makes it private."""
    network.save_pretrained(folder, max_shard_size="100GB", **keywords)
    shutil.copymode(folder / "config.json", folder / MODEL_FILE)
