"""Taking the encoder out of a model on the Hugging Face Hub or in a folder."""

from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors
import torch
import transformers

from asrtrain.base.errors import UserError, first_few
from asrtrain.features.encoder import EncoderCard
from asrtrain.nnet.encoders import FAMILIES, SAFELY

_EXAMPLE = "such as openai/whisper-small"


class PublishedEncoder:
    """It is read in full before anything is written, so a failure leaves an older import whole."""

    def __init__(self, source: str, layer: int | None) -> None:
        try:
            self._read(source, layer)
        except (OSError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
            raise UserError(
                f"Cannot load {source}: {str(error).splitlines()[0]} An encoder needs its "
                "config.json and preprocessor_config.json, and its weights as safetensors."
            ) from None

    def _read(self, source: str, layer: int | None) -> None:
        is_local = Path(source).is_dir()
        config_file = _find(source, "config.json")
        # The Hub's cache names a folder after its commit, which keeps the other files in step.
        self._revision = None if is_local else config_file.parent.name
        model_type = transformers.PreTrainedConfig.get_config_dict(config_file)[0].get("model_type")
        if (family := FAMILIES.get(str(model_type))) is None:
            raise UserError(
                f"{source} is a model of the type {model_type}, not a speech encoder. Name one of "
                f"the types {', '.join(FAMILIES)}, {_EXAMPLE}."
            )
        where: dict[str, Any] = {"revision": self._revision, **SAFELY}
        config = transformers.AutoConfig.from_pretrained(source, **where)
        depth = getattr(config, family.layers_key)
        if (layer := layer or max(1, round(family.usual_depth * depth))) > depth:
            raise UserError(f"--layer is {layer}, and {source} has {depth} layers. Lower it.")
        setattr(config, family.layers_key, layer)
        self._preprocessor = transformers.AutoFeatureExtractor.from_pretrained(source, **where)
        self._network, missing = family.load_whole(
            source, config=config, use_safetensors=True, dtype=torch.float16, **where
        )
        if missing:
            raise UserError(f"The weights of {source} lack {first_few(missing)}. Get them again.")
        self.card = EncoderCard(
            Path(source).resolve().name if is_local else source,
            self._revision,
            self._licence(source),
            layer,
            config.hidden_size,
            self._preprocessor.sampling_rate,
            family.shift_samples(config, self._preprocessor),
        )

    def save(self, folder: Path) -> None:
        self._network.save_pretrained(folder, save_original_format=False, max_shard_size="100GB")
        self._preprocessor.save_pretrained(folder)
        self.card.write(folder)

    def _licence(self, source: str) -> str | None:
        try:
            card = huggingface_hub.ModelCard.load(_find(source, "README.md", self._revision))
        except (UserError, ValueError):
            return None
        return card.data.license_name or card.data.license


def _find(source: str, name: str, revision: str | None = None) -> Path:
    if Path(source).is_dir():
        if not Path(source, name).is_file():
            raise UserError(f"{source} has no {name}. Name a folder that transformers saved.")
        return Path(source, name)
    try:
        return Path(huggingface_hub.hf_hub_download(source, name, revision=revision))
    except huggingface_hub.errors.LocalEntryNotFoundError:
        raise UserError(
            f"{source} is not a folder, and the Hugging Face Hub cannot be reached or does not "
            "offer it. Check the name and the network, or name a folder that holds a copy."
        ) from None
    except (OSError, ValueError, huggingface_hub.errors.EntryNotFoundError):
        raise UserError(
            f"{source} is neither a folder nor a model that you may read on the Hugging Face Hub. "
            f"Name one, {_EXAMPLE}."
        ) from None
